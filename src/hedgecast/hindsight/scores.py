"""The sums that a verdict is made from. Those of disjoint sets of rounds add up."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, get_args, get_type_hints

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hedgecast.compiled import Floats, Ints
from hedgecast.hindsight import skill
from hedgecast.hindsight.matchups import Matchup
from hedgecast.hindsight.sample import Sample

FORECASTS = ("combined", "mean", "median", "reference")


@dataclass(frozen=True)
class Scores:
    """Sums over rounds, whose size is bounded however many there are.

    Sample weights count in all of them but the numbers of rounds.
    `a + b` needs the same target, and the same numbering of experts and series: see `renumbered`.
    """

    no_outcome: int
    undefined: int
    asleep: int
    crossed: int
    against_mean: Matchup
    against_reference: Matchup | None
    median: float  # summed loss
    reference: float  # summed loss, with the mean standing in where the reference has no forecast
    stand_in: float  # summed loss of an expert who always sleeps
    errors: Floats  # (4, 5), `error_sums` for each of FORECASTS
    capped: Ints  # (4,) rounds in which the log loss of each of FORECASTS was capped
    experts: Floats  # (N,) summed losses
    experts_capped: Ints  # (N,)
    awake: Ints  # (N,) scored rounds
    pairs: Floats | None  # `pair_sums`: (N, N), or (N, 1) while nobody has slept. None if that is too large
    intervals: Floats  # `interval_sums`
    sides: Ints  # (3,), as `sides` counts them
    gram: Floats | None  # (N, N) products of the experts' errors, for squared and Brier loss
    sample: Sample | None  # for every other loss, and for many experts
    set_aside: Ints  # (2,): the forecasts and the outcomes of these rounds that a guard set aside
    rest: "Scores | None" = None  # the same sums without those, if there are any

    @property
    def scored(self) -> int:
        return int(self.against_mean.series[:, 0].sum())

    def own_loss(self, expert: int) -> float | None:
        """An expert's summed loss on the rounds that it forecast, if that was kept."""
        if self.awake[expert] == self.scored:
            return float(self.experts[expert])
        return None if self.pairs is None else float(self.pairs[expert, expert])

    def __add__(self, other: "Scores") -> "Scores":
        sums: dict[str, Any] = {
            name: None if mine is None or getattr(other, name) is None else mine + getattr(other, name)
            for name, mine in vars(self).items()
            if name not in ("gram", "sample", "rest")
        }
        if self.rest or other.rest:
            sums["rest"] = (self.rest or self) + (other.rest or other)
        samples = [part.sample for part in (self, other) if part.sample]
        grams = [part.gram for part in (self, other) if part.gram is not None]
        if not samples:
            return replace(self, **sums, gram=grams[0] + grams[1])
        samples += [
            Sample.of_gram(gram, samples[0].capacity) for gram in grams
        ]  # from before many experts joined
        return replace(self, **sums, gram=None, sample=Sample.merged(samples))

    def renumbered(self, experts: ArrayLike | None = None, series: ArrayLike | None = None) -> "Scores":
        """The same sums under another numbering.

        `experts[new]` is the expert's present position, or -1 for one who slept through these rounds.
        `series[present]` is the series' new code.
        """
        scores = replace(self, rest=self.rest and self.rest.renumbered(experts, series))
        if series is not None:
            codes, reference = np.asarray(series, np.int64), self.against_reference
            scores = replace(
                scores,
                against_mean=self.against_mean.renumbered(codes),
                against_reference=reference and reference.renumbered(codes),
            )
        if experts is not None:
            old = np.asarray(experts, np.int64)

            def moved(rows: Floats) -> Floats:  # a stand-in is the mean of the others
                return np.vstack([rows, rows.mean(axis=0)])[old]

            scores = replace(
                scores,
                experts=np.append(self.experts, self.stand_in)[old],
                experts_capped=np.append(self.experts_capped, self.capped[1])[old],
                awake=np.append(self.awake, 0)[old],
                pairs=self._pairs_of(old),
                gram=None if self.gram is None else moved(moved(self.gram).T),
            )
            if self.sample:
                cells = replace(self.sample.cells, forecasts=moved(self.sample.cells.forecasts))
                scores = replace(scores, sample=replace(self.sample, cells=cells))
        return scores

    def _pairs_of(self, old: Ints) -> Floats | None:
        if self.pairs is None or old.size > skill.MOST_EXPERTS:
            return None
        return np.pad(np.broadcast_to(self.pairs, (self.awake.size,) * 2), (0, 1))[np.ix_(old, old)]

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Plain numeric arrays by name, fit for `np.savez`."""
        return _flatten(self, "")

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> "Scores":
        """The inverse of `to_arrays`."""
        return _rebuild(cls, arrays, "")


def _flatten(record: Any, prefix: str) -> dict[str, NDArray[Any]]:
    arrays = {}
    for name, value in vars(record).items():
        if is_dataclass(value):
            arrays.update(_flatten(value, f"{prefix}{name}."))
        elif value is not None:
            arrays[prefix + name] = np.asarray(value)
    return arrays


def _rebuild(kind: Any, arrays: Mapping[str, NDArray[Any]], prefix: str) -> Any:
    values = dict.fromkeys(field.name for field in fields(kind))
    for name, hint in get_type_hints(kind).items():
        key = prefix + name
        if key in arrays:
            values[name] = arrays[key] if arrays[key].ndim else arrays[key].item()
        elif any(other.startswith(f"{key}.") for other in arrays):
            values[name] = _rebuild((get_args(hint) or [hint])[0], arrays, f"{key}.")
    return kind(**values)
