"""Numeric columns that are plainly no forecast, and experts that would leak the outcome."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Ints
from hedgecast.errors import InputError
from hedgecast.tables import vocabulary
from hedgecast.tables.experts import copies, leaks, over_time
from hedgecast.tables.facts import Facts
from hedgecast.tables.options import Options, names, passing
from hedgecast.tables.values.codes import count, per_code
from hedgecast.tables.vocabulary import plain

SAMPLE_ROWS = 2000
_FEWEST_ROWS = 6  # fewer numbers than this fall into a pattern by chance
_MOST_JUDGED = 200  # columns
_END = re.compile(rf"(.+?)_(?:{vocabulary.ENDS})")
_NEVER = {re.compile(pattern): what for pattern, what in vocabulary.NEVER_EXPERTS.items()}


@dataclass(frozen=True)
class Judgement:
    """Columns by name, each with what it looks like."""

    certain: dict[str, str]  # no experts
    leaking: list[str]  # far from the experts and tied to the outcome: no experts, but the user should check
    doubtful: dict[str, str]  # experts, but the user should check


@np.errstate(all="ignore")  # An infinite value is refused later, with its place.
def judged(columns: Mapping[str, pl.Series], keys: pl.DataFrame) -> Judgement:
    """Which numeric columns are no forecasts, given the `series`, `time` and outcome `y` of their rows.

    A name such as `year` or `revenue` counts against a column unless its values run with the experts'.
    A pattern, such as counting the rows, is proof only in a column that is also far from them, since a
    forecast may rise by 1 each round too.
    """
    times, step = keys["time"], 1 + keys.height // SAMPLE_ROWS
    certain = {name: what for name in columns if (what := never_an_expert(name))}
    columns = {name: values for name, values in columns.items() if name not in certain}
    frame, rows = pl.DataFrame(columns), over_time.telling_rows(keys)
    certain |= over_time.found(_arrays(frame, rows), keys["y"].gather(rows).to_numpy())
    certain |= leaks.scores(columns, keys["y"])
    sample = _arrays(frame, slice(None, None, step))
    sample = {name: values for name, values in sample.items() if name not in certain}
    whole = {name: columns[name].to_numpy() for name, values in sample.items() if _is_whole(values)}
    years = times.head(SAMPLE_ROWS).dt.year().to_numpy() if times.dtype.is_temporal() else None
    patterned = {name: what for name, values in whole.items() if (what := _by_pattern(values, years))}
    counting = {name: what for name, values in whole.items() if (what := _by_name(name, values))}
    named = {name: what for name in sample if (what := _by_word(name))} | counting
    if named.keys() == sample.keys():  # Then a word such as price says what is forecast.
        named = {name: named[name] for name in named if name in counting or leaks.is_named_as_error(name)}
    enough = len(times) >= _FEWEST_ROWS
    doubtful = {name: what for name, what in patterned.items() if enough and name not in named}
    # The `others` are under no suspicion, and show where forecasts lie. The `tested` are compared with them.
    others = [name for name in sample if name not in named and name not in doubtful]
    tested = [name for name in sample if name not in named]
    if len(tested) > _MOST_JUDGED:  # Judge those that reach the highest and the lowest, against a few others.
        tested.sort(key=lambda name: np.fmax.reduce(np.abs(sample[name]), initial=0))
        others = [name for name in tested[:: len(tested) // 50] if name not in doubtful]
        tested = list(dict.fromkeys([*doubtful, *tested[:10], *tested[-10:]]))

    y = keys["y"].gather_every(step).to_numpy()
    misses = {name: _size(sample[name] - y) for name in others}
    limit = max(_size(y) / 2, 10 * min(filter(None, misses.values()), default=0))
    if sum(miss <= limit for miss in misses.values()) >= 2:  # Features may outnumber the experts.
        others = [name for name in others if misses[name] <= limit]
    stacked = np.array([sample[name] for name in others] or [y])
    centre = np.nanmedian(np.where(np.isfinite(stacked).any(axis=0), stacked, np.inf), axis=0)
    size, spread = _size(centre), float(np.median([_size(values - centre) for values in stacked]))
    for name, what in named.items():
        values = sample[name]
        gap = _size(values - centre)
        if np.isfinite(y + values).any():
            gap = min(gap, _size(values - y))
        near = gap <= max(size / 2, 3 * spread, 3 * _size(centre - y))
        if name in counting:  # Ids and years repeat or count up, and forecasts do not.
            near &= name not in patterned and _varies(values) and gap <= size / 2
        if not near or (leaks.is_named_as_error(name) and gap > size / 2):
            certain[name] = what
    leaking = []
    for name in tested if len(others) >= 2 and enough else ():
        gap = _size(sample[name] - centre)
        if name in doubtful and gap > max(size / 2, 3 * spread):
            certain[name] = doubtful.pop(name)
        elif name not in doubtful and gap > max(size / 2, 10 * spread):
            wrong = _size(sample[name] - y) > _size(centre - y)
            experts = [columns[one] for one in others if one != name]
            if wrong and leaks.follows(columns[name], experts, keys["y"]):
                leaking.append(name)
            else:
                doubtful[name] = "an id or a feature, far from the other experts"
    return Judgement(certain, leaking, doubtful)


def _arrays(frame: pl.DataFrame, rows: pl.Series | slice) -> dict[str, Floats]:
    return dict(zip(frame.columns, frame[rows].to_numpy().T, strict=True)) if frame.width else {}


def refuse_leaks(facts: Facts, options: Options) -> None:
    """Refuse an expert that leaks, where no column could be `judged`: in a long table, or beside an outcome file."""
    if facts.classes or options.experts is not None or not facts.keys.height:
        return
    keys, found = facts.keys.with_columns(y=_outcomes(facts)), {}
    y = keys["y"].to_numpy()
    if facts.kind == "point":
        points, rows = facts.forecasts[:, 0], over_time.telling_rows(keys).to_numpy()
        found = over_time.found(dict(zip(facts.experts, points[rows].T, strict=True)), y[rows])
        step = 1 + keys.height // leaks.FIRST_ROWS
        sample = zip(facts.experts, points[::step].T, strict=True)
        columns = {name: pl.Series(values, nan_to_null=True) for name, values in sample}
        found |= leaks.scores(columns, keys["y"].gather_every(step))
    copied = copies.proven(facts.forecasts, y, facts.experts, options)
    found |= {name: "identical to the outcome" for name in copied if name not in found}
    vouched = {*map(plain, facts.survey.trusted), plain(options.reference or "")}
    if leaking := [name for name in found if plain(name) not in vouched]:
        raise InputError(
            f"The expert {leaking[0]!r} is {found[leaking[0]]}, so it would leak the outcome. "
            f"Pass {passing('ignore', *names(options.ignore), *leaking)}. If it is a forecast, list it in --experts."
        )


def _outcomes(facts: Facts) -> pl.Series:
    """Each round's outcome, be it on the round's own row or the last that was reported apart."""
    if facts.reports is None:
        return facts.keys["y"]
    told = facts.slotted_reports().drop_nulls("slot")
    by_slot = per_code(told["slot"].to_numpy(), told["y"].to_numpy(), count(facts.slots))[0]
    return facts.keys["y"].fill_null(pl.Series(by_slot[facts.slots], nan_to_null=True))


def never_an_expert(name: str) -> str | None:
    """What a column is, if its name alone proves that it is no forecast."""
    return next((what for pattern, what in _NEVER.items() if pattern.fullmatch(plain(name))), None)


def is_named_otherwise(name: str) -> bool:
    """Whether a column is named like a weight, an error, an id or a part of a date."""
    counting = any(re.fullmatch(pattern, plain(name)) for pattern, *_ in vocabulary.WHOLE_NUMBERS)
    return counting or bool(never_an_expert(name)) or leaks.is_named_as_error(name)


def interval_ends(columns: Sequence[str]) -> list[str]:
    """The columns that are named like two or more ends of one model's intervals.

    >>> interval_ends(["gbm", "gbm_lower", "gbm_upper", "arma_q1", "arma_q2", "b_hi"])
    ['gbm_lower', 'gbm_upper']
    """
    models = {name: end[1] for name in columns if (end := _END.fullmatch(plain(name)))}
    if len(columns) > 2:
        models |= {name: "" for name in columns if re.fullmatch(r"(lower|upper)(_bound|_ci)?", plain(name))}
    ends = Counter(models.values())
    return [name for name, model in models.items() if ends[model] > 1]


def _by_word(name: str) -> str | None:
    if leaks.is_named_as_error(name):
        return "a forecast's error"
    return "a feature or a score" if vocabulary.FEATURES.intersection(plain(name).split("_")) else None


def _varies(values: Floats) -> bool:
    """Whether most values differ from the one before, by more than a count would, and many are distinct."""
    values = values[np.isfinite(values)]
    distinct = len(np.unique(values)) >= max(3, min(len(values) // 2, 12))
    return distinct and 2 * np.isin(np.diff(values), (0, 1)).sum() < len(values) - 1


def _size(values: Floats) -> float:
    values = values[np.isfinite(values)]
    return float(np.median(np.abs(values))) if len(values) else 0.0


def _is_whole(values: Floats) -> bool:
    values = values[np.isfinite(values)]
    return len(values) > 0 and bool((values == values.round()).all())


def _by_name(name: str, values: Floats) -> str | None:
    for pattern, what, (low, high) in vocabulary.WHOLE_NUMBERS:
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
    restarts &= head.max() > 4 or (head == head.max()).sum() > 2  # Small counts do so by chance.
    return "a horizon or another counter" if restarts and 2 * (steps == 1).sum() >= len(steps) - 1 else None
