"""A verdict as plain data: its part of a job's summary."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from hedgecast.hindsight.matchups import Comparison
from hedgecast.hindsight.verdicts import Quantiles, Verdict

Summary = dict[str, Any]


def judged(verdict: Verdict, experts: Sequence[str]) -> Summary:
    """The verdict. Its losses are means per scored round."""
    mix, reference = verdict.best_mix, verdict.with_reference
    by_expert = {
        "loss": [
            loss if n else None for loss, n in zip(verdict.experts.tolist(), verdict.awake, strict=True)
        ],
        "rounds": verdict.awake.tolist(),
        "coverage": verdict.coverage.tolist(),
        "relative_skill": verdict.skill.tolist(),
        "best_mix_weight": [None] * len(experts) if mix is None else mix.weights.tolist(),
        "capped": verdict.experts_capped.tolist(),
    }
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
            **({"reference": verdict.reference} if reference else {}),
            "best_expert": verdict.best_expert_loss,
            "best_mix": mix and mix.loss,
        },
        "capped": verdict.capped,
        "metrics": {name: asdict(metrics) for name, metrics in verdict.metrics.items()},
        "hindsight": ["best_expert", "best_mix"],
        "best_expert": None if verdict.best_expert is None else experts[verdict.best_expert],
        "best_mix": mix and {"kind": "convex", "exact": bool(mix.exact)},
        "against_mean": compared(verdict.with_mean),
        "against_reference": reference and compared(reference),
        "by_expert": {
            name: {key: values[i] for key, values in by_expert.items()} for i, name in enumerate(experts)
        },
        "quantiles": intervals_judged(verdict.quantiles),
    }


def judged_without(verdict: Verdict, experts: Sequence[str]) -> Summary | None:
    """The verdict without the cells that a guard set aside, under the same keys; None if there are no such cells."""
    if verdict.rest is None:
        return None
    return {key: value for key, value in judged(verdict.rest, experts).items() if key != "not_scored"}


def compared(comparison: Comparison) -> Summary:
    """How we did against one rival, on the rounds that both forecast."""
    series, chance = comparison.series, comparison.chance
    return {
        "result": comparison.result if series.scored else None,
        "rounds": comparison.rounds,
        "loss": {"combined": comparison.combined, "rival": comparison.rival},
        "relative_loss": series.relative_loss,
        "chance": chance and {**asdict(chance), "significant": chance.significant},
        "series": {"scored": series.scored, "won": series.won, "lost": series.lost},
    }


def intervals_judged(found: Quantiles | None) -> Summary | None:
    if found is None:
        return None
    scores = {"combined": found.interval_score, "mean": found.mean_interval_score}
    return {
        "interval_score": None if found.interval_score is None else scores,
        "coverage": [asdict(interval) for interval in found.intervals],
        "crossed": found.crossed,
    }
