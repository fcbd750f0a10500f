"""Where a state file stands: its settings, its current weights and what is pending."""

import polars as pl

from hedgecast.jobs.results.result import Result
from hedgecast.jobs.results.summary import Summary, strict
from hedgecast.phrases import safe
from hedgecast.report.wording import describe, labelled, table

MOST_ROWS = 20


def standing(record: Result) -> Summary:
    """The summary of a track record, with `weights` and `pending` as lists of rows."""
    panel = record.played.panel
    keys = panel.keys.select(["series"] * bool(panel.facts.roles.series) + ["time", "origin"])
    pending = keys.filter(panel.facts.keys["y"].is_null()).sort(keys.columns)
    weights = record.weights.filter("next").drop_nulls("weight")
    weights = weights.select(column for column in weights.drop("next") if column.count())
    rows = {
        name: frame.with_columns(pl.selectors.temporal().cast(pl.String)).to_dicts()
        for name, frame in (("weights", weights), ("pending", pending))
    }
    return record.summary | strict(rows)


def described(summary: Summary) -> str:
    sections = [describe(summary)]
    for name, title in (("weights", "Weights for the next round"), ("pending", "Rounds with no outcome yet")):
        rows = summary[name]
        lines = labelled([(name.capitalize(), f"{title}{':' if rows else ': none.'}")])
        if rows:
            cells = [[_cell(key, value) for key, value in row.items()] for row in rows[:MOST_ROWS]]
            lines += [f"  {line}" for line in table([[*map(safe, rows[0])], *cells])]
        if len(rows) > MOST_ROWS:
            lines.append(f"  and {len(rows) - MOST_ROWS:,} more; --json lists them all")
        sections.append("\n".join(lines))
    return "\n\n".join(sections)


def _cell(key: str, value: object) -> str:
    return "-" if value is None else f"{value:.4f}" if key == "weight" else safe(str(value))
