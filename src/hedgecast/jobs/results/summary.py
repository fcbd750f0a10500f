"""The summary of a job, as plain data that is valid JSON."""

from dataclasses import asdict
from typing import Any

from hedgecast.engine import Certificate
from hedgecast.hindsight import Verdict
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


def judged(verdict: Verdict, experts: tuple[str, ...]) -> Summary:
    """The verdict. Its losses are means per scored round."""
    mix, series, chance = verdict.best_mix, verdict.series, verdict.chance
    shares = [None] * len(experts) if mix is None else mix.weights.tolist()
    losses = zip(
        experts,
        verdict.experts.tolist(),
        verdict.awake.tolist(),
        verdict.coverage.tolist(),
        shares,
        strict=True,
    )
    return {
        "scored": verdict.scored,
        "not_scored": {
            "no_outcome": verdict.no_outcome,
            "no_forecast": verdict.asleep,
            "loss_undefined": verdict.undefined,
        },
        "loss": {
            "combined": verdict.combined,
            "mean": verdict.mean,
            "median": verdict.median,
            "best_expert": verdict.best_expert_loss,
            "best_mix": mix and mix.loss,
        },
        "hindsight": ["best_expert", "best_mix"],
        "best_expert": None if verdict.best_expert is None else experts[verdict.best_expert],
        "best_mix": mix and {"kind": "convex", "exact": bool(mix.exact)},
        "against_mean": {
            "result": verdict.against_mean if verdict.scored else None,
            "chance": chance and {**asdict(chance), "significant": chance.significant},
            "series": {"scored": series.scored, "won": series.won, "lost": series.lost},
        },
        "by_expert": {
            name: {
                "loss": loss if awake else None,
                "rounds": awake,
                "coverage": coverage,
                "best_mix_weight": share,
            }
            for name, loss, awake, coverage, share in losses
        },
        "quantiles": intervals_judged(verdict),
    }


def intervals_judged(verdict: Verdict) -> Summary | None:
    found = verdict.quantiles
    if found is None:
        return None
    return {
        "interval_score": {"combined": found.interval_score, "mean": found.mean_interval_score},
        "coverage": [asdict(interval) for interval in found.intervals],
        "crossed": found.crossed,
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
        "by": panel.by,
        "pool": panel.pool,
        "timing": panel.timing,
        "notes": panel.notes,
        "warnings": panel.warnings,
    }
