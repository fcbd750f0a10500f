"""What every rule provides.

A rule is a frozen dataclass of its settings, with static methods that are compiled into the loop.
It sees neither time nor sleepers nor gradients: the loop hands it the regrets of one batch at a
time. All of its state starts as zeros, so an expert joins by gaining a column.
"""

import math
from dataclasses import MISSING, dataclass, fields
from numbers import Real
from typing import Any, ClassVar, NamedTuple

from hedgecast.compiled import Floats
from hedgecast.errors import RoundError, SettingError
from hedgecast.rules.shared import product
from hedgecast.rules.target import Target

# In `Advice.context`: whether a guard has lowered a confidence, and for an outcome, the issued
# forecast's loss and the run's own forecast.
ALTERED, OUR_LOSS, OURS, CONTEXT_SIZE = 0, 1, 2, 16


class State(NamedTuple):
    """One learner's memory, over n experts."""

    vectors: Floats  # (rule.vectors, n)
    scalars: Floats  # (rule.scalars,)
    prior: Floats  # (n,); sums to 1 if some rule in the run `needs_roster`, else as given
    params: Floats  # rule.params
    spare: Floats  # scratch of at least 2n + parts numbers, free within one call


class Advice(NamedTuple):
    """One part of one round."""

    x: Floats  # (n,) the forecasts; 0 where asleep
    c: Floats  # (n,) the confidences; 0 is asleep
    losses: Floats  # (n,) what each forecast cost, once there is an outcome; 0 where asleep
    table: Floats  # (parts, experts) the experts' forecasts for the whole round; NaN where asleep
    context: Floats  # what a guard tells the learners after it
    part: int
    a: float  # the loss's parameter


@dataclass(frozen=True)
class Node:
    """One learner of a run. Its experts are the forecasts of `inputs`, or the real ones if there are none."""

    rule: "Rule"
    inputs: tuple["Node", ...] = ()
    prior: tuple[float, ...] | None = None  # over `inputs`
    after: tuple["Node", ...] = ()  # nodes that must run first, though they are not inputs


@dataclass(frozen=True, kw_only=True)
class Rule:
    """An algorithm that turns the past into weights.

    `local` keeps separate weights for each series even in a pool. `shared` keeps one set of
    weights for all quantile levels, not one for each.
    """

    name: ClassVar[str]
    vectors: ClassVar[int] = 0
    scalars: ClassVar[int] = 0
    pooled: ClassVar[bool] = False  # whether series share what they learn unless told otherwise
    needs_roster: ClassVar[bool] = False  # an expert that always sleeps would change its forecasts
    peeks: ClassVar[bool] = False  # it looks at the round's forecasts, so it cannot `allocate`
    whole_round: ClassVar[bool] = False  # it reads `now.table`, so it cannot be the top of a stack
    normalised: ClassVar[bool] = True  # the loop scales its weights to sum to 1
    needs_members: ClassVar[bool] = False  # it works on other rules' forecasts only
    screens: ClassVar[bool] = False  # a guard: it may change `now.c` and the outcome, which counts as drift
    no_bound: ClassVar[str] = "no regret bound is known for this rule"  # also if `certificate` gives NaN

    local: bool = False
    shared: bool = False

    def __post_init__(self) -> None:
        for field in fields(self):
            if isinstance(field.default, bool) and getattr(self, field.name) not in (True, False):
                raise SettingError(
                    f"The setting {field.name} must be True or False, not {getattr(self, field.name)!r}."
                )

    def wire(self, target: Target, experts: int) -> Node:
        """The learner to run: settle defaults here, and refuse a loss that does not fit."""
        return Node(self)

    def rows(self, n: int) -> int:
        """The number of state vectors."""
        return self.vectors

    @property
    def params(self) -> tuple[float, ...]:
        """The settings, as the compiled methods find them in `State.params`."""
        return ()

    @classmethod
    def has(cls, method: str) -> bool:
        """Whether the rule replaces the default of a compiled method."""
        return getattr(cls, method) is not getattr(Rule, method)

    @property
    def shadowed(self) -> bool:
        """Whether the loop compares each outcome with what the rule would forecast by then."""
        return isinstance(self, RegretRule) or self.has("certificate")

    @property
    def learns(self) -> bool:
        return self.has("update") or self.has("observe")

    @staticmethod
    def weights(s: State, now: Advice, w: Floats) -> None:
        """Set `w` to the confidences times the rule's weights, on any scale."""
        product(w, now.c, s.prior)

    @staticmethod
    def forecast(s: State, now: Advice, w: Floats, mixed: float, loss: Any) -> float:
        """The forecast, given the weighted mean. NaN stops the run, and `explain` says why."""
        return mixed

    @staticmethod
    def observe(s: State, now: Advice, y: float, z: float, loss: Any) -> float:
        """Note an outcome for the next `update`, without changing what `weights` gives.

        z is the rule's forecast: the shadow for a `RegretRule`, else the one it issued. Returns
        the outcome that later learners see, which only a guard changes.
        """
        return y

    @staticmethod
    def update(s: State, r: Floats) -> None:
        """Learn from one batch. For a `RegretRule`, r[i] is the batch's regret against expert i."""

    @staticmethod
    def forget(s: State, keep: float) -> None:
        """Rescale the state as if every past loss had been `keep` times as large."""

    @staticmethod
    def certificate(s: State, bound: Floats) -> None:
        """Set bound[i] to a proved limit on the sum of all r[i] so far."""

    def explain(self, s: State, round: int) -> RoundError | None:
        """The error for a round on which `forecast` gave NaN."""
        return None

    def require(self, setting: str, low: float, high: float = math.inf, *, cure: str) -> None:
        """Refuse a setting that is not strictly between `low` and `high`, unless it is None by default."""
        value = getattr(self, setting)
        unset = value is None and getattr(type(self), setting) is None
        if not (unset or (isinstance(value, Real) and low < float(value) < high)):
            wanted = f"above {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
            raise SettingError(f"The rule {self.name} needs {setting} {wanted}, but got {value!r}. {cure}")

    def settings(self) -> dict[str, Any]:
        """The settings that differ from their defaults."""
        values = ((field, getattr(self, field.name)) for field in fields(self))
        return {f.name: value for f, value in values if f.default is MISSING or value != f.default}

    def __str__(self) -> str:
        spelt = (f"{key}={str(value).lower()}" for key, value in self.settings().items())
        return f"{self.name}:{','.join(spelt)}".rstrip(":")


@dataclass(frozen=True, kw_only=True)
class RegretRule(Rule):
    """A rule that learns from its regret r = h - loss against each expert.

    With `gradient`, losses are replaced by their tangent at our forecast, so that the rule competes
    with every fixed mix and not just every expert. Without it, h is the weighted mean of the
    experts' losses, or with `own_loss` the loss of our forecast (as in opera). `forgetting` is the
    share of the past that is kept at each batch.
    """

    any_baseline: ClassVar[bool] = False  # its proof allows an h above the weighted mean loss
    randomized: ClassVar[bool] = False  # h is its expected loss; its luck counts as drift

    gradient: bool = False
    own_loss: bool = False
    forgetting: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.forgetting != 1:
            self.require("forgetting", 0, 1, cure="It is the share of the past to keep, such as 0.99.")
            if not self.has("forget"):
                raise SettingError(f"The rule {self.name} cannot forget. Leave out forgetting.")

    def wire(self, target: Target, experts: int) -> Node:
        loss = target.loss
        if self.gradient and not loss.differentiable:
            raise SettingError(
                f"The rule {self.name} follows the gradient, and {loss} loss has none. "
                "Use weighted-majority or halving, or set gradient=false."
            )
        if self.own_loss and not (loss.convex or self.any_baseline):
            raise SettingError(f"The rule {self.name} needs a convex loss for own_loss. Leave out own_loss.")
        return Node(self)
