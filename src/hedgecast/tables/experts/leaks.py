"""Columns that were computed from their own row's outcome, such as errors. As experts they would leak it."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Mask
from hedgecast.errors import InputError
from hedgecast.tables import vocabulary
from hedgecast.tables.options import passing
from hedgecast.tables.vocabulary import plain

_ROWS = 48  # are enough to know a formula by
FEWEST_ROWS = 5  # fewer could fit one by chance
_CHANCE = 1e-3  # that any formula fits, were the cells drawn at random from the table
_MOST_COLUMNS = 24  # Of more, only those nearest to the outcome and those farthest from it are paired.
FIRST_ROWS = 20_000
_RELATIVE: tuple[Callable[[Floats, Floats], Floats], ...] = (
    lambda f, y: (f - y) / y,
    lambda f, y: (y - f) / y,
    lambda f, y: (f - y) / f,
    lambda f, y: (y - f) / f,
    lambda f, y: abs((f - y) / y),
    lambda f, y: abs((f - y) / f),
    lambda f, y: 1 - abs((f - y) / y),
    lambda f, y: 1 - abs((f - y) / f),
    lambda f, y: 2 * abs(f - y) / (abs(f) + abs(y)),
    lambda f, y: f / y,
    lambda f, y: y / f,
)


def _scores(f: Floats, y: Floats) -> Floats:
    """What people compute from a forecast f and an outcome y. Relative errors are also percentages."""
    relative = np.array([formula(f, y) for formula in _RELATIVE])
    return np.concatenate([[f - y, y - f, abs(f - y), (f - y) ** 2, f * y], relative, 100 * relative])


def scores(columns: Mapping[str, pl.Series], outcomes: pl.Series) -> dict[str, str]:
    """The columns that are a formula in the outcome and another column, each with what it is."""
    rows = _spread(outcomes)
    if len(rows) < 3 or len(columns) < 2:
        return {}
    y = outcomes.gather(rows).to_numpy()
    labels, values = list(columns), pl.DataFrame(dict(columns))[rows].to_numpy().T
    with np.errstate(all="ignore"):
        if len(labels) > _MOST_COLUMNS:
            distance = np.nansum(abs(values - y), axis=1) / (~np.isnan(values)).sum(axis=1)
            order = np.argsort(distance)[: np.isfinite(distance).sum()]
            kept = np.unique([*order[: _MOST_COLUMNS // 2], *order[-_MOST_COLUMNS // 2 :]]).astype(int)
            labels, values = [labels[i] for i in kept], values[kept]
        half = np.array([last_digit(column) / 2 for column in values]).reshape(-1, 1)
        expected = _scores(values, y)  # (formula, forecast, row)
        slack = abs(_scores(values + half, y) - expected)  # The forecast may have been rounded since.
        fitting = set()
        for c, column in enumerate(values):
            fit = fits(column, 1.02 * half[c, 0], expected, slack)
            for formula, f in zip(*np.nonzero(fit), strict=True):
                given = np.isfinite(column + expected[formula, f])
                if f != c and (is_named_as_error(labels[c]) or _is_proof(column[given], y[given], values)):
                    fitting.add((labels[c], labels[f]))
        found = _in_hindsight(labels, values, y, columns, outcomes)
    for score, forecast in sorted(fitting):
        # If e = y - f, then f = y - e too.
        if (forecast, score) not in fitting or _is_the_error(score, forecast, columns, outcomes):
            found.setdefault(score, f"a formula in the outcome and {forecast!r}")
    return found


def _in_hindsight(
    labels: Sequence[str], values: Floats, y: Floats, columns: Mapping[str, pl.Series], outcomes: pl.Series
) -> dict[str, str]:
    """The columns that are the outcome again, or whichever forecast was closest to it."""
    found: dict[str, str] = {}
    if len(np.unique(y)) <= FEWEST_ROWS:
        return found
    errors = np.nan_to_num(abs(values - y), nan=np.inf, posinf=np.inf)
    for i, name in enumerate(labels):
        others = np.delete(errors, i, axis=0)
        if not len(others) or not np.isfinite(errors[i]).all():
            continue
        digit = last_digit(values[i])
        close = (errors[i] <= 0.51 * digit + 1e-6 * abs(y)).all()
        # Rounded or cut short, in enough rows, and more closely than the others forecast.
        coarser = digit > last_digit(y) and max(errors[i].max(), np.ptp(values[i] - y)) <= 1.01 * digit
        unrivalled = len(y) >= 4 * FEWEST_ROWS and (others > 2 * digit).mean(axis=1).max() > 0.5
        closest = errors[i].any() and (errors[i] == others.min(axis=0)).all()
        if (coarser and unrivalled) or (close and _waits(columns[name], list(columns.values()), outcomes)):
            found[name] = "the outcome again"
        elif closest and (others > errors[i]).sum(axis=1).min() > 1:
            found[name] = "the best forecast in hindsight"
    return found


def _spread(outcomes: pl.Series) -> pl.Series:
    """Some rows that have an outcome, from all over the table."""
    step = 1 + len(outcomes) // FIRST_ROWS
    rows = outcomes.gather_every(step).is_finite().arg_true() * step
    if len(rows) < _ROWS:  # Outcomes may be rare, or on just the rows that were passed over.
        rows = outcomes.is_finite().arg_true()
    return rows.gather_every(1 + len(rows) // _ROWS)


def last_digit(values: Floats) -> float:
    """The power of ten to which values were rounded; 0 if they were not."""
    given = values[np.isfinite(values)]
    scaled = given * 10.0 ** np.arange(7)[:, None]
    whole = (abs(scaled - scaled.round()) < 1e-6).all(axis=1)
    return 10.0 ** -int(whole.argmax()) if whole.any() else 0.0


def fits(column: Floats, rounding: float, expected: Floats, slack: Floats | float = 0.0) -> Mask:
    """Whether the column is as expected along the last axis: exactly, or to a rounding far below its spread."""
    gap, given = abs(column - expected), column[np.isfinite(column)]
    both, exact = np.isfinite(gap), 1e-6 * abs(column) + 1e-12 * abs(given).max(initial=0)
    if (both & (gap > exact + rounding + slack)).any(axis=-1).all():  # Most columns are nowhere near.
        return np.zeros(gap.shape[:-1], bool)
    rounded = np.where(both, rounding + slack, 0)
    spread = abs(given - np.median(given)).mean() if len(given) else 0
    slight = rounded.sum(axis=-1, keepdims=True) < spread * both.sum(axis=-1, keepdims=True) / 4
    rounded = np.where(slight, rounded, 0)
    return ~(both & (gap > exact + rounded)).any(axis=-1) & (2 * both.sum(axis=-1) > max(len(given), 4))


def _is_proof(column: Floats, y: Floats, table: Floats) -> bool:
    """Whether a fit is no accident. Among small counts, or multiples of the outcome, many formulas hold."""
    if len(column) < FEWEST_ROWS or not np.ptp(column) or _is_linear(column, y):
        return False
    cells = table[np.isfinite(table)]
    digit = last_digit(column)
    alike = abs(cells - column[:, None]) <= (1.5 * digit if digit < 1 else 0)
    tried = (5 + 2 * len(_RELATIVE)) * len(table) * (len(table) - 1)
    return bool(tried * alike.mean(axis=1).prod() < _CHANCE)


def _is_linear(column: Floats, y: Floats) -> bool:
    both = np.isfinite(column + y)
    with np.errstate(all="ignore"):
        return bool(both.sum() >= FEWEST_ROWS and abs(np.corrcoef(column[both], y[both])[0, 1]) > 1 - 1e-9)


def is_named_as_error(name: str) -> bool:
    """
    >>> is_named_as_error("Stat Error %"), is_named_as_error("APE_gbm"), is_named_as_error("error_correction")
    (True, True, False)
    """
    words = {word.strip("()[]") for word in plain(name).split("_")}
    return bool(words & vocabulary.ERRORS) and not words & vocabulary.MODELS_WITH_ERROR


def _is_the_error(one: str, other: str, columns: Mapping[str, pl.Series], y: pl.Series) -> bool:
    """Which of two columns that each follow from the other and the outcome is no forecast."""
    if is_named_as_error(one) != is_named_as_error(other):
        return is_named_as_error(one)
    ours, theirs = (columns[name].filter(y.is_null()).count() > 0 for name in (one, other))
    if ours != theirs:  # Only a forecast is there before the outcome is.
        return theirs
    outcomes = y.drop_nulls().to_numpy()
    if (outcomes >= 0).all() or (outcomes <= 0).all():  # Then forecasts have about their sign and size.
        ours, theirs = (abs(np.nanmean((columns[name] - y).to_numpy())) for name in (one, other))
        if max(ours, theirs) > 2 * min(ours, theirs):
            return ours > theirs
    raise InputError(
        f"Columns {one!r} and {other!r} together give the outcome, so one is a forecast and the other is "
        f"computed from it. Pass {passing('ignore', other)} if {one!r} is the forecast, or "
        f"{passing('ignore', one)} if {other!r} is."
    )


def follows(column: pl.Series, experts: list[pl.Series], outcomes: pl.Series) -> bool:
    """Whether a column that is far from the experts is tied to the outcome as no forecast is."""
    rows = _spread(outcomes)
    values, y, *others = (one.gather(rows).to_numpy() for one in (column, outcomes, *experts[:8]))
    both = np.isfinite(values)
    values, y, others = values[both], y[both], [one[both] for one in others if np.isfinite(one[both]).all()]
    if _waits(column, experts, outcomes):
        return True
    if len(np.unique(y)) < FEWEST_ROWS or not np.ptp(values):
        return False

    def fit(*inputs: Floats) -> tuple[Floats, float]:
        design = np.column_stack([one - one.mean() for one in inputs])
        slopes = np.linalg.lstsq(design, values - values.mean())[0]
        return slopes, float(np.var(values - design @ slopes))

    slopes, unexplained = fit(y, *others)
    if abs(slopes.sum() - 1) < 0.25:  # It moves as a forecast does, and is only biased.
        return False
    # Revenue is sales times a price, which seldom changes.
    prices = len(np.unique((values / y)[y != 0].astype(np.float32)))
    steps = np.diff(values[np.argsort(y)])[np.diff(np.sort(y)) > 0]
    monotone = len(steps) > FEWEST_ROWS + 2 and ((steps > 0).all() or (steps < 0).all())
    linear = bool(others) and len(y) > len(others) + FEWEST_ROWS and unexplained < fit(*others)[1] / 1000
    return bool(linear or monotone or 3 * prices <= len(np.unique(y)))


def _waits(column: pl.Series, others: list[pl.Series], outcomes: pl.Series) -> bool:
    """Whether a column is empty just where the outcome is, while others forecast those rows."""
    pending = outcomes.is_null()
    return column.is_null().equals(pending) and any(other.filter(pending).count() for other in others[:8])
