"""What is being forecast."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.errors import SettingError
from hedgecast.losses import Loss, LossLike, Pinball, resolve

Kind = Literal["point", "quantile", "class"]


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
        chosen = resolve(default if loss is None else loss)
        fitted = chosen.for_classes() if kind == "class" else chosen
        if fitted is None or (kind == "quantile" and not isinstance(fitted, Pinball)):
            fitting = "brier or log" if kind == "class" else "pinball"
            raise SettingError(f"The loss {chosen} cannot score {kind} forecasts. Use {fitting} loss.")
        return cls(fitted, kind, levels)

    @classmethod
    def for_arrays(
        cls, loss: LossLike | None, parts: int | None, quantiles: Sequence[float] | None
    ) -> "Target":
        """Quantiles if there are levels; else classes if a forecast has `parts`; else points."""
        if quantiles is None:
            return cls.of(loss) if parts is None else cls.of(loss, "class", tuple(map(float, range(parts))))
        levels = tuple(map(float, quantiles))
        if len(levels) != parts or not (np.diff([0, *levels, 1]) > 0).all():
            raise SettingError(
                f"The quantile levels {list(levels)} do not fit. Give one for each of a forecast's {parts} "
                "values, in increasing order, between 0 and 1."
            )
        return cls.of(loss, "quantile", levels)

    @property
    def width(self) -> int:
        return len(self.levels) or 1

    @property
    def parameters(self) -> Floats:
        """The loss's `a` for each part."""
        return np.array(self.levels or [self.loss.parameter], float)

    @property
    def normal_scores(self) -> list[float]:
        """The standard normal's quantiles at the levels."""
        from statistics import NormalDist  # Few runs need it, and it takes some milliseconds to import.

        return [NormalDist().inv_cdf(level) for level in self.levels]

    @property
    def share(self) -> float:
        """What the sum over parts is multiplied by to give a round's loss."""
        return 1 / self.width if self.kind == "quantile" else 1.0
