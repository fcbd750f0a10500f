"""What a delivery changes. The steps of `intake` fill this in, and the job then learns from it."""

import numpy as np
import polars as pl

from hedgecast.compiled import Ints
from hedgecast.ledger.store import Ledger
from hedgecast.ledger.stored import Stored
from hedgecast.messages import Message
from hedgecast.tables.options import Options

# What a run counts, with the note that a count above 0 draws.
_COUNTS = {
    "new_rounds": None,
    "repeated_rounds": None,
    "new_outcomes": None,
    "doubted_outcomes": None,
    "corrected_outcomes": "Corrected outcomes: {count} (the first: {example}). The new values replace the "
    "old ones in all future learning and in the scores; forecasts already issued stay as they are.",
    "superseded_outcomes": "Outcomes that were left out, because a version with a later known_at is stored: "
    "{count}. To bring such a value back, send it with a later known_at, or with none.",
    "late_outcomes": "Outcomes that came after a forecast that could have used them: {count}. "
    "They count from now on.",
    "unmatched_outcomes": "Outcomes that match no round by series and time: {count}. "
    "They are kept until their forecasts come.",
    "borne_out_outcomes": "Outcomes that were doubted, and that later ones have borne out: {count}. "
    "They are learned and scored from now on.",
    "reissued_rounds": "Rounds that were issued anew: {count}. `state export` lists both versions.",
    "backtested_rounds": "Stored rounds that gained the forecasts of a new expert: {count}. It starts with the "
    "trust that it earned there; forecasts already issued stay as they are.",
}


class Changes:
    """Rounds are given by their ids."""

    def __init__(self, ledger: Ledger, options: Options, near: Stored) -> None:
        self.ledger, self.options = ledger, options
        self.near, self.streams = near, ledger.streams()  # as they were before this run
        none = np.empty(0, np.int64)
        self.given = none  # the table's rounds, in its order
        self.forecast = near[:0]  # those that are to be forecast
        self.reissued = none  # the new ones that were forecast before
        self.backfilled = none  # the new ones with an origin that their pool had already passed
        self.settled = none  # stored before, and with an outcome since today
        self.corrected = none  # stored before with an outcome or a sample weight that has changed
        self.reverted = near.outcomes.clear()  # outcomes that go back to a value which was corrected
        self.revised = False  # A new round must not see some correction.
        self.relearn: str | None = None  # why nothing that was learned so far still holds
        self.counts = dict.fromkeys(_COUNTS, 0)
        self.example = ""  # the place of a corrected outcome
        self.warnings: list[str] = []

    @property
    def new(self) -> Ints:
        return self.forecast.rounds["id"].to_numpy()

    def correct(self, rounds: pl.DataFrame) -> None:
        self.corrected = np.union1d(self.corrected, rounds["id"].to_numpy())

    def warn(self, code: str, text: str) -> None:
        self.warnings.append(Message(code, text))

    def notes(self) -> list[Message]:
        return [
            Message(key.replace("_", "-"), text, count=self.counts[key], example=self.example)
            for key, text in _COUNTS.items()
            if text and self.counts[key]
        ]
