"""The verdict in sentences."""

from hedgecast.hindsight.summary import Summary
from hedgecast.messages import count, number, percent
from hedgecast.report.wording.losses import relative

USUAL_LEVELS = (0.5, 0.8, 0.9, 0.95)  # the intervals that are shown if there are many


def cleaned(summary: Summary) -> Summary:
    """The summary with the verdict that leaves out what the guards set aside, if they set anything aside."""
    without = summary["set_aside"]["verdict"]
    return (
        summary | without | {"quantiles": summary["quantiles"]} if without and without["scored"] else summary
    )


def rival(summary: Summary) -> tuple[str, Summary]:
    """The forecast that the verdict is against, by name, and how we did against it."""
    if summary["against_reference"]:
        return f"the reference {summary['reference']!r}", summary["against_reference"]
    return "the plain mean", summary["against_mean"]


def verdict(summary: Summary) -> str:
    """Whether combining paid, and whether that could be chance.

    One wild cell can decide a mean loss, so the verdict without the cells that were set aside comes first.
    """
    if (rest := cleaned(summary)) is summary:
        return _verdict(summary)
    name, comparison = rival(summary)
    ours, theirs = (number(comparison["loss"][key]) for key in ("combined", "rival"))
    if all(number(rival(rest)[1]["loss"][key]) == number(loss) for key, loss in comparison["loss"].items()):
        return _verdict(rest)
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
    others = {"median": "the median", "best_expert": "the expert that was best in hindsight"}
    if ahead := [name for key, name in others.items() if (relative(loss["combined"], loss[key]) or 0) > 1e-9]:
        said.append(f"It lost to {' and to '.join(ahead)}.")
    return " ".join(said)


def margin(name: str, comparison: Summary) -> str:
    """How we did against a rival, such as "beat the plain mean by 2.2%"."""
    if comparison["result"] == "tied":
        return f"tied with {name}"
    change = relative(comparison["loss"]["combined"], comparison["loss"]["rival"])
    gap = "" if change is None else f" by {percent(abs(change))}".replace(" 0.00%", " less than 0.01%")
    return f"{'beat' if comparison['result'] == 'won' else 'lost to'} {name}{gap}"


def odds(chance: Summary | None) -> str:
    """Whether a difference could be chance, as a sentence."""
    if chance is None:
        return "There is too little to tell whether that is chance."
    finding = "is unlikely to be" if chance["significant"] else "could be"
    across = f" across series, on {chance['origins']} origins" if chance["across"] == "series" else ""
    subject = "With so few origins, that" if chance["origins"] < 8 and not chance["significant"] else "That"
    return f"{subject} {finding} chance (Diebold-Mariano test{across}, {p_value(chance['p_value'])})."


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"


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
    if score and score["combined"] is not None:
        rival = "" if score["mean"] is None else f" (plain mean: {number(score['mean'])})"
        said.append(f"Weighted interval score {number(score['combined'])}{rival}.")
    usual = [interval for interval in coverage if interval["level"] in USUAL_LEVELS]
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
