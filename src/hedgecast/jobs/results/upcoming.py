"""The forecasts of the rounds still to come, for a reader at a terminal."""

import numpy as np
import polars as pl

from hedgecast.jobs.results.result import Result
from hedgecast.messages import count, number, safe
from hedgecast.report.wording.terminal import labelled, table
from hedgecast.tables.vocabulary import COMBINED
from hedgecast.tracks import ends

MOST_ROWS = 12
MOST_PARTS = 5


def upcoming(result: Result) -> str:
    """A short table of the last forecasts with no outcome yet, or "" if there are none."""
    panel, predictions = result.track.panel, result.track.predictions
    facts = panel.facts
    pending = np.flatnonzero(np.isnan(panel.rounds.outcomes) & ~np.isnan(predictions).all(axis=1))
    if not len(pending):
        return ""
    shown = pending[-MOST_ROWS:]
    roles = {"series": facts.roles.series, "time": facts.roles.time, "origin": facts.roles.origin}
    keys = spelled(panel.keys[shown].select(name for name, column in roles.items() if column))
    cells = {column.name: [safe(str(key)) if key is not None else "-" for key in column] for column in keys}
    parts = facts.classes or [f"{level:g}" for level in facts.levels] or [COMBINED]
    columns = [[name, *values] for name, values in cells.items()]
    columns += [[safe(part), *map(number, predictions[shown, parts.index(part)])] for part in _some([*parts])]
    bounds = ends(result.tracks)
    columns += [[suffix, *map(number, bounds[suffix][shown])] for suffix in _some([*bounds])]
    some = f"the last {len(shown)} of " if len(shown) < len(pending) else ""
    title = labelled([("Forecasts", f"For {some}{count(len(pending), 'round')} with no outcome yet:")])
    return "\n".join([*title, *(f"  {line}" for line in table(list(zip(*columns, strict=True))))])


def _some(names: list[str]) -> list[str]:
    """As many columns as fit, evenly spread."""
    places = np.linspace(0, len(names) - 1, min(len(names), MOST_PARTS))
    return [names[round(place)] for place in places]


def spelled(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with its times as text, without fractions of a second that are 0."""
    return frame.with_columns(pl.selectors.temporal().cast(pl.String).str.replace(r"\.0+\b", ""))
