"""The summary of a job, as plain data that is valid JSON."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from hedgecast.engine.certificate import Certified
from hedgecast.hindsight import Verdict
from hedgecast.jobs.learning import Played
from hedgecast.tables.panel import Panel
from hedgecast.tables.values.codes import count

Summary = dict[str, Any]


def summarise(played: Played, bands: Played | None = None) -> Summary:
    panel = played.panel
    summary = {
        **heading(played),
        **certified(played.run),
        **judged(played.verdict, panel.experts),
        **assumed(panel),
    }
    if bands is not None:
        summary["quantiles"] = intervals_judged(bands.verdict)
        summary["notes"] += bands.panel.notes
    return strict(summary)


def heading(played: Played) -> Summary:
    panel = played.panel
    return {
        "rounds": len(panel.rounds.outcomes),
        "series": count(panel.facts.series),
        "experts": len(panel.experts),
        "kind": panel.target.kind,
        "rule": str(played.rule),
        "loss_name": panel.target.loss.name if panel.target.kind == "quantile" else str(panel.target.loss),
    }


def certified(run: Certified) -> Summary:
    """The certificate. Its figures are sums over rounds, not means."""
    return {
        "regret": run.regret,
        "bound": run.bound,
        "drift": run.drift,
        "no_bound": run.why,
        "mean_bound": run.mean_bound,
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


def strict(value: Any) -> Any:
    """A value in JSON's types. NaN becomes None, and infinity the text "Infinity", which `float` reads."""
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value
