"""The `sample` output type. Samples are learned from through their quantiles, and combined by drawing from them.

The rows of one model that share a sample index are one joint draw, a *trajectory*. The task ids in
`compound_taskid_set`, such as the location, say which *compound task* it is of. The other task ids, such as the
horizon, say where along the trajectory a row lies.
"""

import zlib

import numpy as np
import polars as pl

from hedgecast.messages import Message
from hedgecast.tables.hub.calendar import Calendar
from hedgecast.tables.hub.config import ID, MODEL, ROUND, TASK, TYPE, VALUE, Config, Task

LEVELS = (0.01, 0.025, *(n / 20 for n in range(1, 20)), 0.975, 0.99)
WEIGHT = "weight"
_COMPOUND, _STEP, _DRAW = ".compound", ".step", ".draw"


def quantiles(rows: pl.DataFrame, config: Config) -> pl.DataFrame:
    """Each model's samples of each task as rows of quantiles, with the `LEVELS` as their ids."""
    keys = [name for name in (MODEL, ROUND, TASK, *config.task_ids, TYPE) if name in rows]
    forecasts = rows.group_by(keys, maintain_order=True).agg(pl.exclude(VALUE).first(), pl.col(VALUE).sort())
    values, sizes = forecasts[VALUE].explode().to_numpy(), forecasts[VALUE].list.len().to_numpy().astype(int)
    # The place of each level among the sorted values, which is interpolated as by R's and NumPy's quantile.
    places = np.outer(sizes - 1, LEVELS)
    below = (sizes.cumsum() - sizes)[:, None] + places.astype(int)
    found = values[below] + places % 1 * (values[below + (places % 1 > 0)] - values[below])
    ids = pl.Series(ID, map(str, LEVELS), pl.Categorical).gather(np.tile(range(len(LEVELS)), len(sizes)))
    repeated = forecasts.drop(VALUE)[np.arange(len(sizes)).repeat(len(LEVELS))]
    return repeated.with_columns(ids, pl.Series(VALUE, found.ravel()))


def draw(
    rows: pl.DataFrame, weights: pl.DataFrame, calendar: Calendar
) -> tuple[pl.DataFrame, pl.DataFrame, list[Message]]:
    """The ensemble's samples, each model's chance of being drawn in each task, and any note.

    `weights` has each model's learned weights in each task, at every level. A round's draws depend on no other round's.
    """
    config, keys = calendar.config, [MODEL, ROUND, TASK, *calendar.config.task_ids, TYPE]
    rows = rows.unique([*keys, ID]).join(weights.group_by(keys).agg(pl.mean(WEIGHT)), keys, nulls_equal=True)
    drawn, chances, unused = [], [], []
    for (round, number), some in sorted(rows.partition_by(ROUND, TASK, as_dict=True).items()):
        task = config.tasks[number]
        compound, along = _split(task, calendar)
        some = some.with_columns(_numbered(compound).alias(_COMPOUND), _numbered(along).alias(_STEP))
        whole = _whole_trajectories(some, task, config)
        unused.append(some.join(whole, on=[MODEL, _COMPOUND], how="anti").unique([MODEL, ROUND, _COMPOUND]))
        picks, chance = _picks(whole, task, np.random.default_rng([zlib.crc32(str(round).encode()), number]))
        drawn.append(
            picks.join(whole, on=[_COMPOUND, MODEL, ID], maintain_order="left").select(*keys, _DRAW, VALUE)
        )
        chances.append(whole.select(*keys, _COMPOUND).unique().join(chance, on=[_COMPOUND, MODEL]))
    # An index must be unique in its file, also across model tasks.
    ensemble = pl.concat(drawn).with_columns(pl.struct(TASK, _DRAW).rank("dense").over(ROUND).alias(ID))
    indices, room = ensemble[ID].unique(), min(task.samples.get("max_length", 20) for task in config.tasks)
    if config.schema[ID] == pl.String and len(str(indices.max())) > room:  # Letters make them shorter.
        short_names = [np.base_repr(index, 36).lower() for index in indices]
        ensemble = ensemble.with_columns(pl.col(ID).replace_strict(indices, short_names))
    values = config.limited(ensemble[VALUE].to_numpy(), ensemble[TASK].to_numpy())
    ensemble = ensemble.select(
        *keys[1:], pl.col(ID).cast(pl.String).cast(pl.Categorical), pl.Series(VALUE, values)
    )
    notes = []
    if (short := pl.concat(unused).sort(pl.col(ROUND, MODEL).cast(pl.String))).height:
        text = (
            f"{short.height:,} sets of samples were not drawn from, because their trajectories lack a task, such "
            f"as a horizon, that most others have (first of {short[MODEL][0]} in round {short[ROUND][0]})."
        )
        notes.append(Message("hub-samples-incomplete", text))
    return ensemble, pl.concat(chances).select(*keys, WEIGHT), notes


def _split(task: Task, calendar: Calendar) -> tuple[list[str], list[str]]:
    """The task ids that name a compound task, and those that vary along a trajectory."""
    config = calendar.config
    compound = set(task.samples.get("compound_taskid_set", config.task_ids))
    if compound & {"horizon", calendar.date_column}:  # Within a round, either of the two fixes the other.
        compound |= {"horizon", calendar.date_column}
    derived = config.derived - {"horizon", calendar.date_column}
    free = [name for name in config.task_ids if name not in derived]
    return [name for name in free if name in compound], [name for name in free if name not in compound]


def _numbered(columns: list[str]) -> pl.Expr:
    """A number for each combination of values in the columns, in the order of their text."""
    return pl.struct(pl.col(ROUND, *columns).cast(pl.String)).rank("dense")


def _whole_trajectories(rows: pl.DataFrame, task: Task, config: Config) -> pl.DataFrame:
    """The rows of the trajectories that have all the usual steps, cut to those steps.

    A hub wants the same steps in all the samples of a file. The usual ones are those that have most of the
    required task ids, and among those the steps that the most models give.
    """
    trajectory = [_COMPOUND, MODEL, ID]
    required = pl.sum_horizontal(
        pl.col(name).filter(pl.col(name).is_in(config.spelled(name, values.required))).n_unique()
        for name, values in task.task_ids.items()
    )
    shapes = rows.group_by(trajectory).agg(pl.col(_STEP).sort(), required=required)
    votes = shapes.group_by(_STEP).agg(
        pl.max("required"), pl.struct(_COMPOUND, MODEL).n_unique().alias("votes")
    )
    steps = max(votes.iter_rows(), key=lambda row: (row[1:], len(row[0]), row[0]))[0]
    return rows.filter(pl.col(_STEP).is_in(steps)).filter(pl.len().over(trajectory) == len(steps))


def _picks(rows: pl.DataFrame, task: Task, random: np.random.Generator) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Which trajectories the ensemble takes, numbered in `_DRAW`, and each model's chance in each compound task.

    Sampling is systematic, so a model's count is within one of its share. A trajectory is taken twice only
    when all of its model's have been taken.
    """
    order = pl.col(_COMPOUND), pl.col(MODEL).cast(pl.String)
    trajectories = rows.select(_COMPOUND, MODEL, ID).unique().sort(*order, pl.col(ID).cast(pl.String))
    shuffled = trajectories.sort(*order, pl.lit(random.random(trajectories.height)))
    models = rows.sort(_STEP).group_by(_COMPOUND, MODEL).agg(pl.mean(WEIGHT).clip(0), size=pl.n_unique(ID))
    total = pl.sum(WEIGHT).over(_COMPOUND)
    chance = pl.when(total > 0).then(pl.col(WEIGHT) / total).otherwise(1 / pl.len().over(_COMPOUND))
    models = models.sort(*order).with_columns(chance.alias(WEIGHT))

    sizes = models["size"].to_numpy().astype(int)
    least, most = (
        task.samples.get("min_samples_per_task", 1),
        task.samples.get("max_samples_per_task", np.inf),
    )
    count = int(np.clip(sizes.max(), least, most))
    # The chances of each compound task sum to 1, so the draws of the k-th lie evenly from k to k + 1.
    compounds = models[_COMPOUND].n_unique()
    starts = random.uniform(1e-6, 1 - 1e-6, (compounds, 1)) + count * np.arange(compounds)[:, None]
    model = models[WEIGHT].to_numpy().cumsum().searchsorted((starts + np.arange(count)).ravel() / count)
    turn = np.arange(model.size) - model.searchsorted(model)
    picks = shuffled[(sizes.cumsum() - sizes)[model] + turn % sizes[model]]
    return picks.with_row_index(_DRAW), models.select(_COMPOUND, MODEL, WEIGHT)
