"""`combine`, and the choice of a job. A job's module is imported only when it is chosen."""

import logging
from dataclasses import fields, replace
from inspect import Parameter, Signature, cleandoc
from pathlib import Path
from textwrap import fill, indent
from typing import Any

from hedgecast.errors import WarningsError
from hedgecast.jobs import forks, memory
from hedgecast.jobs.learning import Progress, silent
from hedgecast.jobs.results.result import Result
from hedgecast.report import destination
from hedgecast.tables.files import folders
from hedgecast.tables.options import HUB_OPTIONS, Options


def combine(table: Any, **keywords: Any) -> Result:
    """Combine the forecasts in a table, each round from the outcomes known at its origin.

    `table` is a path or a Polars, pandas or Arrow frame, or a list to be stacked or joined. The keywords are
    the options of `hedgecast combine`, with underscores. Where the command takes text, Python also takes the
    thing itself: a list of names, a rule, a function as the loss, a dict of priors, a frame of outcomes, a
    `timedelta`, or a Dask client.

    >>> import polars as pl
    >>> table = pl.DataFrame({"time": [1, 2], "y": [12.0, None], "low": [10.0, 20.0], "high": [16.0, 24.0]})
    >>> combine(table, rule="mean").forecasts["hedgecast"].to_list()
    [13.0, 22.0]
    """
    options = Options.of(**keywords)
    result = run(table, options)
    warnings = result.summary["warnings"]
    for warning in warnings:
        logging.getLogger("hedgecast").warning(warning)
    if warnings and options.fail_on_warning:
        error = WarningsError(" ".join(warnings))
        error.result = result
        raise error
    return result


def _document(function: Any) -> None:
    """Put the fields of `Options` into a function's signature and docstring, for `help` and for notebooks."""
    keywords = [Parameter(one.name, Parameter.KEYWORD_ONLY, default=one.default) for one in fields(Options)]
    function.__signature__ = Signature([Parameter("table", Parameter.POSITIONAL_OR_KEYWORD), *keywords])
    entries = (
        f"{one.name} : {one.metadata.get('metavar', 'bool')}\n{indent(fill(one.metadata['help'], 100), '    ')}"
        for one in fields(Options)
    )
    function.__doc__ = "\n".join([cleandoc(function.__doc__ or ""), "", "Parameters", "----------", *entries])


_document(combine)


def run(source: Any, options: Options, progress: Progress | None = None) -> Result:
    """`combine`, for options that are already gathered."""
    forks.refuse_dead_threads()
    progress = progress or silent
    if options.state is None:
        options.refuse(("dry_run", "reissue"), "a job that has no --state")
    if options.report is not None:
        destination.check(options.report)
    if options.cluster is not None:
        from hedgecast.jobs.cluster import job as cluster

        return cluster.run(source, options, progress)
    folder = folders.only(source)
    if folder and folders.is_hub(folder):
        from hedgecast.jobs.hub import job as hub

        return hub.run(folder, options, progress)
    options.refuse(HUB_OPTIONS, "a table: it is for a folder with hub-config/tasks.json")
    if folder and options.output and folders.is_meant(options.output):
        folders.spare("--output", options.output, [folder])
        with folders.whole(Path(options.output), folders.is_part) as new:
            return run(source, replace(options, output=new / folders.PART.format(0)), progress)
    if options.state is not None:
        from hedgecast.jobs.daily import job as daily

        return daily.run(source, options, progress)
    return memory.run(source, options, progress)
