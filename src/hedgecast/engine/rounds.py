"""What the engine is given: rounds as arrays, with no names and no calendar."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from hedgecast import losses
from hedgecast.compiled import Floats, Ints
from hedgecast.errors import SettingError
from hedgecast.losses import Loss, LossLike

Kind = Literal["point", "quantile", "class"]
Codes = NDArray[np.int32]


@dataclass(frozen=True)
class Target:
    """What one round's forecast is, and how it is scored.

    A forecast has `width` parts: one point, a value for each quantile level, or a probability for
    each class. A round's loss is the mean over levels, or the sum over classes.
    """

    loss: Loss
    kind: Kind = "point"
    levels: tuple[float, ...] = ()  # increasing quantile levels, or 0, 1, ... for classes

    @classmethod
    def of(cls, loss: LossLike | None, kind: Kind = "point", levels: tuple[float, ...] = ()) -> "Target":
        """Fill in the kind's default loss, and refuse a loss that does not fit the kind."""
        default = {"point": "squared", "quantile": "pinball", "class": "brier"}[kind]
        chosen = losses.resolve(default if loss is None else loss)
        fitted = chosen.for_classes() if kind == "class" else chosen
        if fitted is None or (kind == "quantile" and not isinstance(fitted, losses.Pinball)):
            fitting = "brier or log" if kind == "class" else "pinball"
            raise SettingError(f"The loss {chosen} cannot score {kind} forecasts. Use {fitting} loss.")
        return cls(fitted, kind, levels)

    @property
    def width(self) -> int:
        return len(self.levels) or 1

    @property
    def parameters(self) -> Floats:
        """The loss's `a` for each part."""
        return np.array(self.levels or [self.loss.parameter], float)

    @property
    def share(self) -> float:
        """What the sum over parts is multiplied by to give a round's loss."""
        return 1 / self.width if self.kind == "quantile" else 1.0


@dataclass(frozen=True)
class Versions:
    """Every version of the outcomes that have more than one, in any order."""

    round: Ints
    known: Ints
    value: Floats


@dataclass(frozen=True)
class Rounds:
    """T rounds of N experts' forecasts in K parts, in any order.

    Times are integers on one clock. A round may use the outcomes with `known <= origin`.
    A *stream* is a series, split by `--by`; a *pool* is a set of streams that learn together.
    """

    forecasts: Floats  # (T, K, N), C order; NaN is asleep
    outcomes: Floats  # (T,), the latest version; NaN is none yet; for classes, the class's position
    origin: Ints  # (T,)
    known: Ints  # (T,), when the first version was known; after the round's own origin
    stream: Codes  # (T,), from 0
    pool: Codes  # (streams,), from 0
    versions: Versions | None = None
    confidence: Floats | None = None  # (T, N) in [0, 1]
