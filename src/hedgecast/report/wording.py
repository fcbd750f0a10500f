"""The summary in words, for the terminal and the page alike. Everything here is read from the summary's plain data."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from hedgecast.messages import listed, safe

Summary = dict[str, Any]
WIDTH = 100
MOST_EXPERTS = 12
_NOT_SCORED = {
    "no_outcome": "no outcome yet",
    "no_forecast": "no forecast from any expert",
    "loss_undefined": "an outcome at which the loss is undefined, so they are not learned from either",
}


def describe(summary: Summary) -> str:
    """A short text for people."""
    sections = [[headline(summary), "", *labelled(setting(summary))]]
    if summary["scored"]:
        sections += [table(losses(summary)), _experts(summary), _findings(summary)]
    remarks = [("Note", note) for note in summary["notes"]] + [
        ("WARNING", text) for text in summary["warnings"]
    ]
    sections.append(labelled(remarks))
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def number(value: float | str | None) -> str:
    """A figure to five digits or so.

    >>> number(1117135.45), number(0.123456), number("Infinity")
    ('1,117,135', '0.12346', 'infinite')
    """
    if value is None:
        return "-"
    value = float(value)
    if math.isinf(value):
        return "infinite"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e13 else f"{value:,.5g}"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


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
        items.append(
            ("Quantiles", f"{count(len(levels), 'level')} from {levels[0]:g} to {levels[-1]:g}, {how}")
        )
    if summary["classes"]:
        items.append(("Classes", listed(summary["classes"], MOST_EXPERTS)))
    items.append(("Timing", " ".join(summary["timing"])))
    sharing = {"all": "All series share what they learn.", "none": "Each series learns alone."}
    groups = [
        sharing.get(summary["pool"], f"Series with the same {summary['pool']!r} share what they learn.")
    ]
    groups = groups * (summary["series"] > 1) + [f"Weights are kept by {summary['by']}."] * bool(
        summary["by"]
    )
    if groups:
        items.append(("Groups", " ".join(groups)))
    left = [f"{n:,} with {_NOT_SCORED[why]}" for why, n in summary["not_scored"].items() if n]
    scored = f"{summary['scored']:,} of {count(summary['rounds'], 'round')}."
    items.append(("Scored", scored + f" Not scored: {'; '.join(left)}." * bool(left)))
    if "new_rounds" in (state := summary.get("state", {})):
        news = (count(state[f"new_{noun}s"], f"new {noun}") for noun in ("round", "outcome"))
        again = f"; {count(state['repeated_rounds'], 'round')} had been issued before" * bool(
            state["repeated_rounds"]
        )
        items.append(
            ("State", f"{state['path']} has {' and '.join(news)}{again}. All figures cover its whole record.")
        )
    return items


def _change(loss: float | str | None, base: float | str | None) -> float | None:
    """A loss as a share above or below another, if that means anything."""
    loss, base = float(math.nan if loss is None else loss), float(base or 0)
    return loss / base - 1 if 0 < base < math.inf and math.isfinite(loss) else None


def percent(share: float, sign: str = "") -> str:
    return f"{share:{sign},.{2 if abs(share) < 0.01 else 1}%}"


def against(loss: float | str | None, base: float | str | None) -> str:
    """A loss as a signed percentage above another; empty if that means nothing.

    >>> against(3, 4), against(3, 0)
    ('-25.0%', '')
    """
    change = _change(loss, base)
    return "" if change is None else percent(change, "+")


def losses(summary: Summary) -> list[list[str]]:
    """Our loss beside the others', as the rows of a table."""
    loss, mix = summary["loss"], summary["best_mix"]
    names = {
        "combined": "hedgecast",
        "mean": "plain mean",
        "median": "median",
        "best_expert": f"best expert in hindsight: {safe(summary['best_expert'])}",
        "best_mix": "best fixed convex mix in hindsight" + " (approximate)" * (not mix["exact"]),
    }
    rows = [[f"Mean {safe(summary['loss_name'])} loss per round", "loss", "vs. mean"]]
    for key, name in names.items():
        rows.append([f"  {name}", number(loss[key]), against(loss[key], loss["mean"]) * (key != "mean")])
    return rows


def ranked(summary: Summary) -> list[str]:
    """The experts' names, best first."""
    experts = summary["by_expert"]
    return sorted(
        experts, key=lambda name: (experts[name]["loss"] is None, float(experts[name]["loss"] or 0))
    )


def _experts(summary: Summary) -> list[str]:
    experts = summary["by_expert"]
    rows = [["Experts, best first", "loss", "coverage", "weight in best mix"]]
    for name in ranked(summary)[:MOST_EXPERTS]:
        expert = experts[name]
        coverage = f"{expert['rounds']:,}/{summary['scored']:,}"
        rows.append(
            [f"  {safe(name)}", number(expert["loss"]), coverage, f"{expert['best_mix_weight'] or 0:.2f}"]
        )
    lines = table(rows)
    if len(experts) > MOST_EXPERTS:
        lines.append(f"  and {len(experts) - MOST_EXPERTS:,} more; --json lists them all")
    if any(expert["rounds"] < summary["scored"] for expert in experts.values()):
        lines.append("  Where an expert has no forecast, the mean of the others stands in for it.")
    return lines


def _findings(summary: Summary) -> list[str]:
    items = [("Verdict", verdict(summary))]
    if summary["quantiles"]:
        items.append(("Intervals", intervals(summary["quantiles"])))
    return labelled([*items, ("Guarantee", guarantee(summary))])


def verdict(summary: Summary) -> str:
    """Whether combining paid, and whether that could be chance."""
    against, loss = summary["against_mean"], summary["loss"]
    change, chance, series = _change(loss["combined"], loss["mean"]), against["chance"], against["series"]
    if against["result"] == "tied":
        said = ["hedgecast tied with the plain mean."]
    else:
        verb = "beat" if against["result"] == "won" else "lost to"
        gap = "" if change is None else f" by {percent(abs(change))}".replace(" 0.00%", " less than 0.01%")
        said = [f"hedgecast {verb} the plain mean{gap}."]
        if chance is None:
            said.append("There is too little to tell whether that is chance.")
        else:
            p = "p < 0.001" if chance["p_value"] < 0.001 else f"p = {chance['p_value']:.2g}"
            odds = "is unlikely to be" if chance["significant"] else "could be"
            said.append(f"That {odds} chance (Diebold-Mariano test, {p}).")
        if series["scored"] > 1:
            said.append(
                "It beat the mean on {won:,} of {scored:,} series, and lost on {lost:,}.".format(**series)
            )
    others = {"median": "the median", "best_expert": "the best expert, whom only hindsight could pick"}
    if ahead := [name for key, name in others.items() if (_change(loss["combined"], loss[key]) or 0) > 1e-9]:
        said.append(f"It lost to {' and to '.join(ahead)}.")
    return " ".join(said)


def intervals(quantiles: Summary) -> str:
    score, coverage = quantiles["interval_score"], quantiles["coverage"]
    said = [f"Weighted interval score {number(score['combined'])} (plain mean: {number(score['mean'])})."]
    usual = [interval for interval in coverage if interval["level"] in (0.5, 0.8, 0.9, 0.95)]
    for interval in coverage if len(coverage) <= 4 or not usual else usual:
        said.append(
            f"The {100 * interval['level']:g}% interval held {interval['combined']:.1%} of outcomes "
            f"(mean: {interval['mean']:.1%})."
        )
    if quantiles["crossed"]:
        said.append(
            f"The experts' quantiles crossed in {count(quantiles['crossed'], 'forecast')}; ours never do."
        )
    return " ".join(said)


def guarantee(summary: Summary) -> str:
    """Regret beside its bound."""
    regret, bound, drift = (summary[key] for key in ("regret", "bound", "drift"))
    standing = "ahead of every expert" if float(regret or 0) < 0 else "behind the expert it trails most"
    said = [f"Regret is {number(regret)}: in summed loss, hedgecast is that far {standing}."]
    if bound is None:
        said.append(f"There is no bound: {summary['no_bound']}.")
    else:
        said.append(f"Its bound is {number(bound)}: regret could not have been more.")
        if abs(drift) > 1e-6 * abs(bound):
            said.append(
                f"Of that, {number(drift)} is drift, measured rather than proved: "
                "the effect of late outcomes and guards."
            )
    if (trail := summary["mean_bound"]) is not None and trail < 0:
        said.append(f"The same theorem puts it ahead of the plain mean by at least {number(-trail)}.")
    elif trail is not None:
        said.append(f"It could not have trailed the plain mean by more than {number(trail)}.")
    return " ".join(said)
