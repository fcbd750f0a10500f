"""The main job, on a hubverse hub: each target and output type is combined, and written as one submission."""

import os
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hedgecast import losses
from hedgecast.compiled import Floats
from hedgecast.engine import Promise, Run, play
from hedgecast.errors import SettingError
from hedgecast.jobs.hub.summary import describe, of_hub, of_part
from hedgecast.jobs.learning import Progress, learn, promise_of, rule_of
from hedgecast.jobs.results.result import Result
from hedgecast.jobs.results.summary import summarise
from hedgecast.losses import LossLike
from hedgecast.messages import Message, listed
from hedgecast.tables.files import write
from hedgecast.tables.hub import models, parts, samples, submission
from hedgecast.tables.hub.calendar import Calendar
from hedgecast.tables.hub.config import ID, MODEL, POINTS, ROUND, TASK, TYPE, VALUE, Config
from hedgecast.tables.hub.parts import Part
from hedgecast.tables.hub.samples import WEIGHT
from hedgecast.tables.hub.truth import Truth
from hedgecast.tables.options import Options, priors
from hedgecast.tables.panel import Panel
from hedgecast.tracks import FORECAST, Track

_SETTLED_BY_THE_HUB = ("origin", "series", "ahead", "issued_at", "odds", "sample_weight")
_COLUMNS = ("expert_column", "value_column", "quantile_column", "level")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HubResult(Result):
    """An ensemble of a hub's models. Each part is a track; the main one has the most scored rounds."""

    calendar: Calendar
    parts: dict[str, Part]
    rows: pl.DataFrame  # of the submission
    chances: pl.DataFrame | None  # each model's chance of being drawn, for the tasks that have samples

    @cached_property
    def forecasts(self) -> pl.DataFrame:
        """The submission's rounds in one table, with `model_id`, as R's collect_hub() would give them."""
        config, model = self.calendar.config, pl.lit(self.summary["hub"][MODEL]).alias(MODEL)
        return config.typed(self.rows.select(model, *config.task_ids, TYPE, ID, VALUE))

    @cached_property
    def weights(self) -> pl.DataFrame:
        """As hubEnsembles takes them: `model_id`, the task ids, the output type and its id, and `weight`."""
        config = self.calendar.config
        frames = [
            _weights(part, self.tracks[name]) for name, part in self.parts.items() if part.samples is None
        ]
        rows = pl.concat([*frames, *([] if self.chances is None else [self.chances])], how="diagonal")
        rows = rows if ID in rows else rows.with_columns(pl.lit(None, pl.String).alias(ID))
        rows = self.calendar.to_write(rows).select(MODEL, *config.task_ids, TYPE, ID, WEIGHT)
        return config.typed(rows).cast({MODEL: pl.String})

    def _repr_html_(self) -> None:
        """A notebook shows the text, which has all the parts."""

    def __repr__(self) -> str:
        return describe(self.summary)


def run(root: Path, options: Options, progress: Progress) -> HubResult:
    options.refuse(("state",), "a hub, whose folder already holds its whole history")
    options.refuse((*_SETTLED_BY_THE_HUB, *_COLUMNS), "a hub, whose tasks.json says what its columns are")
    rule, promise, config = rule_of(options), promise_of(options), Config.read(root)
    destination = submission.Destination.of(config, options)
    if options.weights is not None:
        write.check(os.fspath(options.weights))
        _spare_the_hub(Path(options.weights), config, options)

    progress("Reading", 0, None)
    submitted = models.load(config, options, destination.model_id, destination.is_in(config))
    file_format = submission.file_format(config, submitted, options)
    truth = Truth.load(submitted.calendar, options)
    experts = submitted.roster.experts
    prior = dict(zip(experts, priors(options.prior, experts) or (), strict=False))
    loss_for = _losses(options.loss, set(submitted.rows[TYPE].unique()))

    calendar = submitted.calendar
    combined, tracks = {}, {}
    for part in parts.split(submitted, truth, options):
        own = {name: weight for name, weight in prior.items() if name in part.facts.experts}
        chosen = replace(options, loss=loss_for[part.output_type], prior=own or None, lag=0)
        chosen = replace(chosen, never_worse_than=None, promise_each_series=False)
        kept, limits = _promised(promise, part, calendar)
        panel = Panel.of(part.facts, chosen, rule.pooled)
        panel = replace(panel, timing=(part.timing,), warnings=(*panel.warnings, *limits))
        track = learn(panel, rule, chosen, progress, partial(_after, part.standing), kept)[FORECAST]
        combined[part.name], tracks[part.name] = part, track

    frames, chances, notes = [], None, list(submitted.roster.notes)
    if sampled := {name: part.samples for name, part in combined.items() if part.samples is not None}:
        # A trajectory may run through several targets, so all the parts with samples are drawn from at once.
        learned = pl.concat(_weights(combined[name], tracks[name]) for name in sampled)
        drawn, chances, unused = samples.draw(pl.concat(sampled.values()), learned, calendar)
        frames, notes = [drawn], [*notes, *unused]
    summaries = {}
    for name, part in combined.items():
        if part.samples is None:
            issued = part.issued(tracks[name].predictions, config)
            values = pl.Series(VALUE, issued[part.layout.round, part.layout.part])
            frames.append(part.rows.select(ROUND, TASK, *config.task_ids, TYPE, ID, values))
        else:
            issued = part.placed(drawn, calendar)
        track = tracks[name] = replace(tracks[name], predictions=issued)
        summaries[name] = of_part(part, track, summarise({FORECAST: track}), submitted, destination.model_id)
    rows, unmet = submission.complete(calendar.to_write(pl.concat(frames)), config)

    main = max(
        summaries,
        key=lambda name: (name not in sampled, summaries[name]["scored"], summaries[name]["rounds"]),
    )
    progress("Writing", 0, None)
    with submission.staged(rows, calendar, destination, file_format, str(rule)) as (stage, files):
        summary = of_hub(summaries, main, submitted, destination, files, notes, [*truth.warnings(), *unmet])
        tracks, layout = {main: tracks[main]} | tracks, combined[main].layout
        result = HubResult(
            tracks, summary, layout, root, calendar=calendar, parts=combined, rows=rows, chances=chances
        )
        if options.weights is not None:
            stage.table(result.weights, os.fspath(options.weights))
        result.stage(stage, replace(options, output=None, weights=None))
    return result


def _after(standing: Floats | None, name: str, *arguments: Any, **keywords: Any) -> Run:
    """Play a part's rounds, of which some may have been issued already."""
    keywords["issued"] = standing
    return play(*arguments, **keywords)


def _promised(
    promise: Promise | None, part: Part, calendar: Calendar
) -> tuple[Promise | None, list[Message]]:
    """The promise that can be kept for a part's values as they are written, and a warning for what it leaves out."""
    if promise is None:
        return None, []
    if part.samples is not None:
        return None, [
            Message("hub-promise-limited", "The promise does not cover samples, which are drawn at random.")
        ]
    limits, reference = [], part.facts.reference
    if part.output_type == "cdf" and promise.each_series:
        promise = replace(promise, each_series=False)
        limits.append(
            "The thresholds of a cdf are sorted together, so the promise is for their sum, not for each."
        )
    due = part.rounds_of(calendar.due)
    if reference and (lacking := np.isnan(reference.forecasts[due]).all(axis=1).sum()):
        limits.append(
            f"{reference.name} has not given {lacking:,} of the forecasts of round {calendar.due}, so those are "
            "outside the promise. Rerun once it has."
        )
    conform = partial(part.issued, config=calendar.config)
    fitted = replace(promise, conform=conform, whole=part.whole(calendar.config))
    return fitted, [Message("hub-promise-limited", text) for text in limits]


def _weights(part: Part, track: Track) -> pl.DataFrame:
    """The part's rows, once for each model that gave a value there, with that model's weight."""
    at, weights = (part.layout.round, part.layout.part), track.explained.weights
    assert weights is not None
    row, model = np.nonzero(~np.isnan(part.facts.forecasts[at]))
    names = pl.Series(MODEL, part.facts.experts, pl.Categorical).gather(model)
    return part.rows[row].with_columns(names, pl.Series(WEIGHT, weights[at][row, model]))


def _losses(given: LossLike | None, output_types: set[str]) -> dict[str, Any]:
    """The loss for each output type. One that is asked for goes to the types that it is made for."""
    chosen: dict[str, Any] = {"mean": "squared", "median": "absolute", "cdf": "brier"}
    chosen |= dict.fromkeys(("quantile", "sample", "pmf"))
    if given is None:
        return chosen
    loss = losses.resolve(given)
    suited = {*POINTS}
    if isinstance(loss, losses.Pinball):
        suited = {"quantile", "sample"}
    elif loss.probabilities and output_types & {"pmf", "cdf"}:
        suited = {"pmf", "cdf"}
    if not suited & output_types:
        types = listed(sorted(suited - {"sample"}))
        raise SettingError(
            f"The loss {loss} is for {types} output, which the hub does not have. Drop --loss."
        )
    return chosen | dict.fromkeys(suited, loss)


def _spare_the_hub(path: Path, config: Config, options: Options) -> None:
    inputs = [config.model_output, config.root / "target-data", config.root / "hub-config"]
    inputs += [Path(options.outcome_file)] if isinstance(options.outcome_file, str | os.PathLike) else []
    if any(path.resolve().is_relative_to(one.resolve()) for one in inputs):
        raise SettingError(f"--weights {path} would be among the hub's own data. Choose another path.")
