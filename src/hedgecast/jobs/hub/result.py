"""What the job on a hub gives back."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from hedgecast.jobs.hub.summary import describe
from hedgecast.jobs.results.result import Result
from hedgecast.tables.hub.calendar import Calendar
from hedgecast.tables.hub.config import ID, MODEL, TYPE, VALUE
from hedgecast.tables.hub.parts import Part
from hedgecast.tables.hub.samples import WEIGHT
from hedgecast.tracks import Track


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HubResult(Result):
    """An ensemble of a hub's models. Each part is a track; the main one has the most scored rounds."""

    calendar: Calendar
    parts: dict[str, Part]
    rows: pl.DataFrame  # of the submission
    chances: pl.DataFrame | None  # each model's chance of being drawn, for the tasks that have samples

    @cached_property
    def forecasts(self) -> pl.DataFrame:
        """The submission's rounds in one table, with `model_id`, as R's collect_hub() would give them."""
        config, model = self.calendar.config, pl.lit(self.summary["hub"][MODEL]).alias(MODEL)
        return config.typed(self.rows.select(model, *config.task_ids, TYPE, ID, VALUE))

    @cached_property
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

    def _repr_html_(self) -> None:
        """A notebook shows the text, which has all the parts."""

    def __repr__(self) -> str:
        return describe(self.summary)


def weights_of(part: Part, track: Track) -> pl.DataFrame:
    """The part's rows, once for each model that gave a value there, with that model's weight."""
    at, weights = (part.layout.round, part.layout.part), track.explained.weights
    assert weights is not None
    row, model = np.nonzero(~np.isnan(part.facts.forecasts[at]))
    names = pl.Series(MODEL, part.facts.experts, pl.Categorical).gather(model)
    return part.rows[row].with_columns(names, pl.Series(WEIGHT, weights[at][row, model]))
