"""A hub's ensemble and its weights, as the frames of a result."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from hedgecast.tables.hub.calendar import Calendar
from hedgecast.tables.hub.config import ID, MODEL, TYPE, VALUE
from hedgecast.tables.hub.parts import Part
from hedgecast.tables.hub.samples import WEIGHT
from hedgecast.tracks import Track, Tracks


@dataclass(frozen=True, eq=False)
class Ensemble:
    model_id: str
    calendar: Calendar
    parts: dict[str, Part]
    tracks: Tracks  # one for each part
    rows: pl.DataFrame  # of the submission
    chances: pl.DataFrame | None  # each model's chance of being drawn, for the tasks that have samples

    @property
    def forecasts(self) -> pl.DataFrame:
        """The submission's rounds in one table, with `model_id`, as R's collect_hub() would give them."""
        config, model = self.calendar.config, pl.lit(self.model_id).alias(MODEL)
        return config.typed(self.rows.select(model, *config.task_ids, TYPE, ID, VALUE))

    @property
    def weights(self) -> pl.DataFrame:
        """As hubEnsembles takes them: `model_id`, the task ids, the output type and its id, and `weight`."""
        config = self.calendar.config
        frames = [
            weights_of(part, self.tracks[name]) for name, part in self.parts.items() if part.samples is None
        ]
        rows = pl.concat([*frames, *([] if self.chances is None else [self.chances])], how="diagonal")
        rows = rows if ID in rows else rows.with_columns(pl.lit(None, pl.String).alias(ID))
        rows = self.calendar.to_write(rows).select(MODEL, *config.task_ids, TYPE, ID, WEIGHT)
        return config.typed(rows).cast({MODEL: pl.String})


def weights_of(part: Part, track: Track) -> pl.DataFrame:
    """The part's rows, once for each model that gave a value there, with that model's weight."""
    at, weights = (part.layout.round, part.layout.part), track.explained.weights
    assert weights is not None
    row, model = np.nonzero(~np.isnan(part.facts.forecasts[at]))
    names = pl.Series(MODEL, part.facts.experts, pl.Categorical).gather(model)
    return part.rows[row].with_columns(names, pl.Series(WEIGHT, weights[at][row, model]))
