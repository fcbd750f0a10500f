"""The summary in words, for the terminal and the page alike. Everything here is read from the summary's plain data."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from hedgecast.messages import count as count
from hedgecast.messages import listed, safe
from hedgecast.messages import number as number
from hedgecast.messages import percent as percent
from hedgecast.report.guarantees import guarantee, promise

Summary = dict[str, Any]
WIDTH = 100
MOST_EXPERTS = 12
_NOT_SCORED = {
    "no_outcome": "no outcome yet",
    "no_forecast": "no forecast from any expert",
    "loss_undefined": "an outcome at which the loss is undefined, so they are not learned from either",
}
_MEANINGS = {
    "squared": "the square of the error, so that large misses count most",
    "absolute": "the size of the error",
    "percentage": "the size of the error as a share of the outcome",
    "pinball": "the error of a quantile, with misses on its unlikely side counting more",
    "brier": "the squared gap between the probabilities and what happened",
    "log": "how surprising the outcome was, given the probabilities",
    "hellinger": "a distance between the probabilities and what happened",
    "zero-one": "the share of wrong calls",
}


def describe(summary: Summary) -> str:
    """A short text for people."""
    sections = [[headline(summary), "", *labelled(setting(summary))]]
    if summary["scored"]:
        if (rest := cleaned(summary)) is not summary:
            sections.append(["The next tables leave out the cells that were set aside: see the warning."])
        sections += [table(losses(rest)), table(metrics(rest)), _experts(rest)]
        sections += [table(_recent(summary)), _findings(summary)]
    elif summary["promise"]:
        sections.append(labelled([("Promise", promise(summary))]))
    remarks = [("Note", note) for note in summary["notes"]] + [
        ("WARNING", text) for text in summary["warnings"]
    ]
    sections.append(labelled(remarks))
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def labelled(items: Iterable[tuple[str, str]]) -> list[str]:
    wrapper = textwrap.TextWrapper(
        WIDTH, subsequent_indent=" " * 11, break_long_words=False, break_on_hyphens=False
    )
    return [line for label, text in items for line in wrapper.wrap(f"{label:<11}{safe(text)}")]


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Names to the left and figures to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "   ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in rows
    ]


def headline(summary: Summary) -> str:
    return (
        f"Combined {count(summary['experts'], 'expert')} over {count(summary['rounds'], 'round')} "
        f"in {summary['series']:,} series, with the rule {summary['rule']}."
    )


def named_input(sources: Sequence[Any]) -> str:
    """The input's files, without their folders, or "" if it had none."""
    files = [Path(one).absolute().name for one in sources if isinstance(one, str | PathLike) and one != "-"]
    return ", ".join(files[:3]) + (f" and {count(len(files) - 3, 'more file')}" if len(files) > 3 else "")


def meaning(summary: Summary) -> str:
    """What the loss is, for a reader who has never met it."""
    return _MEANINGS.get(
        summary["loss_name"].partition(":")[0], f"what {summary['loss_name']} makes of an error"
    )


def setting(summary: Summary) -> list[tuple[str, str]]:
    """What was assumed, under labels."""
    roles = summary["roles"]
    taken = [
        f"{role} {listed(roles[role]) if role == 'series' else repr(roles[role])}"
        for role in (
            "outcome",
            "time",
            "origin",
            "known_at",
            "series",
            "expert",
            "value",
            "quantile",
            "class",
        )
        if roles[role]
    ]
    items = [("Columns", "; ".join(taken) or "no keys"), ("Experts", listed(roles["experts"], MOST_EXPERTS))]
    if roles["unused"]:
        items.append(("Not used", listed(roles["unused"], MOST_EXPERTS)))
    if levels := summary["levels"]:
        how = "combined level by level (quantiles are averaged, not distributions mixed)"
        if summary["rule"].startswith("linear-pool"):
            how = "combined by mixing the experts' distributions"
        items.append(
            ("Quantiles", f"{count(len(levels), 'level')} from {levels[0]:g} to {levels[-1]:g}, {how}")
        )
    if summary["classes"]:
        items.append(("Classes", listed(summary["classes"], MOST_EXPERTS)))
    items.append(("Timing", " ".join(summary["timing"])))
    sharing = {"all": "All series share what they learn.", "none": "Each series learns alone."}
    groups, pool = [], summary["pool"]
    if summary["series"] > 1:
        groups.append(sharing.get(pool, f"Series with the same {pool!r} share what they learn."))
    if summary["by"]:
        groups.append(f"Weights are kept by {summary['by']}.")
    if roles["sample_weight"]:
        items.append(
            ("Weighted", f"Each round counts in learning and in all scores by {roles['sample_weight']!r}.")
        )
    if groups:
        items.append(("Groups", " ".join(groups)))
    left = [f"{n:,} with {_NOT_SCORED[why]}" for why, n in summary["not_scored"].items() if n]
    scored = f"{summary['scored']:,} of {count(summary['rounds'], 'round')}."
    items.append(("Scored", f"{scored} Not scored: {'; '.join(left)}." if left else scored))
    if "new_rounds" in (state := summary.get("state", {})):
        news = (count(state[f"new_{noun}s"], f"new {noun}") for noun in ("round", "outcome"))
        repeated, has = state["repeated_rounds"], "would have" if state["dry_run"] else "has"
        again = f"; {count(repeated, 'round')} had been issued before" if repeated else ""
        text = f"{state['path']} {has} {' and '.join(news)}{again}. All figures cover its whole record."
        items.append(("State", text))
    return items


def relative(loss: float | str | None, base: float | str | None) -> float | None:
    """A loss as a share above or below another, if that means anything."""
    loss, base = float(math.nan if loss is None else loss), float(base or 0)
    return loss / base - 1 if 0 < base < math.inf and math.isfinite(loss) else None


def against(loss: float | str | None, base: float | str | None) -> str:
    """A loss as a signed percentage above another; empty if that means nothing.

    >>> against(3, 4), against(3, 0)
    ('-25.0%', '')
    """
    change = relative(loss, base)
    return "" if change is None else percent(change, "+")


def rival(summary: Summary) -> tuple[str, Summary]:
    """The forecast that the verdict is against, by name, and how we did against it."""
    if summary["against_reference"]:
        return f"the reference {summary['reference']!r}", summary["against_reference"]
    return "the plain mean", summary["against_mean"]


def _forecasts(summary: Summary) -> dict[str, str]:
    """The names of the forecasts that need no hindsight, by their keys in the summary."""
    names = {"combined": "hedgecast", "mean": "plain mean", "median": "median"}
    if summary["against_reference"]:
        names["reference"] = f"reference: {safe(summary['reference'])}"
    return names


def marked(loss: float | str | None, capped: int) -> str:
    """A loss, with a mark if it would be infinite but for the cap on log loss."""
    return f"{number(loss)} (capped)" if capped else number(loss)


def losses(summary: Summary) -> list[list[str]]:
    """Our loss beside the others', as the rows of a table."""
    loss, best = summary["loss"], summary["best_expert"]
    names, capped = _forecasts(summary), dict(summary["capped"])
    if best is not None:
        names["best_expert"] = f"best expert in hindsight: {safe(best)}"
        names["best_mix"] = "best fixed convex mix in hindsight"
        names["best_mix"] += "" if summary["best_mix"]["exact"] else " (approximate)"
        capped |= {"best_expert": summary["by_expert"][best]["capped"], "best_mix": capped.get("mean", 0)}
    rows = [[f"Mean {safe(summary['loss_name'])} loss per round", "loss", "vs. mean"]]
    for key, name in names.items():
        share = "" if key == "mean" else against(loss[key], loss["mean"])
        rows.append([f"  {name}", marked(loss[key], capped.get(key, 0)), share])
    return rows


def metrics(summary: Summary) -> list[list[str]]:
    """MAE, RMSE, WAPE and bias, as the rows of a table. It has none if the forecasts have no point."""
    names = _forecasts(summary)
    rows = [
        [
            f"  {names[key]}",
            *(number(found[name]) for name in ("mae", "rmse")),
            "-" if found["wape"] is None else percent(float(found["wape"])),
            number(found["bias"]),
        ]
        for key, found in summary["metrics"].items()
    ]
    title = "Errors of the 50% quantile" if summary["kind"] == "quantile" else "Errors, forecast less outcome"
    return [[title, "MAE", "RMSE", "WAPE", "bias"], *rows] if rows else []


def by_skill(summary: Summary) -> bool:
    """Whether the experts are ranked by relative skill, as they are if some missed rounds."""
    present = [expert for expert in summary["by_expert"].values() if expert["rounds"]]
    missed = any(expert["rounds"] < summary["scored"] for expert in present)
    return missed and all(expert["relative_skill"] is not None for expert in present)


def ranked(summary: Summary) -> list[str]:
    """The experts' names, best first."""
    experts, key = summary["by_expert"], "relative_skill" if by_skill(summary) else "loss"
    return sorted(experts, key=lambda name: (experts[name][key] is None, float(experts[name][key] or 0)))


def _experts(summary: Summary) -> list[str]:
    experts = summary["by_expert"]
    rows = [["Experts, best first", "relative skill", "loss", "coverage", "weight in best mix"]]
    for name in ranked(summary)[:MOST_EXPERTS]:
        expert = experts[name]
        rows.append(
            [
                f"  {safe(name)}",
                "-" if expert["relative_skill"] is None else f"{float(expert['relative_skill']):.3f}",
                marked(expert["loss"], expert["capped"]),
                f"{expert['rounds']:,}/{summary['scored']:,}",
                f"{expert['best_mix_weight'] or 0:.2f}",
            ]
        )
    lines = table(rows if by_skill(summary) else [[row[0], *row[2:]] for row in rows])
    if len(experts) > MOST_EXPERTS:
        lines.append(f"  and {len(experts) - MOST_EXPERTS:,} more; --json lists them all")
    if by_skill(summary):
        lines.append("  Relative skill compares each pair on the rounds that both forecast. Lower is better.")
    if any(expert["rounds"] < summary["scored"] for expert in experts.values()):
        lines.append("  In the loss, the mean of the others stands in where an expert has no forecast.")
    return lines


def _recent(summary: Summary) -> list[list[str]]:
    """A state file's recent losses beside those of all time, as the rows of a table, once the two differ."""
    recent = summary.get("recent")
    if not recent or recent["scored"] >= summary["scored"]:
        return []
    rows = [["Mean loss", f"last {recent['periods']} {recent['unit']}", "all time"]]
    rows += [
        [f"  {name}", number(recent["loss"][key]), number(summary["loss"][key])]
        for key, name in _forecasts(summary).items()
        if key in recent["loss"]
    ]
    return rows + [
        [f"  {safe(name)}", number(recent["by_expert"].get(name)), number(summary["by_expert"][name]["loss"])]
        for name in ranked(summary)[:MOST_EXPERTS]
    ]


def _findings(summary: Summary) -> list[str]:
    items = [("Verdict", verdict(summary))]
    if summary["quantiles"]:
        items.append(("Intervals", intervals(summary["quantiles"])))
    items += [("Capped", capping(summary)), ("Promise", promise(summary)), ("Guarantee", guarantee(summary))]
    return labelled([(label, text) for label, text in items if text])


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"


def margin(name: str, comparison: Summary) -> str:
    """How we did against a rival, such as "beat the plain mean by 2.2%"."""
    if comparison["result"] == "tied":
        return f"tied with {name}"
    change = relative(comparison["loss"]["combined"], comparison["loss"]["rival"])
    gap = "" if change is None else f" by {percent(abs(change))}".replace(" 0.00%", " less than 0.01%")
    return f"{'beat' if comparison['result'] == 'won' else 'lost to'} {name}{gap}"


def cleaned(summary: Summary) -> Summary:
    """The summary with the verdict that leaves out what the guards set aside, if they set anything aside."""
    without = summary["set_aside"]["verdict"]
    return (
        summary | without | {"quantiles": summary["quantiles"]} if without and without["scored"] else summary
    )


def verdict(summary: Summary) -> str:
    """Whether combining paid, and whether that could be chance.

    One wild cell can decide a mean loss, so the verdict without the cells that were set aside comes first.
    """
    if (rest := cleaned(summary)) is summary:
        return _verdict(summary)
    name, comparison = rival(summary)
    ours, theirs = (number(comparison["loss"][key]) for key in ("combined", "rival"))
    counted = f"With those cells, its mean loss is {ours}, and that of {name} is {theirs}."
    return f"Without the cells that were set aside, {_verdict(rest)} {counted}"


def _verdict(summary: Summary) -> str:
    (name, comparison), loss = rival(summary), summary["loss"]
    if comparison["result"] is None:
        return f"No scored round counts in a comparison with {name}."
    some = comparison["rounds"] < summary["scored"]
    shared = f", on the {count(comparison['rounds'], 'round')} that it forecast" if some else ""
    said = [f"hedgecast {margin(name, comparison)}{shared}."]
    if comparison["result"] != "tied":
        test, by_series = odds(comparison["chance"]), _by_series(summary, comparison)
        # The test follows the figure that it is a test of.
        across_series = comparison["chance"] and comparison["chance"]["across"] == "series"
        said += [*by_series, test] if across_series else [test, *by_series]
    if summary["against_reference"]:
        said.append(f"It {margin('the plain mean', summary['against_mean'])}.")
    others = {"median": "the median", "best_expert": "the best expert, whom only hindsight could pick"}
    if ahead := [name for key, name in others.items() if (relative(loss["combined"], loss[key]) or 0) > 1e-9]:
        said.append(f"It lost to {' and to '.join(ahead)}.")
    return " ".join(said)


def odds(chance: Summary | None) -> str:
    """Whether a difference could be chance, as a sentence."""
    if chance is None:
        return "There is too little to tell whether that is chance."
    finding = "is unlikely to be" if chance["significant"] else "could be"
    across = f" across series, on {chance['origins']} origins" if chance["across"] == "series" else ""
    subject = "With so few origins, that" if chance["origins"] < 8 and not chance["significant"] else "That"
    return f"{subject} {finding} chance (Diebold-Mariano test{across}, {p_value(chance['p_value'])})."


def _by_series(summary: Summary, comparison: Summary) -> list[str]:
    series, relative = comparison["series"], comparison["relative_loss"]
    if series["scored"] < 2:
        return []
    name = "the reference" if summary["against_reference"] else "the mean"
    said = [
        f"It beat {name} on {series['won']:,} of {series['scored']:,} series, and lost on {series['lost']:,}."
    ]
    if relative is not None:
        side = "lower" if relative < 1 else "higher"
        said.append(f"With each series counting alike, its loss is {percent(abs(relative - 1))} {side}.")
    return said


def capping(summary: Summary) -> str:
    """What the mark on a capped loss means, if any loss has it."""
    if not summary["capped"] and not any(expert["capped"] for expert in summary["by_expert"].values()):
        return ""
    return (
        "A forecast that gave no chance to what happened has an infinite log loss. Each such round counts as "
        "34.66, and a loss that includes one is marked as capped."
    )


def intervals(quantiles: Summary) -> str:
    score, coverage, said = quantiles["interval_score"], quantiles["coverage"], []
    if score:
        rival = "" if score["mean"] is None else f" (plain mean: {number(score['mean'])})"
        said.append(f"Weighted interval score {number(score['combined'])}{rival}.")
    usual = [interval for interval in coverage if interval["level"] in (0.5, 0.8, 0.9, 0.95)]
    for interval in coverage if len(coverage) <= 4 or not usual else usual:
        rival = "" if interval["mean"] is None else f" (mean: {interval['mean']:.1%})"
        held = [at["combined"] for at in interval["by_horizon"]]
        by_horizon = f", {min(held):.0%} to {max(held):.0%} by horizon," if held else ""
        said.append(
            f"The {100 * interval['level']:g}% interval held {interval['combined']:.1%} of outcomes{rival}"
            f"{by_horizon} at a mean width of {number(interval['width'])}."
        )
    if quantiles["crossed"]:
        said.append(
            f"The experts' quantiles crossed in {count(quantiles['crossed'], 'forecast')}; ours never do."
        )
    return " ".join(said)
