"""Reading what a `Combiner` is given: ids, and forecasts as sequences, dicts or the rows of frames."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.engine.checks import check_forecasts, check_values, numbers, refuse_infinite
from hedgecast.errors import InputError
from hedgecast.rules.target import Target


def labelled(x: Any) -> Any:
    """A pandas row, or a frame of any kind, as dicts: their experts go by name, not by position."""
    if hasattr(x, "columns"):
        columns = getattr(x, "column_names", x.columns)
        return [dict(zip(columns, row, strict=True)) for row in numbers(x, "forecasts")]
    return x.to_dict() if hasattr(x, "to_dict") else x


def is_several(x: Any, target: Target) -> bool:
    """Whether these are the forecasts of several rounds."""
    if are_dicts(x):
        return True
    return not isinstance(x, Mapping) and numbers(x, "forecasts").ndim == (2 if target.kind == "point" else 3)


def names(rounds: Any, known: list[Hashable]) -> list[Hashable]:
    """The experts that are `known`, then any that are new in these rounds."""
    if are_dicts(rounds):
        return list(dict.fromkeys([*known, *(name for round in rounds for name in round)]))
    table = numbers(rounds, "forecasts")
    if table.size and table.ndim < 2:
        raise InputError(
            f"Got {table} as forecasts. For each round, give a sequence or a dict of the experts' forecasts."
        )
    return known or list(range((*table.shape, 0)[1]))


def by_name(rounds: Any, experts: list[Hashable]) -> Any:
    """Rounds as dicts, if they are sequences with one value for each of these experts."""
    if rounds is None or are_dicts(rounds) or numbers(rounds, "forecasts").shape[1:2] != (len(experts),):
        return rounds
    return [dict(zip(experts, round, strict=True)) for round in rounds]


def read(
    rounds: Any, confidence: Any, count: int, experts: list[Hashable], target: Target
) -> tuple[Floats, Floats | None]:
    """The forecasts (count, parts, experts) and the confidences of `count` rounds, checked."""
    point = target.kind == "point"
    wanted = (count, len(experts)) if point else (count, len(experts), target.width)
    table = _table(rounds, experts, np.full(wanted[2:], np.nan), "forecasts")
    c = None if confidence is None else _table(confidence, experts, 1.0, "confidences")
    if not (count or table.size):
        return np.empty((0, target.width, len(experts))), None
    if table.shape != wanted:
        raise InputError(
            f"Got forecasts of shape {table.shape}, where {count} rounds of {len(experts)} experts call for {wanted}. "
            "Give one outcome for each round, and each expert a forecast (NaN if asleep). "
            "Use a dict to let experts join."
        )
    if c is not None and c.shape != wanted[:2]:
        raise InputError(
            f"Got confidences of shape {c.shape}. Give one for each round and expert: {wanted[:2]}."
        )
    by_part = table[:, None] if point else table.transpose(0, 2, 1)
    refuse_infinite(by_part)
    check_values(by_part, np.empty(0), c, target)
    return by_part, c


def horizons(given: Any, count: int) -> Floats:
    """One horizon for all of `count` rounds, or one for each."""
    values = numbers(given, "horizons")
    if (
        values.shape not in ((), (count,))
        or not ((values >= 1) & (values < 2**31) & (values == values.round())).all()
    ):
        raise InputError(
            f"The horizon {given!r} does not fit. Give a whole number from 1, or one for each round."
        )
    return values


def issued(forecast: Any, count: int, target: Target) -> Floats:
    """The forecasts (count, parts) that the caller says were issued."""
    given = numbers(forecast, "issued forecasts")
    if given.size != count * target.width or np.isinf(given).any():
        raise InputError(f"The issued forecasts {given} do not fit. Pass what predict gave for each round.")
    check_forecasts(given.reshape(count, -1, 1), target)
    return given.reshape(count, -1)


def one_id(id: Any) -> Hashable:
    if not isinstance(id, Hashable):
        raise InputError(
            f"The id {id!r} cannot be looked up. Give text, a number, a date or a tuple of them."
        )
    return id


def ids(given: Any, count: int) -> list[Hashable]:
    listed = [] if isinstance(given, str) or not hasattr(given, "__iter__") else list(map(one_id, given))
    if not len(listed) == len(set(listed)) == count:
        raise InputError(
            f"Got {count} rounds and the ids {given!r}. Give a sequence with a different id for each."
        )
    return listed


def are_dicts(rounds: Any) -> bool:
    return (
        isinstance(rounds, Sequence) and len(rounds) > 0 and all(isinstance(one, Mapping) for one in rounds)
    )


def _table(rounds: Any, experts: list[Hashable], absent: Any, what: str) -> Floats:
    if are_dicts(rounds):
        rounds = [[round.get(name, absent) for name in experts] for round in rounds]
    return numbers(rounds, what)
