"""The few things that are read off a whole panel, and not series by series.

A table is usually all there is. A partition of a larger panel asks the same questions, and gets the
panel's answers, so that it reads its rows as one process would.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import polars as pl

from hedgecast.errors import InputError

Evidence = dict[str, int | pl.Series]  # by question: a count, or some distinct values in order


class Whole:
    """A table that is the whole panel."""

    def total(self, question: str, count: int) -> int:
        """This count, summed over the panel."""
        return count

    def extended(self, question: str, values: pl.Series) -> pl.Series:
        """These values, followed by any that the panel has elsewhere."""
        return values


@dataclass(eq=False)
class Partition(Whole):
    """It notes its own evidence, and answers from what all partitions gave the last time."""

    pooled: Evidence
    own: Evidence = field(default_factory=dict)

    def total(self, question: str, count: int) -> int:
        self.own[question] = int(count)
        answer = self.pooled.get(question)
        return answer if isinstance(answer, int) else count

    def extended(self, question: str, values: pl.Series) -> pl.Series:
        self.own[question] = values.unique()
        others = self.pooled.get(question)
        if isinstance(others, pl.Series) and others.dtype == values.dtype:
            return pl.concat([values, others])
        return values

    @property
    def guessed(self) -> bool:
        """Whether a question was new, so that its answer came from this partition alone."""
        return not self.own.keys() <= self.pooled.keys()


def pool(parts: Iterable[Evidence]) -> Evidence:
    pooled: Evidence = {}
    for evidence in parts:
        for question, given in evidence.items():
            before = pooled.get(question, 0 if isinstance(given, int) else given.clear())
            if isinstance(before, int) or isinstance(given, int):
                pooled[question] = before + given
            elif before.dtype == given.dtype or not (before.count() and given.count()):
                dtype = given.dtype if given.count() else before.dtype
                pooled[question] = pl.concat([before.cast(dtype), given.cast(dtype)]).unique().sort()
            else:
                raise InputError(
                    f"The {question} are {before.dtype} in some series and {given.dtype} in others. "
                    "Store them as dates, datetimes or numbers, not as text."
                )
    return pooled


def agree(one: Evidence, other: Evidence) -> bool:
    def same(a: int | pl.Series, b: int | pl.Series) -> bool:
        return a.equals(b) if isinstance(a, pl.Series) and isinstance(b, pl.Series) else bool(a == b)

    return one.keys() == other.keys() and all(same(one[question], other[question]) for question in one)
