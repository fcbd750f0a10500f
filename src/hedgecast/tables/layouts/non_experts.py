"""Numeric columns that are plainly no forecast, and experts that are too good to be true."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Ints
from hedgecast.tables.roles import plain

SAMPLE_ROWS = 2000
_FEWEST_ROWS = 6  # fewer numbers than this fall into a pattern by chance
_MOST_JUDGED = 200  # columns
_END = re.compile(r"(.+?)_(?:(?:lower|upper|lo|hi)(?:_?bound|_?\d+)?|q(?:\d\d+|0_\d+))")
_ANY = (-np.inf, np.inf)
# What a column of whole numbers is if it has such a name, and stays in such a range.
_NAMED = (
    (
        r"(row|line|obs|record)(_?(id|no|nr|num|number|name|names))?|index|idx|no|nr|#|level_0",
        "a row number",
        _ANY,
    ),
    (r"(.*_)?(id|code)|class|fold|window|split", "an id", _ANY),
    (
        r"region|zone|site|station|location|store|shop|item|product|sku|category|group|partition",
        "an id",
        _ANY,
    ),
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
    sample = {name: values.gather_every(step).to_numpy() for name, values in columns.items()}
    whole = {name: columns[name].to_numpy() for name, values in sample.items() if _is_whole(values)}
    certain = {name: what for name, values in whole.items() if (what := _by_name(name, values))}
    unnamed = [name for name in whole if name not in certain and len(times) >= _FEWEST_ROWS]
    years = times.head(SAMPLE_ROWS).dt.year().to_numpy() if times.dtype.is_temporal() else None
    doubtful = {name: what for name in unnamed if (what := _by_pattern(whole[name], years))}
    others = [values for name, values in sample.items() if name not in certain and name not in doubtful]
    judged = [name for name in sample if name not in certain]
    if len(judged) > _MOST_JUDGED:  # Judge those that reach the highest and the lowest, against a few others.
        judged.sort(key=lambda name: np.fmax.reduce(np.abs(sample[name]), initial=0))
        others = [sample[name] for name in judged[:: len(judged) // 50] if name not in doubtful]
        judged = list(dict.fromkeys([*unnamed, *judged[:10], *judged[-10:]]))
    if judged and len(others) >= 2 and len(times) >= _FEWEST_ROWS:
        stacked = np.array(others)
        centre = np.nanmedian(np.where(np.isfinite(stacked).any(axis=0), stacked, np.inf), axis=0)
        half, spread = _size(centre) / 2, np.median([_size(values - centre) for values in others])
        for name in judged:
            gap = _size(sample[name] - centre)
            if name in doubtful and gap > max(half, 3 * spread):
                certain[name] = doubtful.pop(name)
            elif name not in doubtful and gap > max(half, 10 * spread):
                doubtful[name] = "an id or a feature, far from the other experts"
    return certain, doubtful


def interval_ends(columns: Sequence[str]) -> list[str]:
    """The columns that are named like two or more quantiles of one model.

    >>> interval_ends(["gbm", "gbm_lower", "gbm_upper", "arma_q1", "arma_q2", "a_q10", "a_q0.9", "b_hi"])
    ['gbm_lower', 'gbm_upper', 'a_q10', 'a_q0.9']
    """
    models = {name: end[1] for name in columns if (end := _END.fullmatch(plain(name)))}
    ends = Counter(models.values())
    return [name for name, model in models.items() if ends[model] > 1]


def lookalikes(labels: pl.Series) -> list[str]:
    """Some distinct labels that differ only in letter case, width, unprintable marks or a last point.

    >>> lookalikes(pl.Series(["gbm", "ets", "GBM."]))
    ['gbm', 'GBM.']
    """
    bare = labels.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\p{C}|\.$", "")
    twice = bare.filter(bare.is_duplicated())
    return labels.filter(bare == twice[0]).to_list() if len(twice) else []


def _size(values: Floats) -> float:
    values = values[np.isfinite(values)]
    return float(np.median(np.abs(values))) if len(values) else 0.0


def _is_whole(values: Floats) -> bool:
    values = values[np.isfinite(values)]
    return len(values) > 0 and bool((values == values.round()).all())


def _by_name(name: str, values: Floats) -> str | None:
    for pattern, what, (low, high) in _NAMED:
        if re.fullmatch(pattern, plain(name)) and low <= np.nanmin(values) and np.nanmax(values) <= high:
            return what
    return None


def _by_pattern(values: Floats, years: Ints | None) -> str | None:
    head = values[:SAMPLE_ROWS]
    if not np.isfinite(head).all():
        return None
    steps = np.diff(head)
    if (steps == 1).all() or (np.ptp(values) + 1 == len(values) == len(np.unique(values))):
        return "a row number"
    if (years is not None and (head == years).all()) or (
        head.min() >= 1900 and head.max() <= 2100 and np.isin(steps, (0, 1)).all()
    ):
        return "a year"
    restarts = head.min() in (0, 1) and head.max() >= 2 and ((steps == 1) | (head[1:] == head.min())).all()
    return "a horizon or another counter" if restarts and 2 * (steps == 1).sum() >= len(steps) - 1 else None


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
