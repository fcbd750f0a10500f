"""From the loop's tallies to regret, bound and drift.

Each rule proves a limit for its *shadow's* regret against its inputs. Along a path from the top
rule down to an expert, the limits add up, and so do the shadows' regrets. Whatever the real regret
has beyond that sum is drift: late outcomes, guards, a promise, and rounds in which the expert slept
while the top rule played on. So is a rule's *overrun*: the part of its certificate by which batches or
unexpected outcomes took it past its theorem. A rule that can have one declares a Scalar of that name.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.engine.layout import Layout
from hedgecast.rules import Mean
from hedgecast.rules.base import Node

ROUNDING = 1e-12  # drift below this share of the summed losses is noise
UNDERFLOW = 1e-140  # rules square the losses, so they cannot see smaller ones
CONVEX_ENOUGH = 1e-6  # what a numerical slope may miss at a kink, as a share of the losses


class Path(NamedTuple):
    """A chain of certified rules: what they prove in sum, and their shadows' summed regret."""

    proved: Floats
    shadow: Floats


@dataclass(frozen=True)
class Certificate:
    """Sums over pools, by expert. Those of separate runs over the same experts add up."""

    regrets: Floats
    counted: Floats  # positive for the experts that were awake, with a positive prior
    loss: float
    noise: float  # in the losses, from rounding the forecasts
    paths: tuple[Path, ...]  # to the experts; NaN where a theorem failed to apply
    against_mean: float
    mean_paths: tuple[Path, ...]
    reason: str  # for having no bound, should it come to that

    def __add__(self, other: "Certificate") -> "Certificate":
        def added(ours: tuple[Path, ...], theirs: tuple[Path, ...]) -> tuple[Path, ...]:
            return tuple(
                Path(a.proved + b.proved, a.shadow + b.shadow) for a, b in zip(ours, theirs, strict=True)
            )

        return Certificate(
            self.regrets + other.regrets,
            self.counted + other.counted,
            self.loss + other.loss,
            self.noise + other.noise,
            added(self.paths, other.paths),
            self.against_mean + other.against_mean,
            added(self.mean_paths, other.mean_paths),
            self.reason if self.why else other.reason,
        )

    def with_losses_of(self, other: "Certificate") -> "Certificate":
        """This rule's certificate, had the forecasts of another run on the same rounds been issued."""
        against_mean = self.against_mean + (other.loss - self.loss)
        return replace(
            self,
            regrets=other.regrets,
            loss=other.loss,
            noise=self.noise + other.noise,
            against_mean=against_mean,
        )

    @property
    def regret(self) -> float:
        return self._worst(self.regrets)

    @property
    def bounds(self) -> Floats:
        """The bound against each expert; NaN where there is none."""
        return self._best(self.paths, self.regrets)[0]

    @property
    def bound(self) -> float | None:
        worst = self._worst(self.bounds)
        return worst if self.paths and np.isfinite(worst) else None

    @property
    def drift(self) -> float | None:
        """The part of `bound` that is measured."""
        bound = self.bound
        return None if bound is None else bound - self._worst(self._best(self.paths, self.regrets)[1])

    @property
    def why(self) -> str | None:
        return self.reason if self.bound is None else None

    @property
    def mean_bound(self) -> float | None:
        """How far our summed loss can trail the plain mean's. What was measured can only raise it."""
        bound, proved = self._against_mean
        return max(bound, proved) if np.isfinite(bound) else None

    @property
    def mean_drift(self) -> float | None:
        """The part of `mean_bound` that is measured."""
        bound, proved = self._against_mean
        return max(bound - proved, 0.0) if np.isfinite(bound) else None

    @property
    def rival(self) -> int | None:
        """The position of the expert against whom the regret is largest."""
        return int(np.where(self.counted > 0, self.regrets, -np.inf).argmax()) if self.counted.any() else None

    @property
    def _against_mean(self) -> tuple[float, float]:
        bound, proved = self._best(self.mean_paths, np.array([self.against_mean]))
        return float(bound[0]), float(proved[0])

    def _worst(self, by_expert: Floats) -> float:
        return float(by_expert[self.counted > 0].max()) if self.counted.any() else 0.0

    def _best(self, paths: tuple[Path, ...], regrets: Floats) -> tuple[Floats, Floats]:
        """The least bound that any path gives, and its proved part."""
        least, proved = np.full((2, regrets.size), np.nan)
        rounding = ROUNDING * (abs(self.loss) + abs(regrets)) + self.noise
        for path in paths:
            measured = regrets - path.shadow
            measured[abs(measured) <= rounding] = 0.0
            bound = path.proved + measured
            # Where a theorem is tight, the two sums differ only by rounding, which must not decide the order.
            bound = np.where((bound < regrets) & (regrets <= bound + 2 * rounding), regrets, bound)
            better = np.isnan(least) | (bound < least)
            least, proved = np.where(better, bound, least), np.where(better, bound - measured, proved)
        return least, proved


class Certified:
    """The figures of a `certificate`, as attributes."""

    if TYPE_CHECKING:

        @property
        def certificate(self) -> Certificate: ...

    @property
    def regret(self) -> float:
        """Our summed loss minus an expert's, on its awake rounds, for the expert that makes it largest."""
        return self.certificate.regret

    @property
    def bound(self) -> float | None:
        """What the rule's theorem allows on this data, plus `drift`. None if none applies: see `why`."""
        return self.certificate.bound

    @property
    def drift(self) -> float | None:
        """The part of `bound` that is measured: what late outcomes, batches, guards and a promise cost."""
        return self.certificate.drift

    @property
    def why(self) -> str | None:
        return self.certificate.why

    @property
    def mean_bound(self) -> float | None:
        """How far our summed loss can trail the plain mean's, for stacks with the mean as a member."""
        return self.certificate.mean_bound

    @property
    def mean_drift(self) -> float | None:
        """The part of `mean_bound` that is measured."""
        return self.certificate.mean_drift


def certify(layout: Layout, memory: Floats, share: float) -> Certificate:
    """Read a memory on which every stream has had its CERTIFY event."""
    nodes, books = layout.nodes, layout.sums(memory)
    noise = 4 * books["noise"] + UNDERFLOW
    reasons = []

    def paths(node: Node, to_mean: bool) -> Iterator[Path]:
        rule = node.rule
        if to_mean and not node.inputs:
            if isinstance(rule, Mean) and len(nodes) > 1:
                yield Path(np.zeros(1), np.zeros(1))
        elif not rule.has("certificate"):
            reasons.append((0, rule.no_bound))
        else:
            tally = layout.sums(memory, nodes.index(node))
            proved, shadow = share * tally["_proved"], share * (tally["_shadow"] - tally["_excess"])
            shadow += share * books["regret"] if len(nodes) == 1 else 0.0
            if not tally["_excess"] <= CONVEX_ENOUGH * tally["_size"] + noise:
                proved[:] = np.nan
                reasons.append(
                    (2, "the rule's bound needs a convex loss, and on these rounds the loss is not convex")
                )
            elif np.isnan(proved).any():
                reasons.append((1, rule.no_bound))
            if not node.inputs:
                yield Path(proved, shadow)
            for j, member in enumerate(node.inputs):
                for below in paths(member, to_mean):
                    yield Path(proved[j] + below.proved, shadow[j] + below.shadow)

    prior = next(prior for node, prior in zip(nodes, layout.priors, strict=True) if not node.inputs)
    return Certificate(
        regrets=share * books["regret"],
        counted=books["awake"] * (prior > 0),
        loss=share * books["loss"],
        noise=share * noise,
        paths=tuple(paths(nodes[-1], to_mean=False)),
        against_mean=share * (books["loss"] - books["plain_loss"]),
        mean_paths=tuple(paths(nodes[-1], to_mean=True)),
        reason=max(reasons, default=(0, "the bound is not finite"))[1],
    )
