"""Seeded games: a rule and a task, with modifiers, data and timing dealt at random."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from checks.tasks import TASKS, Task
from hedgecast import rules
from hedgecast.engine import Rounds, play
from hedgecast.engine.combiner import Combiner
from hedgecast.errors import SettingError
from hedgecast.rules import Stack

# Every rule by name, which for some means a self-tuning stack; then those with their settings given.
RULES = {name: rule() for name, rule in rules.RULES.items()}
RULES |= {
    spelling: rules.resolve(spelling)
    for spelling in (
        "hedge:eta=0.7",
        "fixed-share:eta=0.7,alpha=0.1",
        "squint:scale=0.01",
        "adanormalhedge:scale=0.01",
        "ridge:penalty=2",
        "aggregating:low=-2,high=3",
        "vovk:c=3,eta=1",
        "weighted-majority:seed=1",
    )
}
RULES["stack"] = Stack([rules.Mean(), rules.MLPoly()])
RULES["nested-stack"] = Stack(
    [rules.Median(), Stack([rules.Mean(), rules.Hedge(eta=2, local=True, forgetting=0.9)]), rules.AdaHedge()],
    top=rules.Hedge(eta=1),
    prior=[1, 2, 3],
)
BINARY_OUTCOMES = {"halving", "weighted-majority", "wmc", "vovk"}
BINARY_FORECASTS = {"halving", "weighted-majority"}

SMOOTH = ("random", "drifting")  # no ties, so that rounding cannot change a decision
ROUGH = (*SMOOTH, "alternating", "tied", "jumping", "perfect", "zero", "offset")
BY_ROUND = ("forecasts", "outcomes", "origin", "known", "stream", "confidence")


@dataclass(frozen=True)
class Game:
    rule: rules.Rule
    task: Task
    rounds: Rounds
    prior: np.ndarray

    def play(self, **options):
        return play(self.rounds, self.task.target, self.rule, self.prior, keep_weights=True, **options)

    def with_rounds(self, **changes):
        return replace(self, rounds=replace(self.rounds, **changes))

    def rows(self, chosen):
        arrays = {name: getattr(self.rounds, name) for name in BY_ROUND}
        return self.with_rounds(
            **{name: array[chosen] for name, array in arrays.items() if array is not None}
        )

    def experts(self, chosen):
        c = None if self.rounds.confidence is None else self.rounds.confidence[:, chosen]
        return replace(self, prior=self.prior[chosen]).with_rounds(
            forecasts=self.rounds.forecasts[..., chosen], confidence=c
        )

    def as_one_series(self):
        return self.with_rounds(stream=0 * self.rounds.stream, pool=np.zeros(1, np.int32))

    def combiner(self, **options):
        classes = self.task.target.width if self.task.target.kind == "class" else None
        return Combiner(self.rule, **self.task.options, classes=classes, **options)

    @property
    def table(self):
        """The forecasts as `replay` and `Combiner` take them."""
        x = self.rounds.forecasts
        return x[:, 0] if self.task.target.kind == "point" else x.transpose(0, 2, 1)

    @property
    def root(self):
        return self.rule.wire(self.task.target, self.prior.size)


@functools.cache
def takes(rule, task):
    try:
        rule.wire(task.target, 3)
    except SettingError:
        return False
    return True


def tasks_of(rule):
    """The names of the tasks that the rule takes, if need be without its gradient."""
    forms = [rule, *([replace(rule, gradient=False)] if hasattr(rule, "gradient") else [])]
    return [name for name, task in TASKS.items() if any(takes(form, task) for form in forms)]


def deal(rule, task, seed, styles=SMOOTH, count=12):
    """A game in which each modifier that the rule takes is on or off by chance."""
    rng = np.random.default_rng(seed)
    n = rng.choice([1, 2, 3, 3, 4, 4, 5])
    x, y = data(rng, rule, task, rng.choice(styles), count, n)
    if rng.random() < 0.5:  # sleepers, a joiner, and rounds with no outcome
        asleep = rng.random((count, 1, n)) < 0.2
        asleep[: count // 2, :, -1] = True
        if task.target.kind == "quantile":
            asleep = asleep | (rng.random(x.shape) < 0.05)
        x, y = np.where(asleep, np.nan, x), np.where(rng.random(count) < 0.1, np.nan, y)
    confidence = rng.uniform(-0.2, 1.3, (count, n)).clip(0, 1) if rng.random() < 0.25 else None
    prior = rng.uniform(0.1, 2, n) if rng.random() < 0.5 else np.ones(n)
    if n > 2 and rng.random() < 0.2:
        prior[1] = 0
    rounds = Rounds(x, y, *timing(rng, count), confidence=confidence)
    return Game(modified(rng, rule, task), task, rounds, prior)


def modified(rng, rule, task):
    if hasattr(rule, "gradient") and not takes(rule, task):
        rule = replace(rule, gradient=False)
    flips = {"gradient": not getattr(rule, "gradient", False), "own_loss": True, "forgetting": 0.8}
    for key, value in (flips | {"local": True, "shared": True}).items():
        if rng.random() < 0.35 and hasattr(rule, key):
            try:
                changed = replace(rule, **{key: value})
            except SettingError:
                continue
            rule = changed if takes(changed, task) else rule
    return rule


def timing(rng, count):
    """origin, known, stream and pool."""
    t = np.arange(count)
    origin, known = [
        (t, t + 1),
        (t, t + 3),  # a fixed delay
        (t // 3, t // 3 + 1),  # blocks
        (t // 2, t // 2 + rng.integers(1, 4, count)),  # overlapping horizons
    ][rng.integers(4)]
    pool = np.array([[0], [0], [0, 0], [0, 1], [1, 0, 1]][rng.integers(5)], np.int32)
    return origin, known, rng.integers(pool.size, size=count, dtype=np.int32), pool


def data(rng, rule, task, style, count, n):
    """Forecasts (T, K, N) and outcomes (T,) in a style, within the domain of the rule and the task."""
    shape, t = (count, task.target.width, n), np.arange(count)[:, None, None]
    y = rng.normal(size=count)
    x = y[:, None, None] + rng.normal(size=shape) * rng.uniform(0.2, 1.5, n)
    if style == "drifting":  # the best expert changes
        x += 2 * np.sin(6 * t / count + rng.uniform(0, 6, n))
    elif style == "alternating":  # the leader always loses the next round
        x, y = np.broadcast_to(np.linspace(-3, 3, n), shape), np.where(t.ravel() % 2, 3.0, -3.0)
        y[0] /= 2
    elif style == "tied":
        x, y = x.round(), y.round()
    elif style == "jumping":
        size = 10.0 ** rng.integers(-4, 5, count)
        x, y = x * size[:, None, None], y * size
    elif style == "perfect":  # regret and bound are nothing but rounding
        x = np.broadcast_to(y[:, None, None], shape)
    elif style == "zero":
        x, y = np.zeros(shape), np.zeros(count)
    elif style == "offset":
        x, y = 1e9 + x * 1e-3, 1e9 + y * 1e-3
    return into_domain(rule, task, x, y)


def into_domain(rule, task, x, y):
    if task.target.kind == "class":
        odds = np.exp(x - x.max(1, keepdims=True))
        return odds / odds.sum(1, keepdims=True), np.digitize(y, [-0.5, 0.5]) * 1.0
    if task.target.loss.probabilities or rule.name in BINARY_OUTCOMES:
        x = (x > 0) * 1.0 if rule.name in BINARY_FORECASTS else (1 + np.tanh(x / 2)) / 2
        return x, (y > 0) * 1.0
    return np.array(x), np.where(abs(y) < 0.1, 0, y) if task.scoring.name == "percentage" else y
