"""The main job, on a table that fits in memory."""

from typing import Any

from hedgecast.jobs import guards
from hedgecast.jobs.learning import Progress, learn, rule_of
from hedgecast.jobs.results.result import Result
from hedgecast.jobs.results.summary import summarise
from hedgecast.ledger import exported
from hedgecast.tables import reading
from hedgecast.tables.files import write
from hedgecast.tables.options import Options, several
from hedgecast.tables.panel import Panel


def run(source: Any, options: Options, progress: Progress) -> Result:
    rule = rule_of(options)
    guards.check_writable(options)
    progress("Reading", 0, None)
    table = reading.load(source, options)
    if exported.is_export(table):
        (table, options), source = exported.restored(table, options), several(source)
    facts, layout = reading.gather(table, options)
    guards.spare_inputs(source, options, layout)
    tracks = learn(Panel.of(facts, options, rule.pooled), rule, options, progress)
    progress("Scoring", 0, None)
    result = Result(tracks, summarise(tracks), layout, source)
    progress("Writing", 0, None)
    with write.staged() as stage:
        result.stage(stage, options)
    return result
