"""The main job, on a hubverse hub: each target and output type is combined, and written as one submission."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hedgecast import losses
from hedgecast.errors import SettingError
from hedgecast.jobs.hub.summary import describe, of_hub, of_part
from hedgecast.jobs.learning import Progress, learn, rule_of
from hedgecast.jobs.results.result import Result
from hedgecast.jobs.results.summary import summarise
from hedgecast.losses import LossLike
from hedgecast.messages import listed
from hedgecast.tables.files import write
from hedgecast.tables.hub import models, parts, submission
from hedgecast.tables.hub.config import ID, MODEL, POINTS, ROUND, TASK, TYPE, VALUE, Config
from hedgecast.tables.hub.parts import Part
from hedgecast.tables.hub.truth import Truth
from hedgecast.tables.options import Options, priors
from hedgecast.tables.panel import Panel
from hedgecast.tracks import FORECAST

_SETTLED_BY_THE_HUB = ("origin", "series", "ahead", "issued_at", "odds")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HubResult(Result):
    """An ensemble of a hub's models. Each part is a track; the main one has the most scored rounds."""

    config: Config
    parts: dict[str, Part]
    rows: pl.DataFrame

    @cached_property
    def forecasts(self) -> pl.DataFrame:
        """All rounds in one table, with `model_id`, as R's collect_hub() would give them."""
        model = pl.lit(self.summary["hub"][MODEL]).alias(MODEL)
        return self.config.typed(self.rows.select(model, *self.config.task_ids, TYPE, ID, VALUE))

    @cached_property
    def weights(self) -> pl.DataFrame:
        """As hubEnsembles takes them: `model_id`, the task ids, the output type and its id, and `weight`."""
        frames = []
        for name, part in self.parts.items():
            at, weights = (part.layout.round, part.layout.part), self.tracks[name].explained.weights
            assert weights is not None
            row, model = np.nonzero(~np.isnan(part.facts.forecasts[at]))
            names = pl.Series(MODEL, part.facts.experts, pl.Categorical).gather(model)
            keys = part.rows.select(*self.config.task_ids, TYPE, ID)[row]
            frames.append(keys.select(names, pl.all(), weight=weights[at][row, model]))
        return self.config.typed(pl.concat(frames)).cast({MODEL: pl.String})

    def _repr_html_(self) -> None:
        """A notebook shows the text, which has all the parts."""

    def __repr__(self) -> str:
        return describe(self.summary)


def run(root: Path, options: Options, progress: Progress) -> HubResult:
    options.refuse(("state",), "a hub, whose folder already holds its whole history")
    options.refuse(_SETTLED_BY_THE_HUB, "a hub, whose tasks.json says what its columns are")
    rule, config = rule_of(options), Config.read(root)
    destination = submission.Destination.of(config, options)
    if options.weights is not None:
        write.check(os.fspath(options.weights))
        _spare_the_hub(Path(options.weights), config, options)

    progress("Reading", 0, None)
    submitted = models.load(config, options, destination.model_id)
    file_format = submission.file_format(config, submitted, options)
    truth = Truth.load(submitted.calendar, options)
    experts = submitted.roster.experts
    prior = dict(zip(experts, priors(options.prior, experts) or (), strict=False))
    loss_for = _losses(options.loss, set(submitted.rows[TYPE].unique()))

    combined, tracks, frames, summaries = {}, {}, [], []
    for part in parts.split(submitted, truth, options):
        own = {name: weight for name, weight in prior.items() if name in part.facts.experts}
        chosen = replace(options, loss=loss_for[part.output_type], prior=own or None, lag=0)
        panel = replace(Panel.of(part.facts, chosen, rule.pooled), timing=(part.timing,))
        track = learn(panel, rule, chosen, progress)[FORECAST]
        track = replace(track, predictions=part.issued(track.predictions, config))
        values = pl.Series(VALUE, track.predictions[part.layout.round, part.layout.part])
        frames.append(part.rows.select(ROUND, TASK, *config.task_ids, TYPE, ID, values))
        summaries.append(of_part(part, track, summarise({FORECAST: track}), config))
        combined[summaries[-1]["name"]], tracks[summaries[-1]["name"]] = part, track
    rows, unmet = submission.complete(pl.concat(frames), config)

    main = max(range(len(combined)), key=lambda i: (summaries[i]["scored"], summaries[i]["rounds"]))
    progress("Writing", 0, None)
    with submission.staged(rows, submitted.calendar, destination, file_format) as (stage, files):
        summary = of_hub(summaries, main, submitted, destination, files, [*truth.warnings(), *unmet])
        name = summaries[main]["name"]
        tracks = {name: tracks[name]} | tracks
        result = HubResult(
            tracks, summary, combined[name].layout, root, config=config, parts=combined, rows=rows
        )
        if options.weights is not None:
            stage.table(result.weights, os.fspath(options.weights))
        result.stage(stage, replace(options, output=None, weights=None))
    return result


def _losses(given: LossLike | None, output_types: set[str]) -> dict[str, Any]:
    """The loss for each output type. One that is asked for goes to the types that it is made for."""
    chosen: dict[str, Any] = {"quantile": None, "mean": "squared", "median": "absolute", "pmf": None}
    if given is None:
        return chosen
    loss = losses.resolve(given)
    suited = {*POINTS}
    if isinstance(loss, losses.Pinball):
        suited = {"quantile"}
    elif loss.probabilities and "pmf" in output_types:
        suited = {"pmf"}
    if not suited & output_types:
        raise SettingError(
            f"The loss {loss} is for {listed(sorted(suited))} output, which the hub does not have. Drop --loss."
        )
    return chosen | dict.fromkeys(suited, loss)


def _spare_the_hub(path: Path, config: Config, options: Options) -> None:
    inputs = [config.model_output, config.root / "target-data", config.root / "hub-config"]
    inputs += [Path(options.outcome_file)] if isinstance(options.outcome_file, str | os.PathLike) else []
    if any(path.resolve().is_relative_to(one.resolve()) for one in inputs):
        raise SettingError(f"--weights {path} would be among the hub's own data. Choose another path.")
