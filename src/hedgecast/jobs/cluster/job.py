"""The main job, on Dask: a panel too large for one machine is cut into partitions of whole pools."""

import os
import shutil
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from hedgecast import hindsight, rules
from hedgecast.errors import InputError, SettingError
from hedgecast.jobs.cluster import shuffle, survey, tasks
from hedgecast.jobs.cluster.client import Workers, connected
from hedgecast.jobs.cluster.shuffle import Chunk, Piece
from hedgecast.jobs.cluster.tasks import Plan
from hedgecast.jobs.learning import Progress, rule_of
from hedgecast.jobs.results import set_aside
from hedgecast.jobs.results.result import Result
from hedgecast.jobs.results.summary import Summary, assembled
from hedgecast.messages import Message, code_of
from hedgecast.tables import reading
from hedgecast.tables.files import folders, write
from hedgecast.tables.files.stacking import stack
from hedgecast.tables.options import HUB_OPTIONS, Options, several
from hedgecast.tables.roles import assign
from hedgecast.tables.table import Table
from hedgecast.tracks import FORECAST, Totals

_NEEDS_ONE_PROCESS = ("state", "report", "outcome_file", *HUB_OPTIONS)
SAMPLE_BYTES = 4_000_000  # of the rows from which the roles are settled
PARTITIONS_IN_A_CHUNK = 2  # shuffling takes less memory than combining
# These hold for the panel only if they do in partitions that have at least this share of its rounds.
_QUORUMS = {"copy-of-outcome": 0.5, "unused-option": 1.0}


class Written(NamedTuple):
    """The outputs as lazy frames, since they may not fit in memory."""

    forecasts: pl.LazyFrame
    weights: pl.LazyFrame | None = None


def run(source: Any, options: Options, progress: Progress) -> Result:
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
            count = max(-(-size // workers.partition_bytes), workers.threads)
            plan, partitions = _shuffled(workers, chunks, plan, count)
            plan = _surveyed(workers, partitions, plan)
            summary = _combined(workers, partitions, plan, remarks)
        for kind, folder in staged.items():
            for number in range(len(partitions)):
                shutil.move(plan.file(kind, number), folder / folders.PART.format(number))
        shutil.rmtree(scratch)
    lazy = {kind: pl.scan_parquet(folders.parquet_files(path), glob=False) for kind, path in outputs.items()}
    return Result({}, summary, Written(**lazy), source)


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

    return reading.stacked_for_cluster(
        list(map(table, chunks, workers.map("Reading", shuffle.sample, arguments))), options
    )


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
    plan = Plan(
        sample.name, sample.frame.clear(), roles, [*filter(None, choice.labels)], options, rule, scratch
    )
    return plan, {"notes": [*sample.notes, *choice.notes], "warnings": choice.warnings}


def _shuffled(
    workers: Workers, chunks: list[Chunk], plan: Plan, count: int
) -> tuple[Plan, list[list[Piece]]]:
    """The plan with the panel's labels, and the partitions that are not empty. Rows keep their order."""
    keys, dialect = [plan.roles.pool] if plan.roles.pool else plan.roles.series, plan.options.dialect
    paths = [plan.scratch / f"chunk-{number}" for number in range(len(chunks))]
    pairs = list(zip(chunks, paths, strict=True))
    arguments = [(chunk, dialect, keys, plan.labels, plan.like, count, path) for chunk, path in pairs]
    partitions: list[list[Piece]] = [[] for _ in range(count)]
    labels = []
    for (chunk, path), (edges, found) in zip(
        pairs, workers.map("Shuffling", shuffle.scatter, arguments), strict=True
    ):
        labels.append(Table(found, str(chunk.path), dialect, (), partial(_file_of, chunk)))
        for pieces, start, stop in zip(partitions, edges[:-1].tolist(), edges[1:].tolist(), strict=True):
            if stop > start:
                pieces.append(Piece(chunk, path, start, stop))
    if plan.labels:
        plan = replace(
            plan, survey=survey.of_labels(replace(stack(labels), name=plan.name), plan.roles, plan.options)
        )
    return plan, [pieces for pieces in partitions if pieces]


def _file_of(chunk: Chunk, row: int) -> str:
    return str(chunk.path)


def _surveyed(workers: Workers, partitions: list[list[Piece]], plan: Plan) -> Plan:
    """The plan with the panel's times, and with any further column that tells its series apart."""
    total, series = None, plan.roles.series
    for times, columns in workers.map("Surveying", tasks.survey, [(pieces, plan) for pieces in partitions]):
        total, series = total + times if total else times, max(series, columns, key=len)
    return replace(plan, times=total, roles=replace(plan.roles, series=series))


def _combined(workers: Workers, partitions: list[list[Piece]], plan: Plan, remarks: Summary) -> Summary:
    """Combine every partition, and add up what they report."""
    arguments = [(pieces, number, plan) for number, pieces in enumerate(partitions)]
    settings: list[Summary] = []
    totals: dict[str, Totals] = {}
    names, series = [], 0
    for setting, tracks, own_names in workers.map("Learning", tasks.combine, arguments):
        for name, own in tracks.items():
            own = replace(own, scores=own.scores.renumbered(series=series + np.arange(setting["series"])))
            totals[name] = totals[name] + own if name in totals else own
        series += setting["series"]
        settings.append(setting)
        names.append(own_names)
    everyone = pl.concat(names)
    if len(torn := everyone.filter(everyone.is_duplicated())):
        raise InputError(
            f"The series {torn[0]!r} has two values in column {plan.roles.pool!r}, but can be in only one pool. "
            f"Add that column to --series, or pass --by {plan.roles.pool} instead."
        )

    def rescore(weights: Any) -> float:
        return sum(workers.map("Scoring", tasks.rescore, [(*some, weights) for some in arguments]))

    verdict = hindsight.finish(totals[FORECAST].scores, totals[FORECAST].target, rescore)
    setting = settings[0] | {"rounds": sum(one["rounds"] for one in settings), "series": series}
    setting["set_aside"] = set_aside.merged([one["set_aside"] for one in settings])
    for key in ("timing", "notes", "warnings"):
        setting[key] = [*remarks.get(key, ()), *_merged(settings, key)]
    return assembled(setting, totals, verdict)


def _merged(settings: list[Summary], key: str) -> list[str]:
    """The partitions' messages under a key, each once, with the details of them all."""
    merged: dict[str, Message] = {}
    rounds = Counter[str]()
    for setting in sorted(settings, key=lambda setting: -len(setting[key])):
        for text in setting[key]:
            message = text if isinstance(text, Message) else Message(code_of(text), text)
            earlier = merged.get(message.template)
            merged[message.template] = earlier.merged(message) if earlier else message
            rounds[message.template] += setting["rounds"]
    total = sum(setting["rounds"] for setting in settings)
    return [one for one in merged.values() if rounds[one.template] >= _QUORUMS.get(one.code, 0) * total]
