"""A sample of cells of bounded size, for a best mix that no small sum determines.

It is a priority sample: a cell is kept if its size, divided by a uniform number, is among the
largest. So the cells that carry most of the loss are always in, sums over the sample are unbiased,
and two samples merge into the sample of the union. The uniform number is a hash of the cell itself,
which makes the choice independent of units, of the order of rows and experts, and of any seed.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hedgecast.compiled import Floats, Ints
from hedgecast.hindsight.cells import Cells
from hedgecast.losses import Custom, Loss

GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def capacity(loss: Loss, experts: int) -> int:
    """How many cells are kept. The user's function may be slow, and is called many times on each."""
    usual = min(1 << (12 if isinstance(loss, Custom) else 15), (1 << 20) // experts)
    return max(usual, min(4 * experts, (1 << 22) // experts))


@dataclass(frozen=True)
class Sample:
    cells: Cells
    size: Floats  # the experts' mean loss in the cell
    priority: Floats
    threshold: float  # the highest priority left out; -1 while nothing is
    capacity: int

    @classmethod
    def of(cls, cells: Cells, losses: Floats, origin: Ints, capacity: int, threshold: float) -> "Sample":
        """The cells above `threshold`, given the experts' losses (N, R) and each cell's origin."""
        size = np.fmin(abs(losses.mean(axis=0)) * cells.share, 1e290)
        priority = size / _uniform(cells, origin)
        return cls(cells, size, priority, -1.0, capacity).above(threshold)

    @classmethod
    def of_gram(cls, gram: Floats, capacity: int) -> "Sample":
        """Cells on which every mix has the squared or Brier loss that these products of errors give it."""
        strength, directions = np.linalg.eigh(gram)
        errors, n = directions * np.sqrt(strength.clip(0)), len(gram)
        cells = Cells(errors, np.zeros(n), np.ones(n), np.ones(n))
        return cls.of(cells, errors**2, np.arange(n), capacity, -1.0)

    @classmethod
    def merged(cls, samples: Sequence["Sample"]) -> "Sample":
        columns = zip(*((*vars(s.cells).values(), s.size, s.priority) for s in samples), strict=True)
        *cells, size, priority = (np.concatenate(column, axis=-1) for column in columns)
        room, threshold = min(s.capacity for s in samples), max(s.threshold for s in samples)
        if priority.size > room:
            threshold = max(threshold, float(np.partition(priority, -room - 1)[-room - 1]))
        return cls(Cells(*cells), size, priority, -1.0, room).above(threshold)

    def above(self, threshold: float) -> "Sample":
        kept = np.flatnonzero(self.priority > threshold)
        return Sample(self.cells.take(kept), self.size[kept], self.priority[kept], threshold, self.capacity)

    @property
    def complete(self) -> bool:
        return self.threshold < 0

    def weighted(self) -> Cells:
        """The cells, each also counting for those like it that were left out."""
        if self.complete:
            return self.cells
        return replace(self.cells, share=self.cells.share * np.maximum(self.threshold / self.size, 1.0))


def _uniform(cells: Cells, origin: Ints) -> Floats:
    x, y = cells.forecasts, cells.outcomes
    norm = np.sqrt(np.einsum("ir,ir->r", x, x) + y * y)
    shape = np.divide(x.sum(axis=0) + math.e * y, norm, out=np.zeros(y.size), where=norm > 0)
    # Coarse, so that rounding does not move it; irrational, so that round data are not on an edge.
    bits = (shape * (math.pi * 2**20)).astype(np.int64).view(np.uint64) * GOLDEN + origin.view(np.uint64)
    for _ in range(2):
        bits ^= bits >> np.uint64(32)
        bits *= GOLDEN
    return ((bits >> np.uint64(24)).view(np.int64) + 0.5) * 2.0**-40
