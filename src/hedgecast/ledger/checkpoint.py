"""What was learned, kept only to save time. If it is missing, damaged or from other code, it is rebuilt.

Learning goes in stages, usually one for each run. The latest checkpoint follows the last stage. A few older ones
are kept too, ever further apart, each with the rounds that lead on from it. So a correction goes back only a few
times as far as its outcome lies.
"""

import zlib
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from hedgecast.compiled import Floats, Ints
from hedgecast.ledger import cache
from hedgecast.ledger.cache import Arrays
from hedgecast.ledger.store import Ledger

SPACING = 4  # how many times further back each older checkpoint lies
ROUND_BYTES = 200  # An older checkpoint is kept if it is smaller than the history that it spares,
SLIGHT = 2**17  # or than this.
_TOGETHER = 10_000  # ids in one statement


@dataclass(eq=False)
class Checkpoint:
    """Where learning stood after a stage."""

    experts: int
    streams: int
    waiting: Ints  # rounds that are scored but not learned: their outcomes are known after the latest origin
    parked: Ints  # rounds that are not forecast yet: their origins are after the latest that is believed
    runs: int = 0  # in the file by then
    horizons: int = 1
    memories: dict[str, Floats] = field(default_factory=dict)  # by track
    scores: dict[str, Arrays] = field(default_factory=dict)
    recent: Arrays = field(default_factory=dict)  # the losses of the latest periods
    banks: Any = ()  # those of a promise


@dataclass(frozen=True, eq=False)
class Stage:
    """The rounds that lead from one checkpoint to the next."""

    forecast: Ints
    told: Ints  # those whose first outcome came
    held: Ints  # those that were forecast earlier, and were told or learned an outcome
    notes: Floats  # a row for each of `held`

    @property
    def size(self) -> int:
        return self.forecast.size + self.held.size

    def __add__(self, later: "Stage") -> "Stage":
        parts = [part for part in (self, later) if part.held.size] or [self]
        held, first = np.unique(np.concatenate([part.held for part in parts]), return_index=True)
        forecast = np.union1d(self.forecast, later.forecast)
        earlier = ~np.isin(held, forecast)
        notes = np.vstack([part.notes for part in parts])[first[earlier]]
        return Stage(forecast, np.union1d(self.told, later.told), held[earlier], notes)


class Checkpoints:
    """Those of one file. A stage has the number of the checkpoint that follows it."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.db = ledger, ledger.db
        rows = self.db.execute("SELECT stage FROM checkpoint ORDER BY stage")
        self.numbers: list[int] = [number for (number,) in rows]

    def latest(self) -> Checkpoint | None:
        kept = self._checkpoint(self.numbers[-1]) if self.numbers else None
        return kept if kept and kept.runs == self.ledger.run else None

    def rewound(self, corrected: Ints, reissued: Ints) -> tuple[Checkpoint, Stage] | None:
        """The latest checkpoint from before these rounds were told an outcome or forecast, and what came since."""
        since: list[Stage] = []
        while corrected.size or reissued.size:
            stage = self._stage(len(self.numbers) - 1)
            if stage is None:
                return None
            since.insert(0, stage)
            corrected, reissued = np.setdiff1d(corrected, stage.told), np.setdiff1d(reissued, stage.forecast)
            self.numbers.pop()
        kept = self._checkpoint(self.numbers[-1])
        return (kept, reduce(Stage.__add__, since)) if kept else None

    def start_afresh(self) -> None:
        self.numbers = []

    def add(self, stages: list[tuple[Stage, Checkpoint]]) -> None:
        """Put these after the checkpoint that the run went on from."""
        last = self.numbers[-1] if self.numbers else -1
        self._drop(">", last)
        for number, (stage, kept) in enumerate(stages, last + 1):
            cache.put(self.db, "checkpoint", number, vars(kept) | {"runs": self.ledger.journal.run})
            if self.numbers:
                self._put_stage(self.numbers[-1], number, stage)
            self.numbers.append(number)
        self._thin()

    def _thin(self) -> None:
        """Drop the checkpoints that lie too close together, and those that are too large for what they spare."""
        sizes = dict(self.db.execute("SELECT stage, size FROM stages WHERE typeof(size) = 'integer'"))
        lengths = dict(self.db.execute("SELECT stage, length(value) FROM checkpoint"))
        numbers, newer = self.numbers, 0  # `newer` counts the rounds in the stages after the one at hand.
        for at in range(len(numbers) - 1, 0, -1):
            number, previous = numbers[at], numbers[at - 1]
            spared = self.ledger.total - newer - sizes.get(number, 0) / 2  # A round is in about two stages.
            if number not in sizes or lengths.get(previous, 0) > max(SLIGHT, ROUND_BYTES * spared):
                self.db.execute("DELETE FROM checkpoint WHERE stage < ?", (number,))
                self.db.execute("DELETE FROM stages WHERE stage <= ?", (number,))
                return
            close = sizes.get(previous, np.inf) + sizes[number] <= (SPACING - 1) * newer
            if close and (one := self._stage(at - 1)) and (other := self._stage(at)):
                self._put_stage(numbers[at - 2], number, one + other)
                sizes[number] = (one + other).size
                self._drop("=", numbers.pop(at - 1))
            else:
                newer += sizes[number]

    def _drop(self, relation: str, number: int) -> None:
        for table in ("checkpoint", "stages"):
            self.db.execute(f"DELETE FROM {table} WHERE stage {relation} ?", (number,))

    def _checkpoint(self, number: int) -> Checkpoint | None:
        arrays = cache.get(self.db, "checkpoint", number)
        return Checkpoint(**arrays) if arrays else None

    def _stage(self, at: int) -> Stage | None:
        """The stage that leads to the checkpoint at this position, if it starts from the one before."""
        arrays = cache.get(self.db, "stages", self.numbers[at]) if at > 0 else None
        return Stage(**arrays) if arrays and arrays.pop("start") == self.numbers[at - 1] else None

    def _put_stage(self, start: int, number: int, stage: Stage) -> None:
        cache.put(self.db, "stages", number, vars(stage) | {"start": start}, stage.size)


def load_notes(ledger: Ledger, ids: Ints) -> Floats | None:
    """What the learner noted when it forecast these sorted rounds, a row each, or None if any is lost.

    Notes have a row to a round, so those of rounds that never settle are never read.
    """
    query = "SELECT digest, CAST(value AS BLOB) FROM notes WHERE round IN ({}) ORDER BY round"
    rows = [row for some in _listed(ids) for row in ledger.db.execute(query.format(some))]
    values = [value or b"" for _, value in rows]
    if len(rows) != len(ids) or [digest for digest, _ in rows] != list(map(zlib.crc32, values, ids.tolist())):
        return None
    return np.frombuffer(b"".join(values)).reshape(len(rows), -1) if rows else np.empty((0, 0))


def save_notes(ledger: Ledger, ids: Ints, notes: Floats, spent: Ints | None) -> None:
    """Keep these notes, and drop those of the `spent` rounds, or all others if that is None."""
    if spent is None:
        ledger.db.execute("DELETE FROM notes")
    else:
        for some in _listed(spent):
            ledger.db.execute(f"DELETE FROM notes WHERE round IN ({some})")
    values = [row.tobytes() for row in notes]
    rows = zip(ids.tolist(), map(zlib.crc32, values, ids.tolist()), values, strict=True)
    ledger.db.executemany("REPLACE INTO notes VALUES (?, ?, ?)", rows)


def _listed(ids: Ints) -> list[str]:
    """The ids as lists in SQL, none too long for a statement."""
    return [",".join(map(str, ids[at : at + _TOGETHER].tolist())) for at in range(0, len(ids), _TOGETHER)]
