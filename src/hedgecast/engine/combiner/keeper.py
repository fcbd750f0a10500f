"""A `Combiner`'s promise: its one bank, and the way from its records to the pass that keeps it."""

from collections.abc import Hashable

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.engine.banks import BANK
from hedgecast.engine.combiner.records import Records
from hedgecast.engine.promise import Audit, Promise
from hedgecast.engine.rounds import Rounds, Target
from hedgecast.errors import SettingError
from hedgecast.messages import listed


class Keeper:
    """A pending round's reserve follows from its record, which has the issued forecast and the experts'."""

    def __init__(self, promise: Promise, target: Target, reference: Hashable | None) -> None:
        promise.check(target)
        self.promise, self.target, self.reference = promise, target, reference
        self.banks = np.zeros(1, BANK)

    def fits(self, experts: list[Hashable]) -> bool:
        return self.reference is None or (isinstance(self.reference, Hashable) and self.reference in experts)

    def check(self, experts: list[Hashable]) -> None:
        if not self.fits(experts):
            raise SettingError(
                f"The reference {self.reference!r} is not among the experts, which are {listed(experts)}. "
                "Name one of them, and if it may be absent at first, list them all with experts=[...]."
            )

    def issue(self, rows: Floats, records: Records, experts: list[Hashable]) -> None:
        """Replace the rule's proposals in these records, which share an origin, by the forecasts to issue."""
        rounds, every = self.rounds(rows, records, experts), np.ones(len(rows), bool)
        proposals = rows[:, records.issued]
        rows[:, records.issued] = self.promise.keep(
            self.banks, rounds, self.target, proposals, only=(every, ~every)
        )

    def settle(
        self, rows: Floats, outcomes: Floats | None, records: Records, experts: list[Hashable]
    ) -> None:
        """Enter the outcomes of these records. None gives the rounds up, and frees their reserves."""
        records.settle(rows, np.full(len(rows), np.nan) if outcomes is None else outcomes)
        rounds, every = self.rounds(rows, records, experts), np.ones(len(rows), bool)
        issued = rows[:, records.issued]
        self.promise.keep(self.banks, rounds, self.target, issued, issued, (~every, every), outcomes is None)

    def audit(self) -> Audit:
        return self.promise.audit(self.banks)

    def rounds(self, rows: Floats, records: Records, experts: list[Hashable]) -> Rounds:
        """These records as rounds. Those of a single record share its memory."""
        sheet, now = records.sheet(rows), np.zeros(len(rows), np.int64)
        named = self.reference is not None and self.reference in experts
        return Rounds(
            sheet.forecasts,
            sheet.outcomes,
            now,
            now,
            sheet.streams,
            np.zeros(1, np.int32),
            confidence=sheet.confidence,
            reference=sheet.forecasts[:, :, experts.index(self.reference)] if named else None,
        )
