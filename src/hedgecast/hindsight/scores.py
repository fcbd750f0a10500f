"""The sums that a verdict is made from. Those of disjoint sets of rounds add up."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, get_args, get_type_hints

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hedgecast.compiled import Floats, Ints
from hedgecast.hindsight.sample import Sample
from hedgecast.hindsight.significance import Origins


@dataclass(frozen=True)
class Scores:
    """Sums over rounds, whose size is bounded however many there are.

    `a + b` needs the same target, and the same numbering of experts and series: see `renumbered`.
    """

    no_outcome: int
    undefined: int
    asleep: int
    crossed: int
    median: float  # summed loss
    stand_in: float  # summed loss of an expert who always sleeps
    experts: Floats  # (N,) summed losses
    awake: Ints  # (N,) scored rounds
    series: Floats  # (S, 3): scored rounds, our summed loss, the mean's
    intervals: Ints  # (I, 3): rounds that have the central interval, and are inside ours, inside the mean's
    origins: Origins
    gram: Floats | None  # (N, N) products of the experts' errors, for squared and Brier loss
    sample: Sample | None  # for every other loss, and for many experts

    def __add__(self, other: "Scores") -> "Scores":
        series = np.zeros((max(len(self.series), len(other.series)), 3))
        for part in (self.series, other.series):
            series[: len(part)] += part
        sums: dict[str, Any] = {
            name: mine + getattr(other, name)
            for name, mine in vars(self).items()
            if name not in ("series", "gram", "sample")
        }
        samples = [part.sample for part in (self, other) if part.sample]
        grams = [part.gram for part in (self, other) if part.gram is not None]
        if not samples:
            return replace(self, **sums, series=series, gram=grams[0] + grams[1])
        samples += [Sample.of_gram(gram, samples[0].capacity) for gram in grams]  # Many have joined since.
        return replace(self, **sums, series=series, gram=None, sample=Sample.merged(samples))

    def renumbered(self, experts: ArrayLike | None = None, series: ArrayLike | None = None) -> "Scores":
        """The same sums under another numbering.

        `experts[new]` is the expert's present position, or -1 for one who slept through these rounds.
        `series[present]` is the series' new code.
        """
        scores = self
        if series is not None:
            codes = np.asarray(series, np.int64)[: len(self.series)]
            table = np.zeros((codes.max(initial=-1) + 1, 3))
            np.add.at(table, codes, self.series)
            scores = replace(scores, series=table)
        if experts is not None:
            old = np.asarray(experts, np.int64)

            def moved(rows: Floats) -> Floats:  # a stand-in is the mean of the others
                return np.vstack([rows, rows.mean(axis=0)])[old]

            scores = replace(
                scores,
                experts=np.append(self.experts, self.stand_in)[old],
                awake=np.append(self.awake, 0)[old],
                gram=None if self.gram is None else moved(moved(self.gram).T),
            )
            if self.sample:
                cells = replace(self.sample.cells, forecasts=moved(self.sample.cells.forecasts))
                scores = replace(scores, sample=replace(self.sample, cells=cells))
        return scores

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
