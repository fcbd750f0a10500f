"""The main job, on a hubverse hub: each target and output type is combined, and written as one submission."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from hedgecast import losses
from hedgecast.errors import SettingError
from hedgecast.jobs.hub.ensemble import Ensemble, weights_of
from hedgecast.jobs.hub.learning import learn_part
from hedgecast.jobs.hub.summary import as_written, of_hub, of_part
from hedgecast.jobs.learning import Progress, among, promise_of, rule_of
from hedgecast.jobs.results.result import Result
from hedgecast.losses import LossLike
from hedgecast.messages import listed
from hedgecast.tables.files import write
from hedgecast.tables.hub import models, parts, samples, submission
from hedgecast.tables.hub.config import ID, POINTS, ROUND, TASK, TYPE, VALUE, Config
from hedgecast.tables.hub.truth import Truth
from hedgecast.tables.options import Options

_COLUMNS = ("origin", "series", "expert_column", "value_column", "quantile_column", "sample_weight")
_SETTLED_BY_THE_HUB = (*_COLUMNS, "ahead", "issued_at", "odds")


def run(root: Path, options: Options, progress: Progress) -> Result:
    options.refuse(("state",), "a hub, whose folder already holds its whole history")
    options.refuse(_SETTLED_BY_THE_HUB, "a hub, whose tasks.json says what its columns are")
    options.refuse(("level",), "a hub, whose tasks.json says which quantiles to give")
    rule, promise, config = rule_of(options), promise_of(options), Config.read(root)
    destination = submission.Destination.of(config, options)
    if options.weights is not None:
        write.check(os.fspath(options.weights))
        _spare_the_hub(Path(options.weights), config, options)

    progress("Reading", 0, None)
    submitted = models.load(config, options, destination.model_id, destination.is_in(config))
    file_format = submission.file_format(config, submitted, options)
    truth = Truth.load(submitted.calendar, options)
    loss_for = _losses(options.loss, set(submitted.rows[TYPE].unique()))

    calendar = submitted.calendar
    combined, tracks = {}, {}
    for part in parts.split(submitted, truth, options):
        own = among(options, submitted.roster.experts, part.facts.experts)
        own = replace(own, loss=loss_for[part.output_type])
        combined[part.name] = part
        tracks[part.name] = learn_part(part, rule, promise, own, calendar, progress)

    frames, chances, notes = [], None, [*submitted.roster.notes, *truth.notes()]
    if sampled := {name: part.samples for name, part in combined.items() if part.samples is not None}:
        # A trajectory may run through several targets, so all the parts with samples are drawn from at once.
        learned = pl.concat(weights_of(combined[name], tracks[name]) for name in sampled)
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
        tracks[name] = as_written(part, tracks[name], issued, submitted, destination.model_id)
        summaries[name] = of_part(part, tracks[name], config)
    rows, unmet = submission.complete(calendar.to_write(pl.concat(frames)), config)

    main = max(
        summaries,
        key=lambda name: (name not in sampled, summaries[name]["scored"], summaries[name]["rounds"]),
    )
    progress("Writing", 0, None)
    with submission.staged(rows, calendar, destination, file_format, str(rule)) as (stage, files):
        summary = of_hub(summaries, main, submitted, destination, files, notes, [*truth.warnings(), *unmet])
        ensemble = Ensemble(destination.model_id, calendar, combined, tracks, rows, chances)
        result = Result({main: tracks[main]} | tracks, summary, ensemble, root)
        result.stage(stage, replace(options, decimal=None))  # A hub's numbers have a decimal point.
    return result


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
