"""A hub's summary: the usual one for each target and output type, and what became of the files."""

from dataclasses import replace

import numpy as np
import polars as pl

from hedgecast.compiled import Floats
from hedgecast.hindsight.league import League
from hedgecast.jobs.results.summary import Summary, summarise
from hedgecast.messages import Message, count, listing
from hedgecast.tables.hub.config import MODEL, ROUND, TYPE, Config
from hedgecast.tables.hub.models import Submitted
from hedgecast.tables.hub.parts import Part
from hedgecast.tables.hub.submission import Destination, Files
from hedgecast.tables.vocabulary import COMBINED
from hedgecast.tracks import FORECAST, Track

ROUNDING = 1e-9


def as_written(part: Part, track: Track, issued: Floats, submitted: Submitted, model_id: str) -> Track:
    """A part's track with the values that are written, with what is to be said of them, and with its league."""
    at, run, panel = (part.layout.round, part.layout.part), track.run, track.panel
    notes = list(panel.notes)
    moved = np.count_nonzero(~np.isclose(issued[at], run.predictions[at], ROUNDING, 0))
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
    # If an earlier ensemble of our name is the reference, it keeps that name.
    ours = COMBINED if model_id in part.by_model else model_id
    league = League({ours: issued} | part.by_model, ours, submitted.roster.baseline)
    panel = replace(panel, notes=tuple(notes), warnings=tuple(warnings))
    return replace(
        track, panel=panel, predictions=issued, league=league if part.facts.kind == "quantile" else None
    )


def of_part(part: Part, track: Track, config: Config) -> Summary:
    summary, league = summarise({FORECAST: track}), track.league
    target = dict(zip(config.target_columns, part.key, strict=False))
    scores = (
        league.scores(track.panel.rounds.outcomes, part.facts.levels)
        if league and summary["scored"]
        else None
    )
    return {"name": part.name, "target": target, TYPE: part.output_type, **summary, "league": scores}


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
            "different. If the file is the ensemble's own and may still be replaced, delete it and rerun."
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
