"""Numbers that stand for no value: -999 among values near 110, or zeros for the outcomes still to come."""

from dataclasses import replace

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Mask
from hedgecast.messages import Message
from hedgecast.tables.facts import Facts
from hedgecast.tables.options import Options, names, passing
from hedgecast.tables.table import Table
from hedgecast.tables.values import clock, numerals

_NINES = [10.0**digits - short for digits in range(3, 10) for short in (1, 0.1, 0.01)]
CODES = np.array([*_NINES, *(-code for code in _NINES), -1, -99, -99.9, -99.99, -888, -8888, -32768])
CODES = np.unique([*CODES, *CODES.astype(np.float32)[CODES % 1 != 0]])
CODES = CODES[(CODES % 1 != 0) | (CODES % 10 != 0)]  # Float32 rounds the longest to a power of ten.
_LEAST_GAP = 20  # between a placeholder and any real value of its series
_BLOCK = 1 << 16  # cells, which stay in the processor's cache while they are searched
_TRUE = "If they are true values, pass --missing none."


def cleared(facts: Facts, options: Options) -> Facts:
    """The facts without their placeholders, and with a warning for each kind."""
    if facts.classes or "none" in map(str.lower, names(options.missing)):
        return facts
    return _without_future_zeros(_without_codes(facts, options))


def dashes(table: Table, column: str | None) -> tuple[Message, ...]:
    """A note if outcomes are dashes, which are read as missing, though an accounting format means 0 by them."""
    if table.frame.schema.get(column or "") != pl.String:
        return ()
    cells = table.column(str(column)).str.strip_chars().is_in(numerals.DASHES).sum()
    text = (
        f"Dashes in column {column!r} were read as missing outcomes: {{cells}}. If they stand for 0, write 0."
    )
    return (Message("dashes", text, cells=int(cells)),) if cells else ()


def _without_codes(facts: Facts, options: Options) -> Facts:
    """A code such as -999 is a placeholder in a series that has no other value anywhere near it."""
    keys, reports = facts.keys, facts.reports
    # Each has a row per round, except the last, which has one per report.
    arrays = [facts.forecasts, keys["y"].to_numpy()]
    arrays += [facts.bands.forecasts if facts.bands else np.empty((keys.height, 0))]
    arrays += [np.empty(0) if reports is None else reports["y"].to_numpy()]
    codes = sorted({code for values in arrays for code in _codes_in(values)})
    if not codes:
        return facts
    labels = [part["series"].cast(pl.String) for part in (keys, reports) if part is not None]
    number = pl.concat(labels).rank("dense").to_numpy() - 1
    series = [number[: keys.height]] * 3 + [number[keys.height :]]
    rows = [values.reshape(len(values), values[:1].size) for values in arrays]
    warnings = []

    def has_another(code: float, low: float, high: float) -> Mask:
        """Which series have a value in this range, other than the code."""
        found = np.zeros(number.max() + 1, bool)
        for values, which in zip(rows, series, strict=True):
            found[which[((values > low) & (values < high) & (values != code)).any(axis=1)]] = True
        return found

    for code in codes:
        low, high = sorted((code / 3, code * 3))
        real = has_another(code, min(low, code - _LEAST_GAP), max(high, code + _LEAST_GAP))
        if code > -999:  # Alone, as in a day's only outcome, such a number may be real.
            real |= ~has_another(code, -np.inf, np.inf)
        found = [(values == code) & ~real[which, None] for values, which in zip(rows, series, strict=True)]
        if cells := sum(int(mask.sum()) for mask in found):
            rows = [np.where(mask, np.nan, values) for mask, values in zip(found, rows, strict=True)]
            rounds = np.flatnonzero(np.any([mask.any(axis=1) for mask in found[:3]], axis=0))
            place = facts.place(rounds[0]) if len(rounds) else "an outcome"
            spelled = f"{code:.7g}" if code % 1 else f"{code:.0f}"
            text = (
                f"Cells of {spelled} are far from all other values of their series, and were left out as "
                f"placeholders: {{cells}} (first: {{place}}). "
                f"Pass {passing('missing', *names(options.missing), spelled)} to confirm that. {_TRUE}"
            )
            warnings.append(Message("placeholders", text, cells=cells, place=place))
    if not warnings:
        return facts
    forecasts, y, quantiles, told = (new.reshape(old.shape) for new, old in zip(rows, arrays, strict=True))
    return replace(
        facts,
        forecasts=forecasts,
        keys=keys.with_columns(y=pl.Series(y, nan_to_null=True)),
        bands=facts.bands and replace(facts.bands, forecasts=quantiles),
        reports=None if reports is None else reports.filter(~np.isnan(told)),
        warnings=(*facts.warnings, *warnings),
    )


def _codes_in(values: Floats) -> set[float]:
    found: set[float] = set()
    cells = values.ravel()
    for start in range(0, len(cells), _BLOCK):
        block = cells[start : start + _BLOCK]
        within = CODES[(np.fmin.reduce(block) <= CODES) & (np.fmax.reduce(block) >= CODES)]
        found.update(code for code in within.tolist() if code not in found and (block == code).any())
    return found


def _without_future_zeros(facts: Facts) -> Facts:
    """Zeros after the last other outcome of any series, where neither the past nor the forecasts lead to them.

    So the zeros of intermittent demand stay, and those of a shop that closed while others sold on.
    """
    keys, reports = facts.keys, facts.reports
    parts = [part.select("time", "y") for part in (keys, reports) if part is not None]
    if not any((part["y"] == 0).any() for part in parts):
        return facts
    times = clock.alike(*(part["time"] for part in parts))
    told = pl.concat(part.with_columns(time) for part, time in zip(parts, times, strict=True)).drop_nulls()
    ends = told.filter(pl.col("y") != 0)["time"].top_k(1)
    if facts.survey.last_outcome is not None:
        ends = pl.concat([ends, facts.survey.last_outcome.cast(ends.dtype)])
    last = ends.drop_nulls().top_k(1)
    if last.is_empty() or not (future := told["time"] > last).any():
        return facts
    late = (times[0] > last).to_numpy()
    within = times[0] <= told["time"].top_k(1)
    if not (_unlike_the_past(told.filter(~future), told.filter(future)) and _stay_up(facts, late, within)):
        return facts
    text = (
        "Every outcome after {last} is 0, unlike those before and the forecasts. They were taken for outcomes "
        f"still to come, and left out: {{cells}}. Leave such cells empty, or pass --missing 0 if no 0 is real. {_TRUE}"
    )
    after = str(last[0]) if facts.roles.time else f"round {last[0] + 1}"
    return replace(
        facts,
        keys=keys.with_columns(y=keys["y"].set(pl.Series(late), None)),
        reports=None if reports is None else reports.filter(times[1] <= last),
        warnings=(*facts.warnings, Message("future-zeros", text, last=after, cells=int(future.sum()))),
    )


def _unlike_the_past(past: pl.DataFrame, zeros: pl.DataFrame) -> bool:
    y = past["y"].filter(past["y"].is_finite()).to_numpy()
    sizes = np.unique(np.abs(y[y != 0][:10_000]))
    if len(sizes) < 2 or (len(sizes) == 2 and sizes[0] < 10):  # Events and small counts are often 0.
        return False
    if (y != 0).all():  # Among small counts, a few zeros may come by chance.
        apart = np.abs(y).min() > y.std()
        return zeros.height >= 4 or (apart and (zeros.height >= 2 or len(y) >= 6))
    closed = past.group_by("time").agg((pl.col("y") == 0).all()).sort("time")["y"].rle().struct.unnest()
    longest = closed.filter("value")["len"].to_numpy().max(initial=0)
    return bool(zeros["time"].n_unique() > 2 * longest and (y == 0).mean() ** zeros.height < 1e-6)


def _stay_up(facts: Facts, late: Mask, within: pl.Series) -> bool:
    """Whether the forecasts for the rounds with zeros are at least half as large as the earlier ones."""
    sizes = [np.abs(facts.forecasts[rounds]) for rounds in (late & within.to_numpy(), ~late)]
    after, before = (size[np.isfinite(size)] for size in sizes)
    return len(after) > 0 and (len(before) == 0 or bool(after.mean() >= before.mean() / 2))
