"""Where each learner of a run keeps its numbers, in one flat array.

Every table has one block per slot: some scalars, then some vectors over the learner's n inputs.

    totals, per pool          CLOCK, OURS, MEAN, NOISE, SEEN | REGRET, AWAKE
    a node's tally, per pool  EXCESS, SIZE                   | SHADOW, PROVED
    a node's state, per slot  OPEN, CHANGED, own             | the open batch's regrets, own
"""

from dataclasses import dataclass

import numpy as np

from hedgecast.compiled import Floats, Ints
from hedgecast.rules.base import Node, RegretRule, State

# Updates so far; our summed loss; the plain mean's; what rounding our forecasts can change in the loss;
# how many experts have been awake.
CLOCK, OURS, MEAN, NOISE, SEEN, TOTALS = range(6)
REGRET, AWAKE = range(2)  # of the issued forecasts; 1 if it has been
EXCESS, SIZE, TALLY = range(3)  # by how much a loss broke convexity; the scale to judge that by
SHADOW, PROVED = range(
    2
)  # the shadow's regret, less REGRET for a lone rule; the certificates added up so far
OPEN, CHANGED, HEAD = range(3)  # whether a batch is open; the clock at the last update

# The columns of `Layout.places`, one row per node, and the settings that precede a rule's own.
START, PER_STREAM, PER_POOL, PER_PART, TALLY_START, ROWS, SETTINGS, PRIOR, INPUTS, FIRST_INPUT = range(10)
GRADIENT, OWN_LOSS, FORGETTING, PARAMS = range(4)


def flatten(root: Node) -> tuple[Node, ...]:
    """Each distinct node once, after all that it depends on."""
    earlier = (node for parent in (*root.after, *root.inputs) for node in flatten(parent))
    return tuple(dict.fromkeys((*earlier, root)))


@dataclass(frozen=True)
class Table:
    start: int
    slots: int
    scalars: int
    rows: int
    n: int

    @property
    def block(self) -> int:
        return self.scalars + self.rows * self.n

    @property
    def stop(self) -> int:
        return self.start + self.slots * self.block

    def views(self, memory: Floats) -> tuple[Floats, Floats]:
        """The scalars (slots, scalars) and the vectors (slots, rows, n)."""
        blocks = memory[self.start : self.stop].reshape(self.slots, self.block)
        return blocks[:, : self.scalars], blocks[:, self.scalars :].reshape(self.slots, self.rows, self.n)


class Layout:
    """The tables of a run, and the two small arrays that tell the loop about them."""

    def __init__(self, nodes: tuple[Node, ...], prior: Floats, streams: int, pools: int, parts: int) -> None:
        """`parts` is the number of parts that may have weights of their own."""
        self.totals = Table(0, pools, TOTALS, 2, prior.size)
        self.states: list[Table] = []
        self.tallies: list[Table] = []
        self.priors: list[Floats] = []
        self.places: Ints = np.zeros((len(nodes), FIRST_INPUT + max(len(n.inputs) for n in nodes)), np.int64)
        settings: list[float] = []
        stop = self.totals.stop
        for place, node in zip(self.places, nodes, strict=True):
            rule, own = node.rule, _prior(node, prior)
            n, split = own.size, 1 if rule.shared else parts
            slots = (streams if rule.local else pools) * split * rule.learns
            state = Table(stop, slots, HEAD + rule.scalars, isinstance(rule, RegretRule) + rule.rows(n), n)
            tally = Table(state.stop, pools * rule.shadowed, TALLY, 2, n)
            stop, block = tally.stop, state.block * (slots > 0)
            place[[START, TALLY_START, ROWS]] = state.start, tally.start, rule.rows(n)
            place[[PER_STREAM if rule.local else PER_POOL, PER_PART]] = block * split, block * (split > 1)
            place[SETTINGS] = len(settings)
            modifiers = (
                (rule.gradient, rule.own_loss, rule.forgetting) if isinstance(rule, RegretRule) else (0, 0, 1)
            )
            settings += [*modifiers, *rule.params]
            place[PRIOR] = len(settings)
            settings += own.tolist()
            place[INPUTS : FIRST_INPUT + len(node.inputs)] = len(node.inputs), *map(nodes.index, node.inputs)
            self.states.append(state)
            self.tallies.append(tally)
            self.priors.append(own)
        self.settings = np.array(settings, float)
        self.size = stop + HEAD  # a rule with no state still reads a header

    @property
    def tables(self) -> list[Table]:
        return [self.totals, *self.states, *self.tallies]

    def state(self, memory: Floats, node: int, stream: int, pool: int, part: int) -> State:
        """One learner's state, as its rule sees it."""
        place, table = self.places[node], self.states[node]
        start = place[START] + place[PER_STREAM : PER_PART + 1] @ (stream, pool, part)
        scalars, vectors = Table(start, 1, table.scalars, table.rows, table.n).views(memory)
        params = self.settings[place[SETTINGS] + PARAMS : place[PRIOR]]
        return State(
            vectors[0, table.rows - place[ROWS] :], scalars[0, HEAD:], self.priors[node], params, np.empty(0)
        )


def _prior(node: Node, over_experts: Floats) -> Floats:
    if not node.inputs:
        return over_experts
    given = np.array(node.prior or [1.0] * len(node.inputs), float)
    return given / given.sum()
