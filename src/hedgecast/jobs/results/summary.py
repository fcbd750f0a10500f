"""The summary of a job, as plain data that is valid JSON."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np

from hedgecast.engine import Target
from hedgecast.hindsight import Verdict
from hedgecast.hindsight.summary import Summary as Summary
from hedgecast.hindsight.summary import intervals_judged, judged, judged_without
from hedgecast.hindsight.verdicts import quantiles
from hedgecast.jobs.intervals import missed_level
from hedgecast.jobs.results import set_aside
from hedgecast.messages import Message, listing, strict
from hedgecast.tables.facts import Facts
from hedgecast.tables.values.codes import count
from hedgecast.tracks import FORECAST, INTERVALS, LEARNED, Totals, Track, Tracks

_HEADING = ("rounds", "series", "experts", "kind", "rule", "loss_name")  # the keys that come first


def summarise(tracks: Tracks) -> Summary:
    """The summary of a table's tracks."""
    totals = {name: track.totals for name, track in tracks.items()}
    return assembled(setting(tracks), totals, tracks[FORECAST].verdict)


def assembled(setting: Summary, tracks: dict[str, Totals], verdict: Verdict) -> Summary:
    """A summary from its parts: the setting, the totals of each track, and the verdict on the forecasts."""
    totals = tracks[FORECAST]
    summary = {key: setting[key] for key in _HEADING}
    experts = setting["roles"]["experts"]
    summary |= certified(totals, experts) | judged(verdict, experts) | setting
    summary["promise"] = totals.promise and {
        **asdict(totals.promise),
        "reference": setting["reference"] or "mean",
    }
    forecasts, outcomes = totals.scores.set_aside.tolist()
    summary["set_aside"] = {
        "forecasts": forecasts + setting["set_aside"]["pending"],
        "outcomes": outcomes,
        "where": setting["set_aside"]["where"],
        "verdict": judged_without(verdict, experts),
    }
    if ends := [tracks[name] for name in (INTERVALS, LEARNED) if name in tracks]:
        issued = quantiles(ends[-1].scores, ends[-1].target)
        summary["quantiles"] = intervals_judged(replace(issued, crossed=ends[0].scores.crossed))
    return strict(summary | listing(setting["notes"], [*setting["warnings"], *missed_level(totals)]))


def setting(tracks: Tracks) -> Summary:
    """What was combined, how, and under which assumptions."""
    points = tracks[FORECAST]
    panel, (notes, guarded) = points.panel, set_aside.messages(points)
    facts, bands = panel.facts, tracks.get(LEARNED, points).panel.facts.bands
    return {
        "rounds": len(panel.rounds.outcomes),
        "series": count(panel.facts.series),
        "experts": len(panel.experts),
        "kind": panel.target.kind,
        "rule": str(points.rule),
        "loss_name": loss_name(panel.target),
        "roles": _roles(facts),
        "levels": bands.levels if bands else () if facts.classes else facts.levels,
        "classes": facts.classes,
        "reference": facts.reference and facts.reference.name,
        "by": panel.by,
        "pool": panel.pool,
        "timing": panel.timing,
        "set_aside": set_aside.found(points),
        "quantiles_from": [
            *(["experts"] if INTERVALS in tracks or panel.target.kind == "quantile" else []),
            *(["errors"] if LEARNED in tracks else []),
        ],
        "notes": [note for track in tracks.values() for note in track.panel.notes] + notes,
        "warnings": [*panel.warnings, *guarded, *_unpromised(points)],
    }


def loss_name(target: Target) -> str:
    """The loss with its setting, unless each quantile level is a setting of its own."""
    return target.loss.name if target.kind == "quantile" else str(target.loss)


def _unpromised(track: Track) -> list[Message]:
    """A warning on forecasts that are about to be used, and that the promise does not cover."""
    rounds = track.panel.rounds
    if track.promise is None or rounds.reference is None:
        return []
    lacking = np.any(np.isnan(rounds.reference) & ~np.isnan(track.predictions), axis=1)
    if not (live := int(np.count_nonzero(lacking & np.isnan(rounds.outcomes)))):
        return []
    text = (
        "Rounds with no outcome yet for which the reference gave no forecast: {rounds}. "
        "They were forecast by the rule alone, and the promise does not cover them."
    )
    return [Message("outside-the-promise", text, rounds=live)]


def certified(totals: Totals, experts: Sequence[str]) -> Summary:
    """The certificate. Its figures are sums over rounds, not means."""
    certificate, rival = totals.certificate, totals.certificate.rival
    return {
        "regret": certificate.regret,
        "regret_against": None
        if rival is None
        else {"expert": experts[rival], "loss": totals.scores.own_loss(rival)},
        "summed_loss": certificate.loss,
        "bound": certificate.bound,
        "drift": certificate.drift,
        "no_bound": certificate.why,
        "mean_bound": certificate.mean_bound,
        "mean_drift": certificate.mean_drift,
    }


def _roles(facts: Facts) -> Summary:
    roles = facts.roles
    named = ("layout", "outcome", "time", "origin", "known_at", "sample_weight", "series")
    return {
        **{
            role.rstrip("_"): getattr(roles, role)
            for role in (*named, "expert", "value", "quantile", "class_")
        },
        "experts": facts.experts,
        "unused": [*roles.rest, *roles.ignored],
    }
