"""What a worker does with one partition: the steps of the job on one machine, and only sums sent back."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from hedgecast import hindsight
from hedgecast.compiled import Floats
from hedgecast.engine import Certificate, Target
from hedgecast.errors import HedgecastError
from hedgecast.jobs.cluster.shuffle import Piece, gathered
from hedgecast.jobs.learning import Played, learn, silent
from hedgecast.jobs.results.result import Result
from hedgecast.jobs.results.summary import Summary, assumed, heading
from hedgecast.rules import Rule
from hedgecast.tables.files import write
from hedgecast.tables.layouts import reading
from hedgecast.tables.layouts.base import Layout
from hedgecast.tables.options import Options
from hedgecast.tables.panel import Panel
from hedgecast.tables.roles import Roles
from hedgecast.tables.values.codes import firsts
from hedgecast.tables.whole import Evidence, Partition


@dataclass(frozen=True, eq=False)
class Plan:
    """What was settled once, for all partitions."""

    name: str
    like: pl.DataFrame  # no rows
    roles: Roles
    options: Options
    rule: Rule
    scratch: Path
    pooled: Evidence

    def file(self, kind: str, number: int) -> Path:
        return self.scratch / f"{kind}-{number:05}.{'npy' if kind == 'issued' else 'parquet'}"


@dataclass(frozen=True, eq=False)
class Sums:
    """What a partition learned. Sums of partitions add up."""

    setting: Summary  # the heading, and what was assumed
    certificate: Certificate
    scored: tuple[tuple[hindsight.Scores, Target], ...]  # of the forecasts, then of any intervals
    series: pl.Series  # the names, if it takes them to see that no series is in two pools

    def fits(self, other: "Sums") -> bool:
        """Whether both are of the same experts and levels, as they are once the evidence has settled."""
        return all(self.setting[key] == other.setting[key] for key in ("roles", "levels", "classes"))

    def __add__(self, other: "Sums") -> "Sums":
        ours, theirs = self.setting, other.setting
        setting = ours | {key: ours[key] + theirs[key] for key in ("rounds", "series")}
        setting |= {key: _merged(ours[key], theirs[key]) for key in ("timing", "notes", "warnings")}
        later = ours["series"] + np.arange(theirs["series"])
        scored = tuple(
            (mine + scores.renumbered(series=later), target)
            for (mine, target), (scores, _) in zip(self.scored, other.scored, strict=True)
        )
        return Sums(
            setting, self.certificate + other.certificate, scored, pl.concat([self.series, other.series])
        )


def _merged(ours: tuple[str, ...], theirs: tuple[str, ...]) -> tuple[str, ...]:
    """Each sentence once. What follows a semicolon is an example, and one is enough."""
    merged: dict[str, str] = {}
    for sentences in sorted((ours, theirs), key=len, reverse=True):
        for sentence in sentences:
            merged.setdefault(sentence.partition(";")[0], sentence)
    return tuple(merged.values())


@dataclass(frozen=True, eq=False)
class Report:
    """A partition's evidence, and what came of it. A refusal counts only once the evidence has settled."""

    evidence: Evidence
    series: tuple[str, ...] = ()  # the columns that tell its series apart
    refusal: HedgecastError | None = None
    sums: Sums | None = None


def combine(pieces: list[Piece], number: int, plan: Plan) -> Report:
    """Combine a partition and write its outputs, unless it had to guess at something about the whole panel."""
    whole, series = Partition(plan.pooled), plan.roles.series
    try:
        panel, layout = _panel(pieces, plan, whole)
        series = panel.facts.roles.series
        if whole.guessed:
            panel.banded()
            return Report(whole.own, series)
        points, bands = learn(panel, plan.rule, plan.options, silent)
        weights = plan.options.weights and plan.file("weights", number)
        with write.staged() as stage:
            outputs = replace(plan.options, output=plan.file("forecasts", number), weights=weights)
            Result(points, bands, {}, layout, None).stage(stage, outputs)
            with stage.file(plan.file("issued", number)) as path, path.open("wb") as file:
                np.save(file, points.predictions)
        return Report(whole.own, series, sums=_sums(points, bands))
    except HedgecastError as refusal:
        return Report(whole.own, series, refusal)


def rescore(pieces: list[Piece], number: int, plan: Plan, weights: Floats) -> float:
    """The partition's summed loss under a fixed mix."""
    panel = _panel(pieces, plan, Partition(plan.pooled))[0]
    return hindsight.mix_loss(panel.rounds, panel.target, np.load(plan.file("issued", number)), weights, 1)


def _panel(pieces: list[Piece], plan: Plan, whole: Partition) -> tuple[Panel, Layout]:
    table = gathered(pieces, plan.name, plan.options.dialect)
    facts, layout = reading.gather(replace(table, whole=whole), plan.options, roles=plan.roles)
    return Panel.of(replace(facts, whole=whole), plan.options, plan.rule.pooled), layout


def _sums(points: Played, bands: Played | None) -> Sums:
    panel, facts = points.panel, points.panel.facts
    setting = heading(points) | assumed(panel)
    if bands:
        setting["notes"] += bands.panel.notes
    scored = tuple(
        (
            hindsight.score(one.panel.rounds, one.panel.target, one.predictions, facts.series, 1),
            one.panel.target,
        )
        for one in (points, bands)
        if one
    )
    names = facts.keys["series"].gather(firsts(facts.series) if facts.roles.pool else [])
    return Sums(setting, points.run.certificate, scored, names.cast(pl.String))
