"""What a table must be told when it holds only some series of a larger panel."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True, eq=False)
class Survey:
    """Statistics of the whole panel. They are empty for a table that is the whole panel."""

    experts: tuple[str, ...] = ()  # every name in a long table's column of experts
    levels: tuple[float, ...] = ()  # its quantile levels
    classes: pl.Series | None = None  # its classes, as it spells them
    outcomes: tuple[str, ...] = ()  # the outcomes of a wide table of classes
    trusted: tuple[str, ...] = ()  # experts whose other rounds have shown that they are forecasts
    moments: bool = False  # some origins fall within a period: see `timing.periods`
    last_outcome: pl.Series | None = None  # one value: the latest time that has an outcome
