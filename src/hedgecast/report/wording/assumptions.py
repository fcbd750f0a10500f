"""What was combined, and how the input was read."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from hedgecast.hindsight.summary import Summary
from hedgecast.messages import count, listed

MOST_NAMES = 12
_ROLES = ("outcome", "time", "origin", "known_at", "series", "expert", "value", "quantile", "class")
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
        for role in _ROLES
        if roles[role]
    ]
    items = [("Columns", "; ".join(taken) or "no keys"), ("Experts", listed(roles["experts"], MOST_NAMES))]
    if roles["unused"]:
        items.append(("Not used", listed(roles["unused"], MOST_NAMES)))
    if levels := summary["levels"]:
        how = "combined level by level (quantiles are averaged, not distributions mixed)"
        if summary["rule"].startswith("linear-pool"):
            how = "combined by mixing the experts' distributions"
        if "errors" in summary["quantiles_from"]:
            how = "learned from hedgecast's past errors"
            how += " and from the experts' intervals" if "experts" in summary["quantiles_from"] else ""
        items.append(
            ("Quantiles", f"{count(len(levels), 'level')} from {levels[0]:g} to {levels[-1]:g}, {how}")
        )
    if summary["classes"]:
        items.append(("Classes", listed(summary["classes"], MOST_NAMES)))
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
