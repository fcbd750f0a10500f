"""Numeric columns that are plainly no forecast, and experts that are too good to be true."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from hedgecast.compiled import Floats
from hedgecast.tables.roles import plain

SAMPLE_ROWS = 2000
_FEWEST_ROWS = 6  # fewer numbers than this fall into a pattern by chance
_ANY = (-np.inf, np.inf)
# What a column of whole numbers is if it has such a name, and stays in such a range.
_NAMED = (
    (
        r"(row|line|obs|record)(_?(id|no|nr|num|number|name|names))?|index|idx|no|nr|#|level_0",
        "a row number",
        _ANY,
    ),
    (r"(.*_)?(id|code)|fold|window|split", "an id", _ANY),
    (r"(.*_)?(year|yr)", "a year", (1000, 3000)),
    (r"month|quarter|week|day|hour|minute|weekday|dow|doy|(day|week)_?of_?.*", "a part of a date", (0, 366)),
    (r"t|round|period", "a count of rounds", _ANY),
)


def bystanders(columns: Mapping[str, pl.Series], times: pl.Series) -> tuple[dict[str, str], dict[str, str]]:
    """The columns that are plainly no forecast, and those that might not be, each with what it looks like.

    A name such as `year` is proof enough. A pattern, such as counting the rows, proves it only in a column
    that is also far from the other experts, since a forecast may rise by 1 each round too.
    """
    step = 1 + len(times) // SAMPLE_ROWS
    whole = {name: values for name, values in columns.items() if _is_whole(values.gather_every(step))}
    certain = {name: what for name, values in whole.items() if (what := _by_name(name, values))}
    unnamed = [name for name in whole if name not in certain and len(times) >= _FEWEST_ROWS]
    patterned = {name: what for name in unnamed if (what := _by_pattern(whole[name], times))}
    others = [columns[name].gather_every(step) for name in columns if name not in certain | patterned]
    doubtful = {}
    if unnamed and len(others) >= 2:
        rest = pl.DataFrame(others)
        centre = rest.select(pl.concat_list(pl.all()).list.median()).to_series()
        spread = np.median([_size(values - centre) for values in rest])
        for name in unnamed:
            gap = _size(whole[name].gather_every(step) - centre)
            if name in patterned and gap > max(_size(centre) / 2, 3 * spread):
                certain[name] = patterned[name]
            elif gap > max(_size(centre) / 2, 10 * spread):
                doubtful[name] = "an id or a feature, far from the other experts"
    return certain, {name: what for name, what in (doubtful | patterned).items() if name not in certain}


def _size(values: pl.Series) -> float:
    return float(values.abs().median() or 0)  # type: ignore[arg-type]


def _is_whole(values: pl.Series) -> bool:
    return values.count() > 0 and bool((values % 1 == 0).all())


def _by_name(name: str, values: pl.Series) -> str | None:
    for pattern, what, (low, high) in _NAMED:
        if re.fullmatch(pattern, plain(name)) and values.is_between(low, high).all():
            return what
    return None


def _by_pattern(values: pl.Series, times: pl.Series) -> str | None:
    if values.has_nulls():
        return None
    if times.dtype.is_temporal() and (values.head(SAMPLE_ROWS) == times.head(SAMPLE_ROWS).dt.year()).all():
        return "a year"
    head = values.head(SAMPLE_ROWS).to_numpy()
    steps = np.diff(head)
    if (steps == 1).all() or np.ptp(values.to_numpy()) + 1 == len(values) == values.n_unique():
        return "a row number"
    if head.min() >= 1900 and head.max() <= 2100 and np.isin(steps, (0, 1)).all():
        return "a year"
    if head.min() in (0, 1) and head.max() >= 2 and ((steps == 1) | (head[1:] == head.min())).all():
        return "a horizon or another counter" if 2 * (steps == 1).sum() >= len(steps) - 1 else None
    return None


def copies(forecasts: Floats, outcomes: Floats, experts: Sequence[str]) -> list[str]:
    """The experts that equal an outcome which varies, in every round that has both."""

    def same(guesses: Floats, truth: Floats) -> Floats:
        return np.isclose(guesses, truth, rtol=1e-9, atol=0) | np.isnan(guesses) | np.isnan(truth)

    found = []
    step = 1 + len(outcomes) // SAMPLE_ROWS
    for i in np.flatnonzero(same(forecasts[::step], outcomes[::step, None, None]).all(axis=(0, 1))):
        matched = outcomes[~np.isnan(forecasts[:, 0, i] + outcomes)]
        if len(matched) >= 3 and np.ptp(matched) > 0 and same(forecasts[:, :, i], outcomes[:, None]).all():
            found.append(experts[int(i)])
    return found
