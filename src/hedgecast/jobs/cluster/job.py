"""The main job, on Dask: a panel too large for one machine is cut into partitions of whole pools."""

import os
import shutil
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from hedgecast import hindsight, rules
from hedgecast.engine import Certificate
from hedgecast.engine.certificate import Certified
from hedgecast.errors import HedgecastError, InputError, SettingError
from hedgecast.jobs.cluster import shuffle, tasks
from hedgecast.jobs.cluster.client import Workers, connected
from hedgecast.jobs.cluster.shuffle import Chunk, Piece
from hedgecast.jobs.cluster.tasks import Plan, Sums
from hedgecast.jobs.learning import Progress, rule_of
from hedgecast.jobs.results.summary import Summary, certified, intervals_judged, judged, strict
from hedgecast.report.wording import describe
from hedgecast.tables import whole
from hedgecast.tables.files import folders, write
from hedgecast.tables.files.stacking import stack
from hedgecast.tables.layouts import reading
from hedgecast.tables.options import Options, several
from hedgecast.tables.roles import assign
from hedgecast.tables.table import Table

_NEEDS_ONE_PROCESS = ("state", "report", "outcome_file", "model_id", "file_format")
SAMPLE_BYTES = 4_000_000  # of the rows from which the roles are settled
PARTITIONS_IN_A_CHUNK = 2  # shuffling takes less memory than combining
MOST_PASSES = 12


@dataclass(frozen=True, repr=False)
class ClusterResult:
    """A summary, and the outputs as lazy frames: they may not fit in memory."""

    summary: Summary
    forecasts: pl.LazyFrame
    weights: pl.LazyFrame | None

    def __repr__(self) -> str:
        return describe(self.summary)


@dataclass(frozen=True)
class _Total(Certified):
    certificate: Certificate


def run(source: Any, options: Options, progress: Progress) -> ClusterResult:
    options.refuse(_NEEDS_ONE_PROCESS, "--cluster")
    rule, sources = rule_of(options), _sources(source)
    outputs = _outputs(options, sources)
    if (options.pool or "").lower() == "all":
        raise _one_pool("--pool all makes one pool of all series")

    with ExitStack() as cleanup:
        staged = {
            kind: cleanup.enter_context(folders.whole(path, folders.is_part))
            for kind, path in outputs.items()
        }
        scratch = staged["forecasts"] / ".scratch"
        scratch.mkdir()
        with connected(options.cluster, options.threads, progress) as workers:
            chunks, size = shuffle.chunks(sources, PARTITIONS_IN_A_CHUNK * workers.partition_bytes)
            sample = _sample(workers, chunks, size, options)
            name = str(sources[0]) if len(sources) == 1 and sources[0].is_dir() else sample.name
            plan, remarks = _plan(replace(sample, name=name), options, rule, scratch)
            partitions = _shuffled(
                workers, chunks, plan, max(-(-size // workers.partition_bytes), workers.threads)
            )
            plan, sums = _settled(workers, partitions, plan)
            summary = _summary(workers, partitions, plan, sums, remarks)
        for kind, folder in staged.items():
            for number in range(len(partitions)):
                shutil.move(plan.file(kind, number), folder / folders.PART.format(number))
        shutil.rmtree(scratch)
    lazy = {kind: pl.scan_parquet(folders.parquet_files(path), glob=False) for kind, path in outputs.items()}
    return ClusterResult(summary, lazy["forecasts"], lazy.get("weights"))


def _sources(source: Any) -> list[Path]:
    sources = several(source)
    if not sources or not all(isinstance(one, str | os.PathLike) and one != "-" for one in sources):
        raise SettingError(
            "--cluster needs a folder of Parquet files, since the workers read for themselves."
        )
    if hubs := [one for one in sources if folders.is_hub(Path(one))]:
        raise SettingError(f"--cluster cannot be used with a hub, such as {hubs[0]}. Drop it.")
    return [Path(one).absolute() for one in sources]


def _outputs(options: Options, sources: list[Path]) -> dict[str, Path]:
    if options.output is None:
        raise SettingError("--cluster needs -o FOLDER, where the workers write the forecasts.")
    outputs: dict[str, Path] = {}
    for kind, option, given in (
        ("forecasts", "-o", options.output),
        ("weights", "--weights", options.weights),
    ):
        if given is not None:
            path = Path(given).resolve()
            if write.names_a_table(given) and path.suffix != ".parquet":
                raise SettingError(
                    f"With --cluster, {option} is a folder of Parquet files, but it is {given}."
                )
            folders.spare(option, given, sources)
            others = [*outputs.values(), *(source.resolve() for source in sources)]
            if any(path.is_relative_to(other) or other.is_relative_to(path) for other in others):
                raise SettingError(
                    f"{option} {given} overlaps an input or another output. Choose another path."
                )
            outputs[kind] = path
    return outputs


def _one_pool(cause: str) -> SettingError:
    return SettingError(
        f"{cause}, and a pool cannot be split between workers. Pass --pool none to let each series learn "
        "alone, or --pool COL to pool those that share a value, such as a region."
    )


def _sample(workers: Workers, chunks: list[Chunk], size: int, options: Options) -> Table:
    arguments = [(chunk, options.dialect, 1 + size // SAMPLE_BYTES) for chunk in chunks]

    def table(chunk: Chunk, drawn: tuple[pl.DataFrame, pl.Series, tuple[str, ...]]) -> Table:
        frame, at, notes = drawn
        return Table(frame, str(chunk.path), options.dialect, notes, lambda row: chunk.place(at[row]))

    return stack(list(map(table, chunks, workers.map("Reading", shuffle.sample, arguments))))


def _plan(sample: Table, options: Options, rule: rules.Rule, scratch: Path) -> tuple[Plan, Summary]:
    """Settle the roles and the experts' columns. Also returns what is to be said about them."""
    if not sample.frame.height:
        raise InputError(f"{sample.name} has no rows. Check the step that wrote it.")
    roles = assign(sample, options)
    if options.pool is None and rule.pooled and roles.time:
        raise _one_pool(f"The rule {rule.name} pools all series unless told otherwise")
    choice = reading.choose_experts(sample, roles, options)
    # Workers share the cores among partitions, and a client cannot be sent to them.
    options = replace(choice.options, cluster=None, threads=1)
    plan = Plan(sample.name, sample.frame.clear(), roles, options, rule, scratch, {})
    return plan, {"notes": [*sample.notes, *choice.notes], "warnings": choice.warnings}


def _shuffled(workers: Workers, chunks: list[Chunk], plan: Plan, count: int) -> list[list[Piece]]:
    """The partitions that are not empty. Within each, rows keep the order of the input."""
    keys = [plan.roles.pool] if plan.roles.pool else plan.roles.series
    paths = [plan.scratch / f"chunk-{number}" for number in range(len(chunks))]
    pairs = list(zip(chunks, paths, strict=True))
    arguments = [(chunk, plan.options.dialect, keys, plan.like, count, path) for chunk, path in pairs]
    partitions: list[list[Piece]] = [[] for _ in range(count)]
    for (chunk, path), edges in zip(pairs, workers.map("Shuffling", shuffle.scatter, arguments), strict=True):
        for pieces, start, stop in zip(partitions, edges[:-1].tolist(), edges[1:].tolist(), strict=True):
            if stop > start:
                pieces.append(Piece(chunk, path, start, stop))
    return [pieces for pieces in partitions if pieces]


def _settled(workers: Workers, partitions: list[list[Piece]], plan: Plan) -> tuple[Plan, Sums]:
    """Go over the partitions until each has been combined with the right answers about the whole panel.

    That takes one pass to gather evidence and one to learn, and more if one answer leads to new questions.
    """
    for _ in range(MOST_PASSES):
        pooled: whole.Evidence = {}
        series, refusal, total, done = plan.roles.series, None, None, 0
        arguments = [(pieces, number, plan) for number, pieces in enumerate(partitions)]
        for report in workers.map("Learning" if plan.pooled else "Surveying", tasks.combine, arguments):
            pooled, series = whole.pool([pooled, report.evidence]), max(series, report.series, key=len)
            refusal = refusal or report.refusal
            if report.sums and (total is None or report.sums.fits(total)):
                total, done = report.sums if total is None else total + report.sums, done + 1
        if whole.agree(pooled, plan.pooled) and series == plan.roles.series:
            if refusal:
                raise refusal
            if total and done == len(partitions):
                return plan, total
        plan = replace(plan, pooled=pooled, roles=replace(plan.roles, series=series))
    raise refusal or HedgecastError(
        "The partitions could not agree on the panel's timing. Give it an origin column, and --by a column."
    )


def _summary(
    workers: Workers, partitions: list[list[Piece]], plan: Plan, sums: Sums, remarks: Summary
) -> Summary:
    if len(torn := sums.series.filter(sums.series.is_duplicated())):
        raise InputError(
            f"The series {torn[0]!r} has two values in column {plan.roles.pool!r}, but can be in only one pool. "
            f"Add that column to --series, or pass --by {plan.roles.pool} instead."
        )

    def rescore(weights: Any) -> float:
        arguments = [(pieces, number, plan, weights) for number, pieces in enumerate(partitions)]
        return sum(workers.map("Scoring", tasks.rescore, arguments))

    (points, *bands), setting = sums.scored, sums.setting
    summary = setting | certified(_Total(sums.certificate))
    summary |= judged(hindsight.finish(*points, rescore), setting["roles"]["experts"])
    for scored in bands:
        summary["quantiles"] = intervals_judged(hindsight.finish(*scored))
    return strict(summary | {key: [*said, *setting[key]] for key, said in remarks.items()})
