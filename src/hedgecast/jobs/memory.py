"""The main job, on a table that fits in memory."""

from typing import Any

from hedgecast.jobs import guards
from hedgecast.jobs.learning import Progress, learn, rule_of
from hedgecast.jobs.results.result import Result
from hedgecast.jobs.results.summary import summarise
from hedgecast.tables.files import write
from hedgecast.tables.layouts import reading
from hedgecast.tables.options import Options
from hedgecast.tables.panel import Panel


def run(source: Any, options: Options, progress: Progress) -> Result:
    rule = rule_of(options)
    guards.check_writable(options)
    progress("Reading", 0, None)
    facts, layout = reading.gather(reading.load(source, options), options)
    guards.spare_inputs(source, options, layout)
    tracks = learn(Panel.of(facts, options, rule.pooled), rule, options, progress)
    progress("Scoring", 0, None)
    result = Result(tracks, summarise(tracks), layout, source)
    progress("Writing", 0, None)
    with write.staged() as stage:
        result.stage(stage, options)
    return result
