"""Rows that have the same keys, and what the columns that tell them apart must be for."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Ints
from hedgecast.errors import InputError
from hedgecast.messages import Message, listed
from hedgecast.tables import cells, vocabulary
from hedgecast.tables.options import passing
from hedgecast.tables.roles import Roles
from hedgecast.tables.table import Table, is_opaque
from hedgecast.tables.values import clock, dates, time_parts
from hedgecast.tables.values.codes import Numbers, codes, count, firsts, ranks
from hedgecast.tables.vocabulary import plain

_MOST_COLUMNS = 4  # that together tell rows apart


class RepeatedKeysError(InputError):
    """Two rows have the same keys."""

    column: str | None = None  # one that tells them apart


def check(
    table: Table,
    roles: Roles,
    keys: pl.DataFrame,
    at: Ints,
    cell: Numbers,
    given: Floats,
    experts: Sequence[str] = (),
) -> tuple[Message, ...]:
    """Refuse rows that give one cell two forecasts, or that a column without a role tells apart.

    The rows `at` give the forecasts `given`, a row of them for each. Rows may agree, as they do beside two
    versions of an outcome, or each hold other experts. `experts` names the columns of a wide table.
    """
    if not given.size:
        return ()
    number = ranks(cell)
    rows, columns = np.nonzero(~np.isnan(given))
    spot = codes(number[rows], columns)
    before = firsts(spot)[spot]
    differ = given[rows, columns] != given[rows[before], columns[before]]
    again = np.flatnonzero(differ if differ.any() else before != np.arange(len(before)))
    key = codes(number, ranks(np.isnan(given).argmin(axis=1))) if _take_turns(given) else number
    key = codes(key, keys["known_at"].gather(at)) if "known_at" in keys else key
    if not differ.any() and (count(key) == len(key) or not len(again)):
        return ()
    spare = [*filter(None, [roles.by, roles.pool]), *roles.rest]
    if differ.any():  # Then an expert whose values recur may be an id or a level.
        recurring = (n for n in experts if n in table.frame and 2 * table.column(n).n_unique() <= len(at))
        whole = (n for n in experts if n in table.frame and (cells.numbers(table, n) % 1 == 0).all())
        spare += [*roles.ignored, *whole, *recurring]
    found = _telling_apart(table, key, spare, at, (roles.by, roles.pool)) if count(key) < len(key) else {}
    first, second = at[rows[before[again[0]]]], at[rows[again[0]]]
    if not (found or differ.any()):
        text = "Rows that repeat an earlier one count only once; the first is {place}."
        return (Message("repeated-rows", text, place=table.place(second)),)

    cure = _Advice(table, roles, keys[at], at, [name for name in experts if name not in found]).cure(
        key, found
    )
    what = ""
    if differ.any():
        what = ", but different values" if roles.expert else ", but different forecasts"
        cure += clock.clock_change(keys["time"][int(first)])
    same = listed([*roles.keys, *filter(None, [roles.expert, roles.quantile, roles.class_])])
    error = RepeatedKeysError(
        f"Two rows have the same {same}{what} ({table.place(first)} and {table.place(second)}). {cure}"
    )
    error.column = next(iter(found)) if len(found) == 1 else None
    raise error


def _take_turns(given: Floats) -> bool:
    """Whether the rows come from files of different models, as their first experts are never on one row."""
    leading = np.unique(np.isnan(given).argmin(axis=1))
    return len(leading) > 1 and bool(((~np.isnan(given[:, leading])).sum(axis=1) == 1).all())


def _telling_apart(
    table: Table, key: Numbers, columns: Sequence[str], among: Ints, named: Sequence[str | None]
) -> dict[str, Numbers]:
    """The fewest columns that give each of the rows `among` a `key` of its own, with their codes.

    One that never repeats a value is a row's id, and would make a series of each row.
    """
    usable = {}
    for name in dict.fromkeys(columns):
        values = table.column(name).gather(among)
        if not is_opaque(values):
            number = codes(values)
            if count(number) < len(number) or count(key) == 1:
                usable[name] = number

    def merit(name: str) -> tuple[int, bool, bool, int]:
        told = count(codes(key, usable[name]))
        return told, name in named, dates.holds_dates(table.column(name)), -count(usable[name])

    found: dict[str, Numbers] = {}
    start, labels = key, [name for name in usable if not table.column(name).dtype.is_float()]
    while count(key) < len(key) and len(found) < _MOST_COLUMNS:
        # Measurements tell rows apart by chance, so they come last.
        helping = [name for name in usable if merit(name)[0] > count(key)]
        if not helping:
            return {}
        best = max([name for name in helping if name in labels] or helping, key=merit)
        found[best] = usable[best]
        key = codes(key, usable[best])
    for name in list(found):
        if count(codes(start, *(number for other, number in found.items() if other != name))) == len(key):
            del found[name]
    return {name: found[name] for name in table.frame.columns if name in found and count(key) == len(key)}


@dataclass(frozen=True)
class _Advice:
    """The rows that hold forecasts, from which to tell what a column is for."""

    table: Table
    roles: Roles
    keys: pl.DataFrame
    rows: Ints
    experts: list[str]  # the columns of a wide table that hold forecasts

    def cure(self, key: Numbers, found: dict[str, Numbers]) -> str:
        roles = self.roles
        if not found and roles.time is None:
            return "The rounds of a long table need a time column: name it with --time."
        if not found:
            return (
                "No other column tells them apart. Remove one of the two rows, or add a column that does: the "
                "series, or the origin at which each was forecast."
            )
        uses: dict[str, list[str]] = {}
        for name in found:
            others = codes(key, *(number for other, number in found.items() if other != name))
            uses.setdefault(self._use(name, others, uses), []).append(name)
        told = ("Column {} tells" if len(found) == 1 else "Columns {} tell").format(listed(list(found)))
        for use, names in uses.items():
            if use in _NO_OPTION:
                return f"{told} them apart. {_NO_OPTION[use].format(listed(names))}"
        if variants := uses.pop("variant", []):
            series = self._options(uses | {"series": [*uses.get("series", []), *variants]})
            return (
                f"{told} them apart, but the rows that differ in {listed(variants)} have the same outcome. "
                f"Keep one of its values, or pass {series} to combine each on its own."
            )
        if unclear := uses.pop("series or expert", []):
            series = self._options(uses | {"series": [*uses.get("series", []), *unclear]})
            experts = self._options(uses | {"expert_column": unclear})
            name = unclear[0]
            return (
                f"{told} them apart: pass {series} if each {name!r} is a series, or {experts} if an expert."
            )
        return f"{told} them apart: pass {self._options(uses)}."

    def _options(self, uses: dict[str, list[str]]) -> str:
        given = {"series": self.roles.series, "time": self.table.columns_of(self.roles.time or "")}
        options = [passing(use, *filter(None, given.get(use, ())), *names) for use, names in uses.items()]
        if "expert_column" in uses:
            options.append(passing("value_column", self.experts[0]))
        return " ".join(options)

    def _use(self, name: str, key: Numbers, uses: dict[str, list[str]]) -> str:
        """The option that should name a column which tells apart the rows that share a `key`."""
        roles, values = self.roles, self.table.column(name).gather(self.rows)
        numeric = cells.looks_numeric(self.table, name)
        lone = not roles.expert and len(self.experts) == 1
        if roles.time is None:
            return "time" if numeric and "time" not in uses else "series"
        with suppress(InputError):
            if dates.holds_dates(values):
                time, other = clock.alike(self.keys["time"], cells.times(self.table, name).gather(self.rows))
                if (other <= time).all() and not roles.origin:
                    return "origin"
                if (other >= time).all() and not roles.known_at and self._one_outcome(key) is False:
                    return "known_at"
                return "target" if self._one_outcome(key) is False else "window"
            part = time_parts.unit(name) or plain(name) in vocabulary.PERIODS_OF_A_DAY
            if part or time_parts.holds_clock_times(values):
                cells.times(self.table, ",".join([roles.time, *uses.get("time", []), name]))
                return "time"
        one_outcome = self._one_outcome(key)
        if one_outcome is False:
            return "series"
        if numeric and (lone or roles.expert) and not roles.quantile:
            levels = cells.numbers(self.table, name).gather(self.rows)
            if levels.is_between(0, 1, closed="none").all():
                return "quantile_column"
        if plain(name) in vocabulary.DRAWS:
            return "draw"
        if name == roles.horizon or (numeric and one_outcome and not lone):
            return "window"
        if lone and not {"expert_column", "series or expert"} & uses.keys():
            return "expert_column" if one_outcome or plain(name) in vocabulary.SOURCES else "series or expert"
        return "variant" if one_outcome else "series"

    def _one_outcome(self, key: Numbers) -> bool | None:
        """Whether rows that share a key share their outcome; None if the outcomes do not show it."""
        known = pl.DataFrame({"key": key, "y": self.keys["y"]}).drop_nulls()
        groups = (
            known.group_by("key").agg(pl.len(), distinct=pl.col("y").n_unique()).filter(pl.col("len") > 1)
        )
        if (groups["distinct"] > 1).any():
            return False
        return True if groups.height > 1 and known["y"].n_unique() > 1 else None


# What a column may be that no option can name.
_NO_OPTION = {
    "window": "The rows that differ in {} forecast one outcome from different moments. Add a column origin that "
    "says when each was issued.",
    "draw": "The rows that differ in {} are draws from a distribution, which cannot be combined. Reduce them to "
    "their mean or their quantiles first.",
    "target": "The rows that differ in {} have different outcomes, so that column may be the time that is "
    "forecast. If so, name it with --time, and the other dates with --origin.",
}
