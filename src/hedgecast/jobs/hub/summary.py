"""A hub's summary: the usual one for each target and output type, and what became of the files."""

import numpy as np
import polars as pl

from hedgecast.hindsight.league import league
from hedgecast.jobs.results.summary import Summary
from hedgecast.messages import Message, count, listing
from hedgecast.tables.hub.config import MODEL, ROUND, TYPE
from hedgecast.tables.hub.models import Submitted
from hedgecast.tables.hub.parts import Part
from hedgecast.tables.hub.submission import Destination, Files
from hedgecast.tables.roles import COMBINED
from hedgecast.tracks import Track

ROUNDING = 1e-9


def of_part(part: Part, track: Track, summary: Summary, submitted: Submitted, model_id: str) -> Summary:
    at, run = (part.layout.round, part.layout.part), track.run
    notes = list(track.panel.notes)
    moved = np.count_nonzero(~np.isclose(track.predictions[at], run.predictions[at], ROUNDING, 0))
    if part.samples is not None:
        text = (
            "The weights are learned from the quantiles of each model's samples. Losses are of the quantiles of "
            "the samples drawn; regret and its bound are of the combined quantiles, which are not written."
        )
        notes.append(Message("hub-samples-drawn", text))
    elif moved and part.output_type != "pmf":
        text = (
            f"Values moved to fit the limits or the type in tasks.json: {moved:,}. "
            "Losses are of the values as written; regret and its bound are of those before."
        )
        notes.append(Message("hub-values-moved", text))
    if (
        part.samples is None
        and run.offsets is not None
        and (abs(run.offsets[at]) > ROUNDING * abs(run.predictions[at])).any()
    ):
        text = (
            "The rule also shifts the weighted mean, so the weights alone do not give the ensemble. "
            "With a rule such as mlpoly they do, once any quantiles are sorted."
        )
        notes.append(Message("hub-weights-incomplete", text))
    warnings, audit = list(track.panel.warnings), run.promise
    if part.standing is not None and audit and (audit.worst_ratio or 0) > (1 + audit.share) * (1 + ROUNDING):
        text = (
            "Files that were issued earlier broke the promise: they were made without it, or before the reference "
            "or a late model had come. The reference is issued for as long as we are over the limit."
        )
        warnings.append(Message("hub-promise-broken-earlier", text))
    target = dict(zip(submitted.calendar.config.target_columns, part.key, strict=False))
    table = None
    if part.facts.kind == "quantile" and summary["scored"]:
        # If an earlier ensemble of our name is the reference, it keeps that name.
        ours = COMBINED if model_id in part.by_model else model_id
        forecasts, outcomes = {ours: track.predictions} | part.by_model, track.panel.rounds.outcomes
        table = league(forecasts, outcomes, part.facts.levels, submitted.roster.baseline)
    heading = {"name": part.name, "target": target, TYPE: part.output_type}
    return heading | summary | {"league": table} | listing(notes, warnings)


def of_hub(
    parts: dict[str, Summary],
    main: str,
    submitted: Submitted,
    to: Destination,
    files: Files,
    notes: list[Message],
    warnings: list[Message],
) -> Summary:
    """The main part's summary, with all of them under `parts`, and everyone's warnings."""
    roster, warnings = submitted.roster, [*submitted.warnings, *warnings]
    if files.outdated:
        text = (
            f"{files.outdated} was kept as it was issued, but the ensemble for that round would now be "
            "different. To issue it again, delete it and rerun."
        )
        warnings.append(Message("hub-submission-outdated", text))
    calendar, rounds = submitted.calendar, [*submitted.calendar.origins]
    present = dict(submitted.rows.group_by(ROUND).agg(pl.n_unique(MODEL)).iter_rows())
    before = present[rounds[max(rounds.index(calendar.due) - 1, 0)]]
    if 2 * present[calendar.due] < before:
        text = (
            f"Only {count(present[calendar.due], 'model')} forecast in round {calendar.due}, where the "
            f"round before had {before}. If it is not due yet, name the one that is with --round."
        )
        warnings.append(Message("hub-few-models", text))
    hub = {
        MODEL: to.model_id,
        "models": roster.experts,
        "own_output": roster.own,
        "ensembles": roster.ensembles,
        "reference": roster.reference,
        "not_combined": submitted.other_types,
        "round": calendar.due,
        "models_in_round": present[calendar.due],
        "metadata_draft": to.draft and str(to.draft),
        "folder": None if to.folder is None else str(to.folder),
        "written": [path.name for path in files.written],
        "kept": [path.name for path in files.kept],
        "notes": list(map(str, notes)),
        "warnings": list(map(str, warnings)),
    }
    own = [Message(one["code"], one["text"]) for one in parts[main]["messages"] if one["level"] == "note"]
    named = [
        Message(one["code"], f"{part['name']}: {one['text']}")
        for part in parts.values()
        for one in part["messages"]
        if one["level"] == "warning"
    ]
    return {
        **parts[main],
        **listing([*notes, *own], [*warnings, *named]),
        "hub": hub,
        "parts": [*parts.values()],
    }
