"""Write records to the journal in blocks, and find them again by series and time.

A run's records are cut into blocks in the order of their times, so a daily run reads only the last few. Times are
compared as doubles here. Rounding keeps their order, so it can only make a search find more.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Ints, Mask
from hedgecast.ledger import file
from hedgecast.ledger.journal import Bounds, Entry, Journal
from hedgecast.ledger.records import Block, Fields, Form, Records, packed
from hedgecast.ledger.roster import Roster

BYTES = 2**18  # in a block, unless one record is larger


@dataclass(frozen=True, eq=False)
class Spans:
    """A range of times for each series, with both ends. It is NaN for a series that has none."""

    low: Floats
    high: Floats

    @classmethod
    def of(cls, rows: pl.DataFrame, count: int) -> "Spans":
        """The spans of some rows' times, for `count` series."""
        return cls(np.empty(0), np.empty(0)).padded(count).grown(rows)

    def padded(self, count: int) -> "Spans":
        """The spans for `count` series, of which the new ones have none."""
        none = np.full(count - len(self.low), np.nan)
        return Spans(np.append(self.low, none), np.append(self.high, none))

    def grown(self, rows: pl.DataFrame) -> "Spans":
        """The spans that also hold these rows."""
        low, high = self.low.copy(), self.high.copy()
        series, times = rows["series"].to_numpy(), rows["time"].cast(pl.Float64).to_numpy()
        np.fmin.at(low, series, times)
        np.fmax.at(high, series, times)
        return Spans(low, high)

    def until(self, time: float) -> "Spans":
        """The parts of the spans that are not after this time."""
        high = np.where(self.low <= time, np.minimum(self.high, time), np.nan)
        return Spans(np.minimum(self.low, high), high)

    def hold(self, series: Ints, times: Floats) -> Mask:
        return np.asarray((self.low[series] <= times) & (times <= self.high[series]))

    def touch(self, block: Bounds) -> bool:
        series = slice(block.low, block.high + 1)
        return bool(((self.low[series] <= block.last) & (block.first <= self.high[series])).any())


@dataclass(frozen=True, eq=False)
class Blocks:
    """The blocks of one kind."""

    journal: Journal
    kind: str  # "rounds" or "outcomes"
    rosters: Sequence[Roster]

    def write(self, form: Form, fields: Fields) -> None:
        dtype, order = form.dtype(self.rosters), pl.Series(fields["time"]).arg_sort().to_numpy()
        size, text = max(1, BYTES // dtype.itemsize), form.dumps()
        for start in range(0, len(order), size):
            records = packed(fields, dtype, np.sort(order[start : start + size]))
            series, times = records["series"], records["time"] + 0.0  # SQLite would not keep a -0.0.
            bounds = Bounds(int(series.min()), int(series.max()), float(times.min()), float(times.max()))
            self.journal.add(self.kind, records.tobytes(), text, bounds)

    def all(self) -> list[Block]:
        return self._read(self.journal.entries(self.kind))

    def within(self, *wanted: Spans) -> list[Block]:
        """The records that lie in any of these spans, in the order in which they were written."""
        first = min(np.fmin.reduce(spans.low, initial=np.inf) for spans in wanted)
        last = max(np.fmax.reduce(spans.high, initial=-np.inf) for spans in wanted)
        candidates = self.journal.blocks(self.kind, first, last)
        ids = sorted(id for id, bounds in candidates if any(spans.touch(bounds) for spans in wanted))

        def chosen(records: Records) -> Records:
            return records[
                np.any([spans.hold(records["series"], records["time"]) for spans in wanted], axis=0)
            ]

        return self._read(map(self.journal.entry, ids), chosen)

    def reach(self, start: Floats, among: Spans, steps: int, step: float) -> Floats:
        """For each series, the time that is so many distinct times beyond `start`, or as many as there are.

        Only times `among` these spans count. `step` is a guess at their distance, and is negative to look back.
        """
        sign, found = np.sign(step), start.copy()
        nearest, furthest = np.clip(start, among.low, among.high), among.high if step > 0 else among.low
        open, width = sign * furthest > sign * start, steps * step
        while open.any():
            edge = np.where(open, np.clip(nearest + width, among.low, among.high), np.nan)
            blocks = self.within(Spans(np.minimum(nearest, edge), np.maximum(nearest, edge)))
            series, times = (
                np.concatenate([np.empty(0, int), *(records[name] for _, records in blocks)])
                for name in ("series", "time")
            )
            # Each series' distinct times beyond the start, the nearest first.
            order = np.lexsort((sign * times, series))
            order = order[sign * times[order] > sign * start[series[order]]]
            series, times = series[order], times[order]
            distinct = (np.diff(series, prepend=-1) != 0) | (np.diff(times, prepend=np.nan) != 0)
            counts = np.bincount(series[distinct], minlength=len(start))
            positions = counts.cumsum() - counts + np.minimum(counts, steps) - 1
            found[counts > 0] = times[distinct][positions[counts > 0]]
            open &= (counts < steps) & (sign * (nearest + width) < sign * furthest)
            width *= 4
        return found

    def spans_of(self, ids: Ints, count: int) -> Spans:
        """The spans that hold these rounds. The search goes back in time until it has found them all."""
        slots, missing = [pl.DataFrame(schema={"series": pl.Int32, "time": pl.Float64})], ids
        last = np.inf  # the earliest time found
        for id, bounds in self.journal.blocks(self.kind, -np.inf, np.inf):
            if not missing.size and bounds.last < last:  # Another version may be in another series.
                break
            ((_, records),) = self._read([self.journal.entry(id)])
            records = records[np.isin(records["id"], ids)]
            missing = missing[~np.isin(missing, records["id"])]
            last = records["time"].astype(float).min(initial=last)
            slots.append(pl.DataFrame({"series": records["series"].copy(), "time": records["time"] + 0.0}))
        return Spans.of(pl.concat(slots), count)

    def _read(
        self, entries: Iterable[Entry], chosen: Callable[[Records], Records] = lambda records: records
    ) -> list[Block]:
        """The `chosen` records of some entries. Neighbours of the same form become one array."""
        blocks = []
        for (kind, text), alike in groupby(entries, lambda entry: (entry.kind, entry.form)):
            if kind != self.kind:
                raise file.damaged(self.journal.path, "its index leads to the wrong entry")
            form = Form.loads(str(text))
            dtype = form.dtype(self.rosters)
            value = b"".join(chosen(np.frombuffer(entry.value, dtype)).view(np.uint8).data for entry in alike)
            blocks.append((form, np.frombuffer(value, dtype)))
        return blocks
