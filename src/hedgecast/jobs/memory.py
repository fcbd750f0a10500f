"""The main job, on a table that fits in memory."""

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from hedgecast import rules
from hedgecast.errors import SettingError
from hedgecast.jobs.learning import Progress, learn
from hedgecast.jobs.results.result import Result
from hedgecast.jobs.results.summary import summarise
from hedgecast.report import destination
from hedgecast.tables.files import folders, write
from hedgecast.tables.layouts import gathering
from hedgecast.tables.layouts.wide import Wide
from hedgecast.tables.options import Options
from hedgecast.tables.panel import Panel


def combine(table: Any, **keywords: Any) -> Result:
    """Combine the forecasts in a table, each round from the outcomes known at its origin.

    `table` is a path or a Polars, pandas or Arrow frame, or a list of them to be stacked. The keywords are
    the options of `hedgecast combine`, with underscores: see `hedgecast.tables.options.Options`.

    >>> import polars as pl
    >>> table = pl.DataFrame({"time": [1, 2], "y": [12.0, None], "low": [10.0, 20.0], "high": [16.0, 24.0]})
    >>> combine(table, rule="mean").forecasts["hedgecast"].to_list()
    [13.0, 22.0]
    """
    result = run(table, Options.of(**keywords))
    for warning in result.summary["warnings"]:
        logging.getLogger("hedgecast").warning(warning)
    return result


def run(source: Any, options: Options, progress: Progress | None = None) -> Result:
    """`combine`, for options that are already gathered."""
    tell = progress or (lambda stage, done, total: None)
    if options.report is not None:
        destination.check(options.report)
    if options.cluster is not None:
        from hedgecast.jobs.cluster import job as cluster

        return cluster.run(source, options, tell)  # type: ignore[return-value]
    folder = folders.only(source)
    if folder and folders.is_hub(folder):
        from hedgecast.jobs.hub import job as hub

        options.refuse(("state",), "a hub, whose folder already holds its whole history")
        return hub.run(folder, options, tell)
    options.refuse(("model_id", "file_format"), "a table: it is for a folder with hub-config/tasks.json")
    if folder and options.output and folders.is_meant(options.output):
        folders.spare("--output", options.output, [folder])
        with folders.whole(Path(options.output), folders.is_part) as new:
            return run(source, replace(options, output=new / folders.PART.format(0)), tell)
    rule = rules.resolve(options.rule or "auto")
    for path in (options.output, options.weights):
        if path is not None:
            write.check(os.fspath(path))
    if options.state is not None:
        from hedgecast.jobs.daily import job as daily

        return daily.run(source, options, tell, lambda wide: _spare_inputs(source, options, wide))
    tell("Reading", 0, None)
    facts, layout = gathering.gather(gathering.load(source, options), options)
    _spare_inputs(source, options, extends=isinstance(layout, Wide))
    points, bands = learn(Panel.of(facts, options, rule.pooled), rule, options, tell)
    tell("Scoring", 0, None)
    result = Result(points, bands, summarise(points, bands), layout, source)
    tell("Writing", 0, None)
    with write.staged() as stage:
        result.stage(stage, options)
    return result


def _spare_inputs(source: Any, options: Options, extends: bool) -> None:
    """An output may replace an input only if it `extends` it, so that nothing is lost."""
    sources = list(source) if isinstance(source, list | tuple) else [source]
    for option, path, spared in (
        ("--weights", options.weights, [options.outcome_file, *sources]),
        ("--output", options.output, [options.outcome_file, *([] if extends else sources)]),
    ):
        inputs = {Path(one).resolve() for one in spared if isinstance(one, str | os.PathLike) and one != "-"}
        if path is not None and Path(path).resolve() in inputs:
            raise SettingError(f"{option} {path} would overwrite an input. Choose another path.")
        folders.spare(option, path, sources)
