"""Where a state file stands: its settings, its current weights and what is pending."""

from itertools import groupby
from typing import Any

from hedgecast.jobs.results.result import Result
from hedgecast.jobs.results.summary import Summary
from hedgecast.jobs.results.upcoming import spelled
from hedgecast.messages import safe, strict
from hedgecast.report.wording.terminal import describe, labelled

Row = dict[str, Any]
MOST_ROWS = 24
_WEIGHT = ("expert", "weight")


def status(record: Result) -> Summary:
    """The summary of a track record, with `weights` and `pending` as lists of rows."""
    panel = record.track.panel
    keys = panel.keys.select(["series", "time", "origin"] if panel.facts.roles.series else ["time", "origin"])
    pending = keys.filter(panel.facts.keys["y"].is_null()).sort(keys.columns)
    weights = record.weights.filter("next").drop_nulls("weight")
    weights = weights.select(column for column in weights.drop("next") if column.count())
    rows = {name: spelled(frame).to_dicts() for name, frame in (("weights", weights), ("pending", pending))}
    return record.summary | strict(rows)


def described(summary: Summary) -> str:
    return "\n\n".join(
        [
            describe(summary),
            _section("Weights", "For the next round, largest first", _trusted(summary["weights"]), None),
            _section("Pending", "Rounds with no outcome yet", _waiting(summary["pending"]), MOST_ROWS),
        ]
    )


def _section(label: str, title: str, lines: list[str], most: int | None) -> str:
    shown = lines[:most]
    if len(shown) < len(lines):
        shown.append(f"and {len(lines) - len(shown):,} more; --json lists them all")
    head = labelled([(label, f"{title}{':' if lines else ': none.'}")])
    return "\n".join([*head, *(f"  {line}" for line in shown)])


def _trusted(rows: list[Row]) -> list[str]:
    """A line for each set of weights."""
    lines = []
    for keys, group in groupby(rows, lambda row: [(k, v) for k, v in row.items() if k not in _WEIGHT]):
        ranked = sorted(group, key=lambda row: -abs(row["weight"]))
        shares = [f"{row['expert']} {row['weight']:.2f}" for row in ranked]
        whose = ", ".join(f"{name} {value}" for name, value in keys)
        lines.append(safe((f"{whose}: " if whose else "") + ", ".join(shares)))
    return lines


def _waiting(rows: list[Row]) -> list[str]:
    """A line for each series."""
    lines = []
    for series, group in groupby(rows, lambda row: row.get("series")):
        times = [row["time"] for row in group]
        span = f"at {times[0]}" if times[0] == times[-1] else f"from {times[0]} to {times[-1]}"
        lines.append(safe(("" if series is None else f"series {series}: ") + f"{len(times):,} {span}"))
    return lines
