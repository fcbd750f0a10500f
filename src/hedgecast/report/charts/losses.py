"""Did combining help?"""

from typing import NamedTuple

import numpy as np

from hedgecast.compiled import Floats
from hedgecast.report import style, wording
from hedgecast.report.record import Record, change, ratio
from hedgecast.report.style import Chart, label

MOST_RANKED = 20
BEST = 6  # experts who are drawn of more than that, beside those who have a colour


class Entry(NamedTuple):
    name: str
    loss: float
    colour: str
    hindsight: bool = False
    bold: bool = False
    rank: str = ""  # among the experts, where some are left out


def loss_title(record: Record) -> str:
    return f"Mean {record.summary['loss_name']} loss per round"


def ranking(record: Record) -> Chart | None:
    verdict = record.track.verdict
    if not verdict.scored:
        return None
    entries, left_out = _entries(record)
    losses = np.array([entry.loss for entry in entries])
    base = verdict.mean if np.isfinite(verdict.mean) else 0.0
    lengths = losses - base
    # One wild expert must not flatten the bars that the reader came for.
    sizes = np.abs(lengths[np.isfinite(lengths)])
    needed = [abs(length) for length, entry in zip(lengths, entries, strict=True) if entry.bold or length < 0]
    reach = 2.5 * max(np.median(sizes) if sizes.size else 0.0, *filter(np.isfinite, needed), 0.0) or 1.0
    figures = [
        wording.number(entry.loss)
        + (f" ({share})" if length and (share := wording.against(entry.loss, base)) else "")
        for entry, length in zip(entries, lengths, strict=True)
    ]
    names = [
        (f"<b>{label(entry.name)}</b>" if entry.bold else entry.rank + label(entry.name, 20))
        + " *" * entry.hindsight
        for entry in entries
    ]
    marks = style.bars(
        np.minimum(lengths, reach),
        [entry.colour for entry in entries],
        [f"{label(entry.name, 80)}: {figure}" for entry, figure in zip(entries, figures, strict=True)],
        base=base,
        marker={
            "pattern": {"shape": ["/" * entry.hindsight for entry in entries], "solidity": 0.6, "size": 6}
        },
        text=["off the scale ▸" * bool(length > reach) for length in lengths],
        textposition="inside",
        textangle=0,
    )
    anchor, column = style.beside(figures)
    caption = "Lower is better. Bars and percentages are measured from the plain mean. " * bool(
        np.isfinite(verdict.mean)
    )
    caption += "The best expert and the best fixed mix could be picked only afterwards."
    if (verdict.awake < verdict.scored).any():
        caption += " Where an expert has no forecast, the mean of the others stands in for it."
    if left_out:
        beaten = np.count_nonzero((verdict.experts > verdict.combined) & (verdict.awake > 0))
        caption += (
            f" hedgecast did better than {beaten:,} of the {np.count_nonzero(verdict.awake):,} experts. "
            "Drawn, with their ranks, are the best, the most trusted and the worst."
        )
    rule = {"type": "line", "x0": base, "x1": base, "y0": 0, "y1": 1, "yref": "paper"}
    return Chart(
        "Every forecast, ranked (* in hindsight)",
        caption,
        [marks, anchor],
        style.titled(
            loss_title(record), zeroline=False, range=style.padded(base + np.minimum(lengths, reach), base)
        ),
        style.listing(names),
        70 + 24 * len(entries),
        column | {"shapes": [rule | {"line": {"color": style.PLAIN, "width": 1.5, "dash": "dash"}}]},
    )


def _entries(record: Record) -> tuple[list[Entry], int]:
    """Who is drawn, best first, and how many experts are not."""
    verdict, names = record.track.verdict, record.panel.experts
    ranked = [i for i in verdict.experts.argsort(kind="stable").tolist() if verdict.awake[i]]
    ranks = dict.fromkeys(ranked, "")
    if len(ranked) > MOST_RANKED:
        drawn = {*ranked[:BEST], *record.colours, ranked[-1]}
        ranks = {i: f"{place}. " for place, i in enumerate(ranked, 1) if i in drawn}
    entries = [
        Entry("hedgecast", verdict.combined, style.OURS, bold=True),
        Entry("plain mean", verdict.mean, style.PLAIN, bold=True),
        Entry("median", verdict.median, style.PLAIN, bold=True),
        *(
            [Entry("best fixed mix", verdict.best_mix.loss, style.PLAIN, True, True)]
            if verdict.best_mix
            else []
        ),
        *(
            Entry(
                names[i],
                verdict.experts[i],
                record.colours.get(i, style.OTHERS),
                i == verdict.best_expert,
                rank=rank,
            )
            for i, rank in ranks.items()
        ),
    ]
    return sorted(entries, key=lambda entry: entry.loss), len(ranked) - len(ranks)


def _running(record: Record) -> tuple[Floats, Floats, Floats, dict[int, Floats]]:
    """The ends of the periods that have scores, and the mean loss so far: ours, the mean's, the experts'."""
    periods = record.periods
    rounds = periods.sums(record.scored)

    def so_far(forecast: Floats) -> Floats:
        return ratio(periods.sums(record.losses(forecast)).cumsum(), rounds.cumsum())[rounds > 0]

    experts = {i: so_far(record.expert(i)) for i in record.colours}
    return periods.last[rounds > 0], so_far(record.ours), so_far(record.mean), experts


def _race(
    record: Record, times: Floats, ours: Floats, mean: Floats, experts: dict[int, Floats]
) -> list[style.Trace]:
    x, names = record.axis.shown(times), record.panel.experts
    lines = [style.line(names[i], x, values, record.colours[i]) for i, values in experts.items()]
    return [*lines, style.plain(x, mean), style.ours(x, ours)]


def _settled(ours: Floats, mean: Floats, experts: dict[int, Floats]) -> list[float] | None:
    """A range that the first rounds' noise and the worst experts do not stretch."""
    better = sorted(experts.values(), key=lambda values: np.nan_to_num(values[-1], nan=np.inf))
    shown = [ours, mean, *better[:3]]
    return style.padded(*(values[values.size // 10 :] for values in shown), share=0.15)


def running_loss(record: Record) -> Chart | None:
    if not record.scored.any():
        return None
    times, ours, mean, experts = _running(record)
    return Chart(
        "Mean loss so far",
        "Each point is the mean loss of all rounds up to that time. Double-click to see lines that leave the chart.",
        _race(record, times, ours, mean, experts),
        record.axis.layout,
        style.titled(loss_title(record), range=_settled(ours, mean, experts)),
    )


def lead(record: Record) -> Chart | None:
    if not record.scored.any():
        return None
    times, ours, mean, experts = _running(record)
    lines = change(ours, mean), change(mean, mean), {i: change(values, mean) for i, values in experts.items()}
    if np.isnan(lines[0]).all():
        return None
    return Chart(
        "Loss so far, against the plain mean",
        "Below the dashed line, a forecast has done better than the plain mean over all rounds up to that time. "
        "Double-click to see lines that leave the chart.",
        _race(record, times, *lines),
        record.axis.layout,
        style.titled("Loss so far, against the mean", tickformat=".3~%", range=_settled(*lines)),
    )
