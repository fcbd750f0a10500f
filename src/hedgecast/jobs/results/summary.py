"""The summary of a job, as plain data that is valid JSON."""

from typing import Any

from hedgecast.engine import Certificate
from hedgecast.hindsight import Verdict
from hedgecast.hindsight.summary import intervals_judged, judged
from hedgecast.messages import listing, strict
from hedgecast.tables.panel import Panel
from hedgecast.tables.values.codes import count
from hedgecast.tracks import FORECAST, INTERVALS, Totals, Tracks

Summary = dict[str, Any]
_HEADING = ("rounds", "series", "experts", "kind", "rule", "loss_name")  # the keys that come first


def summarise(tracks: Tracks) -> Summary:
    """The summary of a table's tracks."""
    verdicts = {name: track.verdict for name, track in tracks.items()}
    return assembled(setting(tracks), tracks[FORECAST].totals, verdicts)


def assembled(setting: Summary, totals: Totals, verdicts: dict[str, Verdict]) -> Summary:
    """A summary from its parts: the setting, the totals of the forecasts, and the verdict on each track."""
    summary = {key: setting[key] for key in _HEADING}
    summary |= (
        certified(totals.certificate) | judged(verdicts[FORECAST], setting["roles"]["experts"]) | setting
    )
    if INTERVALS in verdicts:
        summary["quantiles"] = intervals_judged(verdicts[INTERVALS])
    return strict(summary | listing(setting["notes"], setting["warnings"]))


def setting(tracks: Tracks) -> Summary:
    """What was combined, how, and under which assumptions."""
    panel = tracks[FORECAST].panel
    return {
        "rounds": len(panel.rounds.outcomes),
        "series": count(panel.facts.series),
        "experts": len(panel.experts),
        "kind": panel.target.kind,
        "rule": str(tracks[FORECAST].rule),
        "loss_name": panel.target.loss.name if panel.target.kind == "quantile" else str(panel.target.loss),
        **assumed(panel),
        "notes": [note for track in tracks.values() for note in track.panel.notes],
    }


def certified(certificate: Certificate) -> Summary:
    """The certificate. Its figures are sums over rounds, not means."""
    return {
        "regret": certificate.regret,
        "bound": certificate.bound,
        "drift": certificate.drift,
        "no_bound": certificate.why,
        "mean_bound": certificate.mean_bound,
    }


def assumed(panel: Panel) -> Summary:
    """The roles and the timing that were taken, and whatever else the user should know."""
    facts, roles = panel.facts, panel.facts.roles
    return {
        "roles": {
            "layout": roles.layout,
            **{role: getattr(roles, role) for role in ("outcome", "time", "origin", "known_at")},
            "series": roles.series,
            **{role.rstrip("_"): getattr(roles, role) for role in ("expert", "value", "quantile", "class_")},
            "experts": facts.experts,
            "unused": [*roles.rest, *roles.ignored],
        },
        "levels": facts.bands.levels if facts.bands else () if facts.classes else facts.levels,
        "classes": facts.classes,
        "reference": facts.reference and facts.reference.name,
        "by": panel.by,
        "pool": panel.pool,
        "timing": panel.timing,
        "notes": panel.notes,
        "warnings": panel.warnings,
    }
