"""The rounds that a `Combiner` has forecast, and whose outcomes it has not had."""

from bisect import bisect_left
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.errors import InputError

NEARBY = 1024  # Among rounds with the same forecasts, look this far either way from the one that is due.


@dataclass(slots=True)
class Remembered:
    """One pending round."""

    record: bytes  # a row of `Records`, which starts with the forecast that was issued
    key: bytes | None  # the experts' forecasts, by which a round that has no id is found
    turn: int  # its place in the order of forecasts
    times: int = 1  # how often in a row this very forecast was asked for


class Pending:
    """At most `limit` rounds. Beyond that the oldest is forgotten.

    Rounds without an id are known by the experts' forecasts, which may repeat. Asking for the same forecast
    several times in a row is taken for one round, unless outcomes are seen to be late or `merges` is off.
    """

    def __init__(self, limit: int, merges: bool = True) -> None:
        self.limit, self.merges = limit, merges
        # The oldest comes first. A round's key here is (id,), or else its turn.
        self.rounds: OrderedDict[Hashable, Remembered] = OrderedDict()
        self.by_key: dict[bytes, list[Remembered]] = {}
        self.turn = 0  # that of the latest forecast
        self.updated = 0  # that of the latest forecast before the last update
        self.settled = 0  # that of the round which was found last
        self.new = 0  # how many rounds with unseen forecasts were added since the last update

    def add(self, record: bytes, key: bytes, id: Hashable | None) -> None:
        if not self.limit:
            return
        if id is None:
            alike = self.by_key.get(key)
            if alike is None:
                alike = self.by_key[key] = []
                self.new += 1
            elif self.merges and alike[-1].turn == self.turn and alike[-1].record == record:
                alike[-1].times += 1
                return
            self.turn = turn = self.turn + 1
            self.rounds[turn] = round = Remembered(record, key, turn)
            alike.append(round)
        else:
            self.rounds.pop((id,), None)
            self.rounds[id,] = Remembered(record, None, self.turn)
        if len(self.rounds) > self.limit:
            oldest = self.rounds.popitem(last=False)[1]
            if oldest.key is not None:
                self._unlist(oldest)

    def records(self, ids: Sequence[Hashable]) -> Floats:
        """The records of the rounds with these ids."""
        if unknown := [one for one in ids if (one,) not in self.rounds]:
            raise InputError(
                f"No pending round has the id {unknown[0]!r}: it was never forecast, is settled already, or was "
                f"not among the last {self.limit:,}. Pass the id that predict had, or raise lookback."
            )
        return np.array([np.frombuffer(self.rounds[one,].record) for one in ids])

    def drop(self, ids: Sequence[Hashable]) -> None:
        for one in ids:
            del self.rounds[one,]

    def find(
        self, key: bytes, issued: Any = None, batch: int = 1, taken: Counter[int] | None = None
    ) -> Remembered | None:
        """The round with these forecasts. Of several, it is the one that `issued` fits best, or else the next due.

        `batch` is the number of rounds in the update, and `taken` counts those that it has found already, by turn.
        """
        alike = self.by_key.get(key, [])
        if taken:
            alike = [round for round in alike if taken[round.turn] < round.times]
        if len(alike) < 2:
            return alike[0] if alike else None
        # Outcomes mostly come in the order of their rounds, so those before the last one found were given up.
        # A caller who asks for more forecasts than it then settles is trying things out, and means the newest.
        trying = issued is None and self.turn - self.updated > batch and alike[-1].turn > self.updated
        first_due = bisect_left(
            alike, self.updated + 1 if trying else self.settled, key=lambda round: round.turn
        )
        likeliest = (
            alike[first_due : first_due + NEARBY] + alike[max(first_due - NEARBY, 0) : first_due][::-1]
        )
        if issued is None:
            return likeliest[0]
        forecasts = np.array([np.frombuffer(round.record, count=np.size(issued)) for round in likeliest])
        return likeliest[np.nansum(abs(forecasts - issued), axis=1).argmin()]

    def expects(self, batch: int) -> bool:
        """Whether an update of so many rounds ought to find them.

        A caller who has asked for no forecasts, or for more than that, may well be teaching rounds of the past.
        """
        return 0 < self.new <= batch

    def claim(self, round: Remembered | None, late: bool) -> None:
        """Note that an update was for this round, or for none. `late` says that the caller's outcomes are."""
        self.updated, self.new = self.turn, 0
        if round is not None:
            self.settled, round.times = round.turn, round.times - 1
            if not round.times or not (late or round.turn < self.turn):
                del self.rounds[round.turn]
                self._unlist(round)

    def convert(self, converted: Callable[[bytes], tuple[bytes, bytes]]) -> None:
        """Give every round the new record and key that `converted` makes of its record."""
        self.by_key = {}
        for round in self.rounds.values():
            round.record, key = converted(round.record)
            if round.key is not None:
                round.key = key
                self.by_key.setdefault(key, []).append(round)

    def _unlist(self, round: Remembered) -> None:
        assert round.key is not None
        alike = self.by_key[round.key]
        if len(alike) == 1:
            del self.by_key[round.key]
        else:
            del alike[bisect_left(alike, round.turn, key=lambda other: other.turn)]
