"""Columns that were computed from the outcome, such as errors. As experts they would leak it."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from hedgecast.compiled import Floats
from hedgecast.errors import InputError
from hedgecast.tables import vocabulary
from hedgecast.tables.facts import Facts
from hedgecast.tables.options import Options, names, passing
from hedgecast.tables.roles import plain
from hedgecast.tables.values import clock
from hedgecast.tables.values.codes import Mask

_ROWS = 48  # are enough to know a formula by
_FEWEST_ROWS = 5  # fewer could fit one by chance
_CHANCE = 1e-3  # that any formula fits, were the cells drawn at random from the table
_MOST_COLUMNS = 24  # Of more, only those nearest to the outcome and those farthest from it are paired.
_LUCK = 0.01  # that some expert would hit every outcome, below which a copy is believed
_SAMPLE_ROWS = 2000
_FIRST_ROWS = 20_000
_WINDOWS = (*range(2, 15), 24, 28, 30)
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
        half = np.array([_last_digit(column) / 2 for column in values]).reshape(-1, 1)
        expected = _scores(values, y)  # (formula, forecast, row)
        slack = abs(_scores(values + half, y) - expected)  # The forecast may have been rounded since.
        fitting = set()
        for c, column in enumerate(values):
            fits = _fits(column, 1.02 * half[c, 0], expected, slack)
            for formula, f in zip(*np.nonzero(fits), strict=True):
                given = np.isfinite(column + expected[formula, f])
                if f != c and (is_named_as_error(labels[c]) or _is_proof(column[given], y[given], values)):
                    fitting.add((labels[c], labels[f]))
        found = _in_hindsight(labels, values, y, columns, outcomes)
    for score, forecast in sorted(fitting):
        # If e = y - f, then f = y - e too.
        if (forecast, score) not in fitting or _is_the_error(score, forecast, columns, outcomes):
            found.setdefault(score, f"a formula in the outcome and {forecast!r}")
    return found


def copies(forecasts: Floats, outcomes: Floats, experts: Sequence[str]) -> list[str]:
    """The experts that equal an outcome which varies, in every round that has both. `forecasts` is (T, K, N)."""
    return [
        name for name, i in _suspects(forecasts, outcomes, experts) if _copies(forecasts[:, :, i], outcomes)
    ]


def _suspects(forecasts: Floats, outcomes: Floats, experts: Sequence[str]) -> list[tuple[str, int]]:
    """The experts that no round of a sample shows to differ from the outcome, with their positions."""
    step = 1 + len(outcomes) // _SAMPLE_ROWS
    alike = _agree(forecasts[::step], outcomes[::step, None, None]).all(axis=(0, 1))
    return [(experts[i], i) for i in np.flatnonzero(alike).tolist()]


def _agree(values: Floats, y: Floats) -> Mask:
    """Where values equal the outcomes, as far as Float32 can show, or either is missing."""
    with np.errstate(invalid="ignore"):
        return ~(abs(values - y) > np.where(y % 1 == 0, 0, 1e-7 * abs(y)))


def _copies(values: Floats, y: Floats) -> bool:
    matched = y[np.isfinite(values[:, 0] + y)]
    return bool(len(matched) >= 3 and np.ptp(matched) > 0 and _agree(values, y[:, None]).all())


def proven_copies(forecasts: Floats, outcomes: Floats, experts: Sequence[str], options: Options) -> list[str]:
    """The `copies` that luck does not explain, as it may in a few rounds of events or small counts."""
    if str(getattr(options.rule, "name", options.rule)).lower() == "halving":  # It is for a perfect expert.
        return []
    names, found = copies(forecasts, outcomes, experts), []
    for name in names:
        rounds = np.flatnonzero(np.isfinite(forecasts[:, 0, experts.index(name)] + outcomes))
        y, given = outcomes[rounds], forecasts[rounds, 0]
        # A guess hits an outcome as often as other cells have that value, or as the other experts hit it.
        cells = np.sort(np.append(given[np.isfinite(given)], y))
        common = (np.searchsorted(cells, y, "right") - np.searchsorted(cells, y) - 1) / len(cells)
        others = given[:, [expert not in names for expert in experts]]
        hits = (others == y[:, None]).sum(axis=1) / (np.isfinite(others).sum(axis=1) + 1)
        if len(experts) * np.maximum(common, hits).prod() < _LUCK:
            found.append(name)
    return found


def copied_columns(columns: Mapping[str, pl.Series], outcomes: pl.Series, options: Options) -> list[str]:
    """The `proven_copies` among columns. Only if a sample leaves any in doubt are all rows looked at."""
    frame, step = pl.DataFrame(dict(columns)), 1 + len(outcomes) // _SAMPLE_ROWS
    if not outcomes.count() or not frame.width:
        return []
    y, sample = outcomes.gather_every(step).to_numpy(), frame.gather_every(step).to_numpy()
    if not _suspects(sample[:, None], y, frame.columns):
        return []
    return proven_copies(frame.to_numpy()[:, None], outcomes.to_numpy(), frame.columns, options)


def refuse_experts(facts: Facts, options: Options) -> None:
    """Refuse such an expert where its column could not be judged: in a long table, or beside an outcome file."""
    if facts.classes or options.experts is not None or not facts.keys.height:
        return
    step = 1 + facts.keys.height // _FIRST_ROWS
    y, sample, found = _outcomes(facts, step), facts.forecasts[::step], {}
    if facts.kind == "point":
        given = zip(facts.experts, sample[:, 0].T, strict=True)
        found = scores({name: pl.Series(values, nan_to_null=True) for name, values in given}, y)
    if _suspects(sample, y.to_numpy(), facts.experts):
        copied = proven_copies(facts.forecasts, _outcomes(facts, 1).to_numpy(), facts.experts, options)
        found = dict.fromkeys(copied, "identical to the outcome") | found
    vouched = {*map(plain, facts.survey.trusted), plain(options.reference or "")}
    if leaking := [name for name in found if plain(name) not in vouched]:
        raise InputError(
            f"The expert {leaking[0]!r} is {found[leaking[0]]}, so it would leak the outcome. "
            f"Pass {passing('ignore', *names(options.ignore), *leaking)}. If it is a forecast, list it in --experts."
        )


def _outcomes(facts: Facts, step: int) -> pl.Series:
    """The outcome of every so many rounds, be it on the round's own row or reported apart."""
    rounds = facts.keys.gather_every(step).select(pl.col("series").cast(pl.String), "time", "y")
    if facts.reports is None:
        return rounds["y"]
    ours, theirs = clock.alike(rounds["time"], facts.reports["time"])
    told = facts.reports.select(pl.col("series").cast(pl.String), time=theirs, told="y")
    told = told.filter(pl.col("time").is_in(ours.implode())).unique(["series", "time"], keep="last")
    rounds = rounds.with_columns(time=ours).join(
        told, on=["series", "time"], how="left", maintain_order="left"
    )
    return rounds["y"].fill_null(rounds["told"])


def _in_hindsight(
    labels: Sequence[str], values: Floats, y: Floats, columns: Mapping[str, pl.Series], outcomes: pl.Series
) -> dict[str, str]:
    """The columns that are the outcome again, or whichever forecast was closest to it."""
    found: dict[str, str] = {}
    if len(np.unique(y)) <= _FEWEST_ROWS:
        return found
    errors = np.nan_to_num(abs(values - y), nan=np.inf, posinf=np.inf)
    for i, name in enumerate(labels):
        others = np.delete(errors, i, axis=0)
        if not len(others) or not np.isfinite(errors[i]).all():
            continue
        digit = _last_digit(values[i])
        close = (errors[i] <= 0.51 * digit + 1e-6 * abs(y)).all()
        # Rounded or cut short, in enough rows, and more closely than the others forecast.
        coarser = digit > _last_digit(y) and max(errors[i].max(), np.ptp(values[i] - y)) <= 1.01 * digit
        unrivalled = len(y) >= 4 * _FEWEST_ROWS and (others > 2 * digit).mean(axis=1).max() > 0.5
        if (coarser and unrivalled) or (close and _waits(columns[name], list(columns.values()), outcomes)):
            found[name] = "the outcome again"
        elif (
            (errors[i] == others.min(axis=0)).all()
            and (others > errors[i]).sum(axis=1).min() > 1
            and errors[i].any()
        ):
            found[name] = "the best forecast in hindsight"
    return found


def _spread(outcomes: pl.Series) -> pl.Series:
    """Some rows that have an outcome, from all over the table."""
    step = 1 + len(outcomes) // _FIRST_ROWS
    rows = outcomes.gather_every(step).is_finite().arg_true() * step
    return rows.gather_every(1 + len(rows) // _ROWS)


def _last_digit(values: Floats) -> float:
    """The power of ten to which values were rounded; 0 if they were not."""
    given = values[np.isfinite(values)]
    scaled = given * 10.0 ** np.arange(7)[:, None]
    whole = (abs(scaled - scaled.round()) < 1e-6).all(axis=1)
    return 10.0 ** -int(whole.argmax()) if whole.any() else 0.0


def _fits(column: Floats, rounding: float, expected: Floats, slack: Floats | float = 0.0) -> Mask:
    """Whether the column is as expected along the last axis: exactly, or to a rounding far below its spread."""
    gap, given = abs(column - expected), column[np.isfinite(column)]
    both, exact = np.isfinite(gap), 1e-6 * abs(column) + 1e-12 * abs(given).max(initial=0)
    if (both & (gap > exact + rounding + slack)).any(axis=-1).all():  # Most columns are nowhere near.
        return np.zeros(gap.shape[:-1], bool)
    rounded = np.where(both, rounding + slack, 0)
    spread = abs(given - np.median(given)).mean() if len(given) else 0
    rounded *= rounded.sum(axis=-1, keepdims=True) < spread * both.sum(axis=-1, keepdims=True) / 4
    return ~(both & (gap > exact + rounded)).any(axis=-1) & (2 * both.sum(axis=-1) > max(len(given), 4))


def _is_proof(column: Floats, y: Floats, table: Floats) -> bool:
    """Whether a fit is no accident. Among small counts, or multiples of the outcome, many formulas hold."""
    if len(column) < _FEWEST_ROWS or not np.ptp(column) or _is_linear(column, y):
        return False
    cells = table[np.isfinite(table)]
    digit = _last_digit(column)
    alike = abs(cells - column[:, None]) <= (1.5 * digit if digit < 1 else 0)
    tried = (5 + 2 * len(_RELATIVE)) * len(table) * (len(table) - 1)
    return bool(tried * alike.mean(axis=1).prod() < _CHANCE)


def _is_linear(column: Floats, y: Floats) -> bool:
    both = np.isfinite(column + y)
    with np.errstate(all="ignore"):
        return bool(both.sum() >= _FEWEST_ROWS and abs(np.corrcoef(column[both], y[both])[0, 1]) > 1 - 1e-9)


def is_named_as_error(name: str) -> bool:
    """
    >>> is_named_as_error("Stat Error %"), is_named_as_error("APE_gbm"), is_named_as_error("error_correction")
    (True, True, False)
    """
    words = [word.strip("()[]") for word in plain(name).split("_")]
    return bool(vocabulary.ERRORS.intersection(words)) and not vocabulary.MODELS_WITH_ERROR.intersection(
        words
    )


def _is_the_error(one: str, other: str, columns: Mapping[str, pl.Series], y: pl.Series) -> bool:
    """Which of two columns that each follow from the other and the outcome is no forecast."""
    if is_named_as_error(one) != is_named_as_error(other):
        return is_named_as_error(one)
    ours, theirs = (columns[name].filter(y.is_null()).count() > 0 for name in (one, other))
    if ours != theirs:  # Only a forecast is there before the outcome is.
        return theirs
    outcomes = y.drop_nulls().to_numpy()
    if (outcomes >= 0).all() or (
        outcomes <= 0
    ).all():  # Then a forecast has their sign, and about their size.
        ours, theirs = (abs(np.nanmean((columns[name] - y).to_numpy())) for name in (one, other))
        if max(ours, theirs) > 2 * min(ours, theirs):
            return ours > theirs
    raise InputError(
        f"Columns {one!r} and {other!r} together give the outcome, so one is a forecast and the other is "
        f"computed from it. Pass {passing('ignore', other)} if {one!r} is the forecast, or "
        f"{passing('ignore', one)} if {other!r} is."
    )


def running(columns: Mapping[str, pl.Series], keys: pl.DataFrame) -> dict[str, str]:
    """The columns that are computed from a series' outcomes over time, their own row's or later ones included."""
    head = keys.head(_FIRST_ROWS).with_row_index("row").drop_nulls("y")
    head = head.filter(pl.col("series") == pl.col("series").first()).sort("time", "row")
    head = head.filter(pl.col("time").is_first_distinct()).head(2 * _ROWS)
    y = head["y"].to_numpy()
    if not columns or not np.isfinite(y).all() or len(np.unique(np.diff(y, 2))) < _FEWEST_ROWS:
        return {}
    total = np.cumsum([0, *y])
    means = np.full((len(_WINDOWS), 2, len(y)), np.nan)
    for (i, size), centred in product(enumerate(_WINDOWS), (0, 1)):
        moving, start = (total[size:] - total[:-size]) / size, size // 2 if centred else size - 1
        means[i, centred, start : start + len(moving)] = moving
    sums = means[:, 0] * np.array(_WINDOWS)[:, None]
    later = sliding_window_view(np.append(y[1:], np.full(max(_WINDOWS), np.nan)), len(y))
    varied = (
        len(np.unique(y)) >= _FEWEST_ROWS and not _fits(y, 0, later).any()
    )  # A cycle's future is its past.

    def what(column: Floats) -> str | None:
        rounding, enough = 0.51 * _last_digit(column), np.isfinite(column).sum() >= 2 * _FEWEST_ROWS
        # Where outcomes hardly move, a good forecast is within rounding of their average too.
        if np.nansum(abs(column - y)) <= 4 * rounding * len(y) or not enough:
            rounding = 0
        if _fits(column, rounding, means).any() or (enough and _smooths(column, y)):
            return "a moving average that includes the outcome"
        if _fits(np.diff(column), 0, y[1:]) or (enough and _fits(column, 0, sums).any()):
            return "a running total of the outcome"
        if _fits(column[1:], 0, np.diff(y)) or (enough and _fits(column[:-1], 0, np.diff(y))):
            return "the change in the outcome"
        if enough and varied and _fits(column, 0, later).any():
            return "a later outcome"
        return None

    given = pl.DataFrame(dict(columns))[head["row"]].to_numpy().T
    with np.errstate(all="ignore"):
        return {name: found for name, column in zip(columns, given, strict=True) if (found := what(column))}


def _smooths(column: Floats, y: Floats) -> bool:
    """Whether each value moves a fixed share of the way from the last one to its own row's outcome.

    That is an exponential average. As a forecast, it would move toward the outcome of the row before.
    """
    rows = np.arange(len(y) // 4 + 1, len(y))
    rows = rows[np.isfinite(column[rows] + column[rows - 1])]
    moves = column[rows] - column[rows - 1]
    if len(moves) < 2 * _FEWEST_ROWS or np.mean(moves * (y[rows] - column[rows]) >= 0) < 0.8:
        return False  # It would seldom pass the outcome, or move away from it.

    def fit(toward: Floats) -> tuple[float, float]:
        gaps = toward - column[rows - 1]
        design = np.column_stack([gaps, gaps / rows])  # In pandas and Polars, the share is larger at first.
        shares = np.linalg.lstsq(design, moves)[0]
        return shares @ [1, 1 / rows[-1]], float(np.mean((moves - design @ shares) ** 2))

    share, unexplained = fit(y[rows])
    varied = len(np.unique(moves)) >= 2 * _FEWEST_ROWS
    return bool(
        varied and 0 < share < 0.95 and 500 * unexplained < min(float(np.var(moves)), fit(y[rows - 1])[1])
    )


def follows(column: pl.Series, experts: list[pl.Series], outcomes: pl.Series) -> bool:
    """Whether a column that is far from the experts is tied to the outcome as no forecast is."""
    rows = _spread(outcomes)
    values, y, *others = (one.gather(rows).to_numpy() for one in (column, outcomes, *experts[:8]))
    both = np.isfinite(values)
    values, y, others = values[both], y[both], [one[both] for one in others if np.isfinite(one[both]).all()]
    if _waits(column, experts, outcomes):
        return True
    if len(np.unique(y)) < _FEWEST_ROWS or not np.ptp(values):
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
    monotone = len(steps) > _FEWEST_ROWS + 2 and ((steps > 0).all() or (steps < 0).all())
    linear = bool(others) and len(y) > len(others) + _FEWEST_ROWS and unexplained < fit(*others)[1] / 1000
    return bool(linear or monotone or 3 * prices <= len(np.unique(y)))


def _waits(column: pl.Series, others: list[pl.Series], outcomes: pl.Series) -> bool:
    """Whether a column is empty just where the outcome is, while others forecast those rows."""
    pending = outcomes.is_null()
    return column.is_null().equals(pending) and any(other.filter(pending).count() for other in others[:8])
