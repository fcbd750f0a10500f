"""Where the learners of a run keep their state.

All that is learned lies in one flat array, the memory. Each node has three tables in it, with a block for
each learner, each series and each pool. What a round must remember lies in its row of notes, a run's
constants in the settings, and scratch space in an array that belongs to one thread.
"""

import copy
import functools
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

import numpy as np

from hedgecast.compiled import Floats, Ints, piece
from hedgecast.compiled.intrinsics import LANES, tail
from hedgecast.compiled.state import LINE, Array, Scalar, Schema, Scope, Vector, declared
from hedgecast.rules.base import OFFSET_PARTS, Context, Node, RegretRule, Rule, constant
from hedgecast.rules.target import Target


class Books(Context):
    """The loop's own state. Its sums are over the issued forecasts of a pool."""

    clock = Scalar("pool")  # how many outcomes it has had
    loss = Scalar("pool")
    plain_loss = Scalar("pool")  # that of the plain mean
    noise = Scalar("pool")  # what rounding our forecasts can change in the loss
    seen = Scalar("pool")  # how many experts have been awake
    regret = Vector("pool")
    awake = Vector("pool")  # 1 for the experts that have been
    parameters = Array("parts", per="run")  # the loss's, for each part
    x = Vector("call")
    c = Vector("call")
    losses = Vector("call")
    fresh = Array("parts", per="call")  # the forecast that is being made


# The fields that the loop adds to a rule's own. The underscore keeps them apart from any name of the rule's.


class Weighing:
    """For every node: how it made the latest forecast."""

    _offset = Scalar("call")  # its forecast, less its weighted mean
    _share = Scalar("call")  # its weight in the run's forecast
    offsets = Array(len(OFFSET_PARTS), per="call")  # its named parts, if the rule has such
    _w = Vector("call")


class _Stacking:
    """For a node whose experts are other nodes: their advice."""

    _x = Vector("call")
    _c = Vector("call")
    _losses = Vector("call")


class _Learning:
    _open = Scalar()  # whether there are outcomes that it has not updated from
    _changed = Scalar()  # the pool's clock at its last update


class _LearningBySeries:
    _series_open = Scalar("series")


class _Regretting:
    _batch = Vector()  # the regrets of the open batch


class _Certified:
    _excess = Scalar("pool")  # by how much the loss broke convexity
    _size = Scalar("pool")  # the scale to judge that by
    _shadow = Vector("pool")  # the shadow's regret; for a lone rule, less the real regret
    _proved = Vector("pool")  # the certificates that have been added up


BOOKS, WEIGHING = Schema(Books, declared(Books)), Schema(Weighing, declared(Weighing))
NO_TERMS = 0, 0
KEPT: tuple[Scope, ...] = ("learner", "series", "pool")  # the scopes that lie in the memory

# The columns of `Layout.places`. It has a row for each node, and a last one for the books.
LEARNERS, PER_STREAM, PER_POOL, PER_PART, SERIES, PER_SERIES, POOLS, POOL_BLOCK = range(8)
NOTES, SETTINGS, SCRATCH, PARTS, HORIZONS, SERIES_HEAD, INPUTS, FIRST_INPUT = range(8, 16)


def schema_of(node: Node) -> Schema:
    return _schema(type(node.rule), bool(node.inputs), node.rule.learns, node.rule.shadowed)  # type: ignore[arg-type]


@functools.cache
def _schema(rule: type[Rule], stacked: bool, learns: bool, shadowed: bool) -> Schema:
    wanted: dict[type, bool] = {
        Weighing: True,  # first, so that `WEIGHING` fits every node
        _Stacking: stacked,
        _Learning: learns or shadowed,
        _LearningBySeries: rule.has("update_series"),
        _Regretting: issubclass(rule, RegretRule),
        _Certified: shadowed,
        rule: True,
    }
    state = {name: field for owner in wanted if wanted[owner] for name, field in declared(owner).items()}
    derived = [name for name in dir(rule) if isinstance(getattr(rule, name, None), constant)]
    return Schema(rule, state, (*(field.name for field in fields(rule)), *derived))


def terms_of(rule: Rule) -> tuple[int, int]:
    return rule.extra_terms, rule.most_terms


def flatten(root: Node) -> tuple[Node, ...]:
    """Each distinct node once, after all that it depends on."""
    earlier = (node for parent in (*root.after, *root.inputs) for node in flatten(parent))
    return tuple(dict.fromkeys((*earlier, root)))


@piece
def blocks(place: Ints, stream: int, pool: int, part: int, arrays: tuple[Floats, ...]) -> tuple[Floats, ...]:
    """One learner's block in each scope. `arrays` are the memory, a round's notes, the settings and scratch."""
    memory, notes, settings, scratch = arrays
    learner = place[LEARNERS] + stream * place[PER_STREAM] + pool * place[PER_POOL] + part * place[PER_PART]
    return (
        tail(memory, learner),
        tail(memory, place[SERIES] + stream * place[PER_SERIES]),
        tail(memory, place[POOLS] + pool * place[POOL_BLOCK]),
        tail(notes, place[NOTES]),
        tail(settings, place[SETTINGS]),
        tail(scratch, place[SCRATCH]),
    )


@piece
def sizes(place: Ints, n: int, terms: tuple[int, int]) -> tuple[int, int, int, int]:
    """The lengths that a field's shape may name, for a learner with n experts and the `terms_of` its rule."""
    return n, (min(n + terms[0], terms[1]) + LANES - 1) & -LANES, place[PARTS], place[HORIZONS]


@dataclass(frozen=True)
class Region:
    """The blocks of one scope of one node, side by side in the memory."""

    schema: Schema
    scope: Scope
    sizes: tuple[int, ...]
    start: int
    count: int
    block: int

    def arrays(self, memory: Floats) -> dict[str, Floats]:
        """Each field by name, with a first axis that picks the block."""
        stop = self.start + self.count * self.block
        return self.schema.arrays(
            self.scope, memory[self.start : stop].reshape(self.count, self.block), self.sizes
        )


class Layout:
    """The regions of a run's memory, and the two small arrays that tell the loop about them.

    A round's notes start with each node's forecast, and then the pool's clock when it was issued.
    """

    def __init__(
        self, nodes: tuple[Node, ...], prior: Floats, target: Target, streams: int, pools: int, horizons: int
    ) -> None:
        parameters = target.parameters
        self.nodes, self.priors = nodes, [_prior(node, prior) for node in nodes]
        self.regions: dict[tuple[int, Scope], Region] = {}
        self.places: Ints = np.zeros((len(nodes) + 1, FIRST_INPUT + max(len(n.inputs) for n in nodes)), int)
        self.places[:, [PARTS, HORIZONS]] = parameters.size, horizons
        self.size, self.note_size, self.scratch_size = 0, len(nodes) + 1, 0
        settings: list[float] = []
        for index, (place, node) in enumerate(zip(self.places, [*nodes, None], strict=True)):
            if node is None:
                schema, n, local, split, given = BOOKS, prior.size, False, 1, {"parameters": parameters}
            else:
                schema, n, local = schema_of(node), self.priors[index].size, node.rule.local
                split = parameters.size if target.kind == "quantile" and not node.rule.shared else 1
                given = {name: _number(getattr(node.rule, name)) for name in schema.constants}
                given |= {"prior": self.priors[index], **node.rule.fixed(target)}
                place[INPUTS : FIRST_INPUT + len(node.inputs)] = (
                    len(node.inputs),
                    *map(nodes.index, node.inputs),
                )
            lengths = tuple(map(int, sizes(place, n, terms_of(node.rule) if node else NO_TERMS)))
            for scope, count in zip(
                KEPT, ((streams if local else pools) * split, streams, pools), strict=True
            ):
                region = Region(schema, scope, lengths, self.size, count, schema.length(scope, lengths))
                self.regions[index, scope] = region
                self.size += count * region.block
            learners, series, pooled = (self.regions[index, scope] for scope in KEPT)
            place[[LEARNERS, PER_STREAM if local else PER_POOL]] = learners.start, learners.block * split
            place[PER_PART] = learners.block if split > 1 else 0
            place[SERIES : POOL_BLOCK + 1] = series.start, series.block, pooled.start, pooled.block
            place[SERIES_HEAD] = schema.length("series", lengths, matrices=False)
            place[[NOTES, SETTINGS, SCRATCH]] = self.note_size, len(settings), self.scratch_size
            self.note_size += schema.length("round", lengths)
            self.scratch_size += -(-schema.length("call", lengths) // LINE) * LINE
            block = np.zeros((1, schema.length("run", lengths)))
            for name, array in schema.arrays("run", block, lengths).items():
                array[:] = given[name]
            settings += block[0].tolist()
        self.settings = np.array(settings)

    def sums(self, memory: Floats, node: int | None = None) -> dict[str, Any]:
        """The fields that a node, or else the books, keep for each pool, summed over the pools."""
        region = self.regions[len(self.nodes) if node is None else node, "pool"]
        return {name: array.sum(0) for name, array in region.arrays(memory).items()}

    def view(self, memory: Floats, node: int, stream: int, pool: int) -> Any:
        """A node's rule with the state of one learner, as its methods see it."""
        place, arrays = self.places[node], (memory, np.zeros(self.note_size), self.settings, self.scratch())
        lengths = sizes(place, self.priors[node].size, terms_of(self.nodes[node].rule))
        return schema_of(self.nodes[node]).view(
            self.nodes[node].rule, blocks(place, stream, pool, 0, arrays), lengths
        )

    def shared_cells(self) -> Ints:
        """The places in the memory of all state that belongs to pools, and not to series."""
        local = {(index, "learner") for index, node in enumerate(self.nodes) if node.rule.local}
        regions = [one for key, one in self.regions.items() if one.scope != "series" and key not in local]
        return np.concatenate([one.start + np.arange(one.count * one.block) for one in regions])

    def with_shared_state_moved(self, distance: int) -> "Layout":
        """A layout under which the loop finds the `shared_cells` so much further on in the memory."""
        moved = copy.copy(self)
        moved.places = self.places.copy()
        moved.places[:, POOLS] += distance
        moved.places[self.places[:, PER_STREAM] == 0, LEARNERS] += distance
        return moved

    def scratch(self) -> Floats:
        """Zeros that start on a cache line."""
        room = np.zeros(self.scratch_size + LINE)
        return room[-room.ctypes.data // 8 % LINE :][: self.scratch_size]


def _number(setting: Any) -> Any:
    return setting if isinstance(setting, Real | np.bool_) else np.nan


def _prior(node: Node, over_experts: Floats) -> Floats:
    if not node.inputs:
        return over_experts
    given = np.array(node.prior or [1.0] * len(node.inputs), float)
    return given / given.sum()
