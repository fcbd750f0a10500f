"""What a worker does with one partition: the steps of the job on one machine, and only sums sent back."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from hedgecast import hindsight
from hedgecast.compiled import Floats, always_compiling
from hedgecast.jobs.cluster.shuffle import Piece, gathered
from hedgecast.jobs.cluster.survey import Times
from hedgecast.jobs.learning import learn, silent
from hedgecast.jobs.results.result import Result
from hedgecast.jobs.results.summary import Summary, setting
from hedgecast.rules import Rule
from hedgecast.tables import reading
from hedgecast.tables.files import write
from hedgecast.tables.layouts.base import Layout
from hedgecast.tables.options import Options
from hedgecast.tables.panel import Panel
from hedgecast.tables.roles import Roles
from hedgecast.tables.survey import Survey
from hedgecast.tables.values.codes import firsts
from hedgecast.tracks import FORECAST, Totals


@dataclass(frozen=True, eq=False)
class Plan:
    """What was settled once, for all partitions."""

    name: str
    like: pl.DataFrame  # no rows
    roles: Roles
    labels: list[str]  # the columns that name experts, levels or classes
    options: Options
    rule: Rule
    scratch: Path
    survey: Survey = field(default_factory=Survey)
    times: Times | None = None  # of the whole panel, once it has been surveyed

    def file(self, kind: str, number: int) -> Path:
        return self.scratch / f"{kind}-{number:05}.{'npy' if kind == 'issued' else 'parquet'}"


def survey(pieces: list[Piece], plan: Plan) -> tuple[Times, tuple[str, ...]]:
    """A partition's times, and the columns that it takes to tell its series apart."""
    panel = _panel(pieces, plan)[0]
    return Times.of(panel), panel.facts.roles.series


def combine(pieces: list[Piece], number: int, plan: Plan) -> tuple[Summary, dict[str, Totals], pl.Series]:
    """Combine a partition and write its outputs.

    Returns its setting, the totals of each track, and its series' names if a column puts them into pools.
    """
    panel, layout = _panel(pieces, plan)
    with always_compiling():  # Otherwise the last digits would depend on which worker got the partition.
        tracks = learn(panel, plan.rule, plan.options, silent)
    weights = plan.options.weights and plan.file("weights", number)
    with write.staged() as stage:
        outputs = replace(plan.options, output=plan.file("forecasts", number), weights=weights)
        Result(tracks, {}, layout, None).stage(stage, outputs)
        with stage.file(plan.file("issued", number)) as path, path.open("wb") as file:
            np.save(file, tracks[FORECAST].predictions)
    assert plan.times is not None
    totals = {
        name: replace(track, panel=plan.times.on_shared_clock(track.panel)).totals
        for name, track in tracks.items()
    }
    facts = panel.facts
    names = facts.keys["series"].gather(firsts(facts.series) if facts.roles.pool else [])
    return setting(tracks), totals, names.cast(pl.String)


def rescore(pieces: list[Piece], number: int, plan: Plan, weights: Floats) -> float:
    """The partition's summed loss under a fixed mix."""
    panel = _panel(pieces, plan)[0]
    return hindsight.mix_loss(panel.rounds, panel.target, np.load(plan.file("issued", number)), weights, 1)


def _panel(pieces: list[Piece], plan: Plan) -> tuple[Panel, Layout]:
    survey = (
        replace(plan.survey, moments=plan.times.moments, last_outcome=plan.times.last_outcome)
        if plan.times
        else plan.survey
    )
    table = replace(gathered(pieces, plan.name, plan.options.dialect), survey=survey)
    facts, layout = reading.gather(table, plan.options, roles=plan.roles)
    if plan.times:
        facts = replace(facts, timeline=plan.times.timeline())
    return Panel.of(facts, plan.options, plan.rule.pooled), layout
