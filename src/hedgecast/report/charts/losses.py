"""Did combining help?"""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from hedgecast.messages import count
from hedgecast.report import style
from hedgecast.report.style import Chart, change, label
from hedgecast.report.view import View
from hedgecast.report.wording import rankings
from hedgecast.report.wording.losses import against, marked

MOST_RANKED = 20
MOST_SKILLS = 40
LEAST_COVERAGE = 0.8  # Below this, too much of an expert's loss is that of the mean, which stands in for it.
BEST = 6  # experts who are drawn of more than that, beside those who have a colour


class Entry(NamedTuple):
    name: str
    loss: float
    colour: str
    hindsight: bool = False
    bold: bool = False
    capped: int = 0
    rank: str = ""  # among the experts, where some are left out


def loss_title(view: View) -> str:
    return f"Mean {view.summary['loss_name']} loss per round"


def ranking(view: View) -> Chart | None:
    verdict = view.verdict
    if verdict.best_mix is None:
        return None
    entries, left_out = _entries(view)
    base = verdict.mean if np.isfinite(verdict.mean) else 0.0
    lengths = np.array([entry.loss for entry in entries]) - base
    # One wild expert must not flatten the bars that the reader came for.
    sizes = np.abs(lengths[np.isfinite(lengths)])
    needed = [abs(length) for length, entry in zip(lengths, entries, strict=True) if entry.bold or length < 0]
    reach = 2.5 * max(np.median(sizes) if sizes.size else 0.0, *filter(np.isfinite, needed), 0.0) or 1.0
    figures, names = [], []
    for entry, length, name in zip(entries, lengths, style.labels([e.name for e in entries]), strict=True):
        share = against(entry.loss, base) if length else ""
        figures.append(marked(entry.loss, entry.capped) + (f" ({share})" if share else ""))
        names.append(
            (f"<b>{name}</b>" if entry.bold else entry.rank + name) + (" *" if entry.hindsight else "")
        )
    hatching = {"shape": ["/" if entry.hindsight else "" for entry in entries], "solidity": 0.6, "size": 6}
    marks = style.bars(
        np.minimum(lengths, reach),
        [entry.colour for entry in entries],
        [f"{label(entry.name, 80)}: {figure}" for entry, figure in zip(entries, figures, strict=True)],
        base=base,
        marker={"pattern": hatching},
        text=["off the scale ▸" if length > reach else "" for length in lengths],
        textposition="inside",
        textangle=0,
    )
    said = ["Lower is better. Bars and percentages are measured from the plain mean."] if base else []
    said.append("The best expert and the best fixed mix could be picked only afterwards.")
    if (verdict.awake < verdict.scored).any():
        said.append("Where an expert has no forecast, the mean of the others stands in for it.")
    ends = style.padded(base + np.minimum(lengths, reach), base)
    x = style.titled(loss_title(view), zeroline=False, range=ends)
    title, caption = "Every forecast, ranked (* in hindsight)", " ".join([*said, *left_out])
    return style.ranked_bars(title, caption, marks, names, figures, x, shapes=[style.upright(base)])


def _entries(view: View) -> tuple[list[Entry], list[str]]:
    """Who is drawn, best first, and sentences on the experts who are not."""
    verdict, names, said = view.verdict, view.panel.experts, []
    assert verdict.best_mix is not None
    ranked = [i for i in verdict.experts.argsort(kind="stable").tolist() if verdict.awake[i]]
    places = {name: place for place, name in enumerate(rankings.ranked(view.summary), 1)}
    drawn = ranked
    if rankings.by_skill(view.summary):
        drawn = [i for i in ranked if verdict.coverage[i] >= LEAST_COVERAGE or i == verdict.best_expert]
        if len(drawn) < len(ranked):
            said.append(
                f"Experts who forecast under {LEAST_COVERAGE:.0%} of the rounds are ranked in the next chart."
            )
    numbered = len(drawn) > MOST_RANKED and not rankings.by_skill(view.summary)
    if len(drawn) > MOST_RANKED:
        beaten = np.count_nonzero(verdict.experts[drawn] > verdict.combined)
        said.append(
            f"hedgecast did better than {beaten:,} of {len(drawn):,} experts. "
            "Drawn are the best, the most trusted and the worst."
        )
        drawn = [i for i in drawn if i in {*drawn[:BEST], *view.colours, drawn[-1]}]
    capped = Counter(verdict.capped)
    entries = [
        Entry("hedgecast", verdict.combined, style.OURS, bold=True, capped=capped["combined"]),
        Entry("plain mean", verdict.mean, style.PLAIN, bold=True, capped=capped["mean"]),
        Entry("median", verdict.median, style.PLAIN, bold=True, capped=capped["median"]),
        Entry("best fixed mix", verdict.best_mix.loss, style.PLAIN, True, True, capped["mean"]),
    ]
    if verdict.reference is not None:
        entries.append(
            Entry("reference", verdict.reference, style.WORSE, bold=True, capped=capped["reference"])
        )
    for i in drawn:
        colour, rank = view.colours.get(i, style.OTHERS), f"{places[names[i]]}. " if numbered else ""
        best, caps = i == verdict.best_expert, verdict.experts_capped[i]
        entries.append(Entry(names[i], verdict.experts[i], colour, best, capped=caps, rank=rank))
    return sorted(entries, key=lambda entry: entry.loss), said


def skill(view: View) -> Chart | None:
    if not rankings.by_skill(view.summary):
        return None
    verdict, names = view.verdict, view.panel.experts
    ranked = [i for i in verdict.skill.argsort(kind="stable").tolist() if verdict.awake[i]]
    shown = ranked[:MOST_SKILLS]
    figures = [f"{verdict.skill[i]:.2f} ({count(verdict.awake[i], 'round')})" for i in shown]
    marks = style.bars(
        np.minimum(verdict.skill[shown], 3) - 1,
        [view.colours.get(i, style.OTHERS) for i in shown],
        [f"{label(names[i], 80)}: {figure}" for i, figure in zip(shown, figures, strict=True)],
        base=1,
    )
    caption = (
        "Some forecasts are missing or were set aside, so each pair is compared on the rounds that both have. "
        "Lower is better, and 1 is average. A place won on few rounds may be luck."
    )
    if len(shown) < len(ranked):
        caption += f" These are the best {len(shown)} of {len(ranked):,}."
    places = [f"{place}. {name}" for place, name in enumerate(style.labels([names[i] for i in shown]), 1)]
    x, title = style.titled("Relative skill", zeroline=False), "The experts, ranked on shared rounds"
    return style.ranked_bars(title, caption, marks, places, figures, x, shapes=[style.upright(1)])


def _race(view: View, title: str, caption: str, y: dict[str, Any], traces: list[style.Trace]) -> Chart:
    """A line for each forecast, in a range that the first rounds' noise and the worst experts do not stretch."""
    experts = sorted(traces[: len(view.colours)], key=lambda trace: np.fmin(trace["y"][-1], np.inf))
    settled = [trace["y"][trace["y"].size // 10 :] for trace in experts[:3] + traces[len(experts) :]]
    caption += " Double-click to see lines that leave the chart."
    return Chart(title, caption, traces, view.axis.layout, y | {"range": style.padded(*settled, share=0.15)})


def running_loss(view: View) -> Chart | None:
    if not view.counted.any():
        return None
    caption = "Each point is the mean loss of all rounds up to that time."
    return _race(view, "Mean loss so far", caption, style.titled(loss_title(view)), view.running_losses)


def lead(view: View) -> Chart | None:
    mean = view.running_losses[-2]["y"]
    if np.isnan(change(mean, mean)).all():
        return None
    return _race(
        view,
        "Loss so far, against the plain mean",
        "Below the dashed line, a forecast has done better than the plain mean over all rounds up to that time.",
        style.titled("Loss so far, against the mean", tickformat=".3~%"),
        [trace | {"y": change(trace["y"], mean)} for trace in view.running_losses],
    )
