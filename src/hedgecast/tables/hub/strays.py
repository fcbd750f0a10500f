"""Labels in the target data that tasks.json does not list, and which of them look like misspellings.

Real target data holds locations and targets that the hub does not ask for, so a stray label is only noted. It is
taken for a misspelling if its rows stand where those of a label that is forecast are missing, and never beside them.
"""

from collections.abc import Callable, Iterator
from difflib import get_close_matches
from typing import Any

import polars as pl

from hedgecast.messages import Message, listed
from hedgecast.tables.hub.config import ROW, Config

ALIKE = 0.8  # difflib's ratio, which "US" and "USA" just reach
_STRAY = ".stray"


def found_in(rows: pl.DataFrame, columns: list[str], config: Config) -> dict[str, pl.DataFrame]:
    """For each of these columns that has stray labels, the rows with them. An empty label counts as stray."""
    strays = {name: rows.remove(pl.col(name).is_in(config.labels(name))) for name in columns}
    return {name: some for name, some in strays.items() if some.height}


def noted(source: str, strays: dict[str, pl.DataFrame]) -> list[Message]:
    """The note on the rows that are not used because of their labels."""
    labels = {name: sorted(some[name].unique().drop_nulls()) for name, some in strays.items()}
    if not (said := [f"{name} {listed(some, 4)}" for name, some in labels.items() if some]):
        return []
    text = f"Rows of {source} that tasks.json does not ask for were not used: {'; '.join(said)}."
    return [Message("hub-target-data-unasked", text)]


def misspelled(
    rows: pl.DataFrame, strays: dict[str, pl.DataFrame], tasks: pl.DataFrame, place: Callable[[int], str]
) -> Iterator[Message]:
    """A warning for each column in which stray labels seem to stand for those of some `tasks`.

    `rows` has `ROW` and the columns that tell observations apart. `tasks` has those that a task is matched on.
    """
    for column in (name for name in strays if name in tasks):
        # The constant gives the joins a key even if this column is the only one.
        frames = (rows, strays[column].select(rows.columns), tasks)
        suspects = _suspects(column, *(frame.with_columns(pl.lit(0).alias(".all")) for frame in frames))
        if suspects.height:
            stray, meant, first = suspects.row(0)
            spelled = f"is {stray!r}, which tasks.json does not list" if stray else "is empty"
            text = (
                "Rows of the target data that seem mislabelled, and were not used: {rows}. At {place}, the {column} "
                "{spelled}, and the row for {meant} is missing. Correct them, or remove them."
            )
            details = {"place": place(first), "column": column, "spelled": spelled, "meant": repr(meant)}
            yield Message("hub-target-data-mislabelled", text, rows=suspects[ROW].n_unique(), **details)


def _suspects(column: str, rows: pl.DataFrame, strays: pl.DataFrame, tasks: pl.DataFrame) -> pl.DataFrame:
    """Stray rows that fill a gap, first row first: the stray label, the label that is missing, and `ROW`."""
    slot = [name for name in rows.columns if name not in (column, ROW)]
    strays = strays.rename({column: _STRAY})
    wanted = _joined(strays.select(slot).unique(), tasks.drop_nulls(column), [n for n in slot if n in tasks])
    gaps = _joined(wanted, rows, [*slot, column], "anti")
    suspects = _joined(strays, gaps, slot)
    pair = [_STRAY, column]
    # Two labels that ever have a row each for the same date and version name different things.
    beside = _joined(_joined(strays, suspects.select(pair).unique(), [_STRAY]), rows, [*slot, column], "semi")
    suspects = _joined(suspects, beside, pair, "anti")
    # A series that has no row at all may simply have no data, so then the spelling must speak for it.
    pairs = suspects.select(pair).unique()
    alike = pairs.filter(pl.Series([_alike(*labels) for labels in pairs.iter_rows()], dtype=pl.Boolean))
    series = tasks.drop(pl.selectors.date()).columns
    likely = pl.concat([_joined(suspects, rows, series, "semi"), _joined(suspects, alike, pair, "semi")])
    return likely.select(*pair, ROW).sort(ROW, pl.col(column).cast(pl.String))


def _joined(left: pl.DataFrame, right: pl.DataFrame, on: list[str], how: Any = "inner") -> pl.DataFrame:
    return left.join(right, on, how, nulls_equal=True)


def _alike(stray: str | None, meant: str) -> bool:
    return bool(get_close_matches((stray or "").strip().casefold(), [meant.casefold()], cutoff=ALIKE))
