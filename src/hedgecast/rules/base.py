"""What every rule provides.

A rule is a frozen dataclass of its settings. It declares its state by name, as in `regret = Vector()`, and
reads and writes that state as `self.regret`. It sees neither time nor gradients: the loop hands it the
regrets of one batch at a time. All state starts as zeros, so an expert joins by gaining a column.

A user's rule runs as plain Python, unless it sets `compiled = True`. The rules in this package are compiled
into the loop, so they write their loops out, allocate nothing, and call pieces instead of other methods.
"""

import math
import sys
from dataclasses import MISSING, dataclass, fields
from numbers import Real
from typing import Any, ClassVar, NamedTuple

from hedgecast.compiled import Floats, piece
from hedgecast.compiled.kernels import is_ours
from hedgecast.compiled.state import Array, Scalar, Vector
from hedgecast.errors import RoundError, SettingError
from hedgecast.rules.arithmetic import product
from hedgecast.rules.target import Target

__all__ = [
    "Advice",
    "Array",
    "Context",
    "Node",
    "RegretRule",
    "Rule",
    "Scalar",
    "Vector",
    "central",
    "constant",
    "score",
]


# A rule that declares the state `offsets`, of this length and per "call", says there where its offset comes from.
OFFSET_PARTS = ("errors", "outcomes", "disagreement", "bias", "other_series")


class constant(property):
    """A number that follows from a rule's settings. Compiled methods can read it, as they can a setting."""


class Context:
    """What the loop and a guard find out about a round, for the learners that come after them."""

    altered = Scalar("call")  # whether a guard has put an expert to sleep
    # The size of the series' errors, and the experts' range.
    reach = Scalar("call")  # how far a correction may go
    low = Scalar("call")
    high = Scalar("call")
    usual_error = Scalar("call")  # the running mean of the experts' absolute errors
    # The rest need an outcome.
    first = Scalar("call")  # as it was first reported, or NaN if it is no guide
    outcome = Scalar("call")  # as it was given, before a guard changed it
    mean = Scalar("call")  # the mean of the experts that were heard
    ours = Scalar("call")  # the run's own forecast
    our_loss = Scalar("call")  # the loss of the forecast that was issued, or NaN if that is not known
    least_loss = Scalar("call")  # that of a perfect forecast
    mean_loss = Scalar("call")  # that of the experts' mean, above the least
    usual_loss = Scalar("call")  # the series' running mean of `mean_loss`
    usual_slope = Scalar("call")  # its running mean of the loss's squared slope
    unit = Scalar("call")  # what to multiply the series' losses by, to compare them with other series'


class Advice(NamedTuple):
    """One part of one round: the experts' forecasts, and what else was known at its origin."""

    x: Floats  # (n,) the forecasts; 0 where asleep
    c: Floats  # (n,) the confidences; 0 is asleep
    losses: Floats  # (n,) what each forecast cost, times `weight`, once there is an outcome; 0 where asleep
    table: Floats  # (parts, experts) the experts' forecasts for the whole round; NaN where asleep
    part: int  # which quantile level or class this is
    a: float  # the loss's parameter
    horizon: int  # the round's place, from 1, among those that its series forecasts at this origin
    origin: int  # a number that is the same for all rounds issued together
    weight: float  # how much the round's loss counts
    first: float  # the outcome as it was first reported, once there is one; a correction leaves it alone
    context: Context


@piece
def score(now: Advice, y: float, loss: Any) -> float:
    """Fill in what each forecast cost, and return the total size."""
    total = 0.0
    for i in range(now.x.size):
        now.losses[i] = now.weight * loss.value(y, now.x[i], now.a) if now.c[i] > 0.0 else 0.0
        total += abs(now.losses[i])
    return total


@piece
def central(now: Advice, expert: int) -> float:
    """The expert's central quantile in this round, or NaN."""
    parts = now.table.shape[0]
    return 0.5 * (now.table[parts // 2, expert] + now.table[(parts - 1) // 2, expert])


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
    compiled: ClassVar[bool] = False  # whether to compile a user's rule, which takes seconds in every run
    pooled: ClassVar[bool] = False  # whether series share what they learn unless told otherwise
    needs_roster: ClassVar[bool] = False  # an expert that always sleeps would change its forecasts
    peeks: ClassVar[bool] = False  # it looks at the round's forecasts, so it cannot `allocate`
    whole_round: ClassVar[bool] = False  # it reads `now.table`, so it cannot be the top of a stack
    normalised: ClassVar[bool] = True  # the loop scales its weights to sum to 1
    needs_members: ClassVar[bool] = False  # it works on other rules' forecasts only
    abstains: ClassVar[bool] = False  # a forecast of NaN means that it has none yet, and is no error
    screens: ClassVar[bool] = False  # a guard: it may change `now.c` and the outcome, which counts as drift
    # State may have the length "terms": the experts plus `extra_terms`, but no more than `most_terms`.
    extra_terms: ClassVar[int] = 0
    most_terms: ClassVar[int] = sys.maxsize
    no_bound: ClassVar[str] = "no regret bound is known for this rule"  # also if `certificate` gives NaN

    prior = Vector("run")  # It sums to 1 if some rule in the run `needs_roster`, and is otherwise as given.

    local: bool = False
    shared: bool = False

    def __post_init__(self) -> None:
        if isinstance(getattr(self, "vectors", getattr(self, "scalars", None)), int):
            raise SettingError(
                f"{type(self).__name__} counts its vectors and scalars, but state is declared by name. Write "
                "`regret = hc.rules.Vector()` and `total = hc.rules.Scalar()`, and use them as `self.regret`."
            )
        for field in fields(self):
            if isinstance(field.default, bool) and getattr(self, field.name) not in (True, False):
                raise SettingError(
                    f"The setting {field.name} must be True or False, not {getattr(self, field.name)!r}."
                )
        self.check()

    def check(self) -> None:
        """Refuse settings that make no sense."""

    def wire(self, target: Target, experts: int) -> Node:
        """The learner to run: settle defaults here, and refuse a loss that does not fit."""
        return Node(self)

    def fixed(self, target: Target) -> dict[str, Any]:
        """The values of the rule's own state that is declared per "run", by name."""
        return {}

    @classmethod
    def has(cls, method: str) -> bool:
        """Whether the rule replaces the default of a method."""
        return getattr(cls, method) is not getattr(Rule, method)

    @property
    def is_built_in(self) -> bool:
        """Whether it runs no code of a user's. Only then may anything that it learned or compiled be kept."""
        settings = (getattr(self, field.name) for field in fields(self))
        inside = [one for value in settings for one in (value if isinstance(value, tuple) else [value])]
        return is_ours(self) and all(one.is_built_in for one in inside if isinstance(one, Rule))

    @property
    def shadowed(self) -> bool:
        """Whether the loop compares each outcome with what the rule would forecast by then."""
        return isinstance(self, RegretRule) or self.has("certificate")

    @property
    def learns(self) -> bool:
        return self.has("update") or self.has("observe")

    # The loop calls the methods from here to `explain`. Only they can use the state. Forecasts may be made on
    # several threads, so `weights` and `forecast` must not change the state that series share.

    def weights(self, now: Advice, w: Floats) -> None:
        """Set `w` to the confidences times the rule's weights, on any scale."""
        product(w, now.c, self.prior)

    def forecast(self, now: Advice, w: Floats, mixed: float, loss: Any) -> float:
        """The forecast, given the weighted mean. NaN stops the run, and `explain` says why."""
        return mixed

    def observe(self, now: Advice, y: float, z: float, loss: Any) -> float:
        """Note an outcome for the next `update`, without changing what `weights` gives.

        z is the rule's forecast: the shadow for a `RegretRule`, else the one it issued. Returns
        the outcome that later learners see, which only a guard changes. It must then `score` that.
        """
        return y

    def update(self, r: Floats) -> None:
        """Learn from one batch. For a `RegretRule`, r[i] is the batch's regret against expert i."""

    def update_series(self) -> None:
        """Learn from one series' batch, just before its next forecast. It is for state kept per series."""

    def forget(self, keep: float) -> None:
        """Rescale the state as if every past loss had been `keep` times as large."""

    def certificate(self, bound: Floats) -> None:
        """Set bound[i] to a proved limit on the sum of all r[i] so far.

        A rule may declare `overrun = Scalar("call")`, and set it to the part of that limit which was measured.
        """

    def explain(self, round: int) -> RoundError | None:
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
