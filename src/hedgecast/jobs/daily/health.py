"""The recent part of the record: its losses, an expert whose error has grown, and hedgecast falling behind.

These are looked at every day, so the tests are e-values, whose mean is at most 1 while nothing has changed.
Unlike p-values, they stay valid however often one looks.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgecast import hindsight
from hedgecast.compiled import Floats, Ints
from hedgecast.engine import Rounds, Target
from hedgecast.jobs.daily import growth
from hedgecast.jobs.daily.growth import BASELINE, WINDOWS
from hedgecast.messages import Message

EVIDENCE = 6.0  # the logarithm of the e-value that is believed
PERIODS = BASELINE + WINDOWS[-1]  # how many are kept
# The columns of `Recent`. BESIDE is ours in the rounds that the reference forecast, and UNWEIGHTED only counts ours.
OURS, MEAN, REFERENCE, BESIDE, UNWEIGHTED, EXPERTS = range(6)


@dataclass(frozen=True, eq=False)
class Recent:
    """The losses of the latest periods, which are days if times are dates. Those of separate rounds add up."""

    periods: Ints  # (P,), increasing
    sums: Floats  # (P, columns)
    counts: Floats  # the rounds in each sum, by their sample weights

    @classmethod
    def of(cls, kept: Ints, periods: Ints, rounds: Rounds, target: Target, ours: Floats) -> "Recent":
        """The losses of some rounds, each of which is in one of the periods that are `kept`."""
        reference = np.full_like(ours, np.nan) if rounds.reference is None else rounds.reference
        experts = np.moveaxis(rounds.forecasts, 2, 0)
        rivals = [ours, hindsight.plain_mean(rounds, target), reference, *experts]
        losses = np.array([hindsight.round_losses(target, rounds.outcomes, rival) for rival in rivals])
        beside = np.where(np.isfinite(losses[REFERENCE]), losses[OURS], np.nan)
        losses = np.insert(losses, BESIDE, [beside, losses[OURS]], axis=0)
        scored, period = np.isfinite(losses), kept.searchsorted(periods)
        weights = scored * (1.0 if rounds.weight is None else rounds.weight)
        weights[UNWEIGHTED] = np.sign(weights[UNWEIGHTED])

        def summed(rows: Floats) -> Floats:
            return np.column_stack([np.bincount(period, values, kept.size) for values in rows]).astype(float)

        return cls(kept, summed(np.where(scored, losses, 0) * weights), summed(weights))

    def __add__(self, other: "Recent") -> "Recent":
        periods = np.union1d(self.periods, other.periods)
        totals = np.zeros((2, periods.size, max(self.sums.shape[1], other.sums.shape[1])))
        for part in (self, other):
            totals[:, periods.searchsorted(part.periods), : part.sums.shape[1]] += [part.sums, part.counts]
        return Recent(periods[-PERIODS:], *totals[:, -PERIODS:])

    @property
    def unit(self) -> str:
        """What the periods are called, if times are dates."""
        gaps = np.diff(self.periods)
        return {1: "days", 7: "weeks"}.get(int(np.median(gaps)) if gaps.size else 1, "periods")

    def summary(self, experts: tuple[str, ...]) -> dict[str, Any]:
        """The mean losses over the last periods."""
        sums, counts = (values[-WINDOWS[-1] :].sum(axis=0) for values in (self.sums, self.counts))
        means = [float(total / count) if count else None for total, count in zip(sums, counts, strict=True)]
        return {
            "periods": min(len(self.periods), WINDOWS[-1]),
            "scored": int(counts[UNWEIGHTED]),
            "loss": dict(zip(("combined", "mean", "reference"), means, strict=False)),
            "by_expert": dict(zip(experts, means[EXPERTS:], strict=False)),
        }

    def warnings(
        self, experts: tuple[str, ...], target: Target, unit: str, final: int | None
    ) -> list[Message]:
        """The periods after `final` have provisional outcomes, against which even a sound expert errs more."""
        provisional = 0 if final is None else min(int((self.periods > final).sum()), WINDOWS[-1])
        with np.errstate(all="ignore"):
            errors = (self.sums / self.counts) ** (0.5 if target.loss.name in ("squared", "brier") else 1)
        grown = growth.grown(errors[: len(errors) - provisional, EXPERTS:])
        found = [
            Message(
                "error-grew",
                f"The error of expert {experts[i]!r} over the last {window} {unit} is {ratio:.1f} times what it "
                "was before, unlike the others'. Check its forecasts.",
            )
            for i, (window, ratio) in grown.items()
        ]
        for rival, ours, name in ((MEAN, OURS, "the plain mean"), (REFERENCE, BESIDE, "the reference")):
            if behind := _behind(self.sums[:, ours], self.sums[:, rival]):
                text = (
                    f"hedgecast has fallen behind {name}: over the last {behind[0]} {unit} its loss is "
                    f"{behind[1]:.1f} times as large. Check the latest outcomes, or try another rule."
                )
                found.append(Message("falling-behind", text))
        return found


def _behind(ours: Floats, theirs: Floats) -> tuple[int, float] | None:
    """The last so many periods in which our summed losses were clearly larger, and by what factor.

    It bets that the day's difference, as a share of both losses, is above 5%. The bet is fair if it is not.
    """
    told = (ours + theirs > 0) & (theirs > 0)
    ours, theirs = ours[told][::-1], theirs[told][::-1]
    if not ours.size:
        return None
    evidence = np.log1p(0.8 * ((ours - theirs) / (ours + theirs) - 0.05)).cumsum()
    window = int(evidence.argmax()) + 1
    ratio = ours[:window].sum() / theirs[:window].sum()
    still = ours[: WINDOWS[1]].sum() > theirs[: WINDOWS[1]].sum()
    return (window, float(ratio)) if evidence.max() >= EVIDENCE and ratio > 1.1 and still else None
