"""A summary as text for the terminal."""

import textwrap
from collections.abc import Iterable, Sequence

from hedgecast.hindsight.summary import Summary
from hedgecast.messages import count, listed, safe
from hedgecast.report.wording import assumptions, findings, guarantees, rankings
from hedgecast.report.wording.rankings import MOST_EXPERTS
from hedgecast.tables.vocabulary import COMBINED

WIDTH = 100


def describe(summary: Summary) -> str:
    """A short text for people. A hub's has what became of its files, and then each of its parts."""
    if "hub" not in summary:
        return paragraphs(_one_track(summary))
    hub = summary["hub"]
    sections = [[f"The ensemble {hub['model_id']}"], labelled([*_hub(summary), *remarks(hub)])]
    for part in sorted(summary["parts"], key=lambda part: -part["scored"]):
        sections += [[safe(f"== {part['name']} ==")], *_one_track(part), _league(part["league"], hub)]
    return paragraphs(sections)


def paragraphs(sections: Iterable[list[str]]) -> str:
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def labelled(items: Iterable[tuple[str, str]]) -> list[str]:
    """Texts beside their labels. An empty text is left out."""
    wrapper = textwrap.TextWrapper(
        WIDTH, subsequent_indent=" " * 11, break_long_words=False, break_on_hyphens=False
    )
    return [line for label, text in items if text for line in wrapper.wrap(f"{label:<11}{safe(text)}")]


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Names to the left and figures to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "   ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in rows
    ]


def remarks(summary: Summary) -> list[tuple[str, str]]:
    """The notes and the warnings, with their labels."""
    return [("Note", text) for text in summary["notes"]] + [("WARNING", text) for text in summary["warnings"]]


def _one_track(summary: Summary) -> list[list[str]]:
    sections = [[assumptions.headline(summary)], labelled(assumptions.setting(summary))]
    said = [("Promise", guarantees.promise(summary))]
    if summary["scored"]:
        if (rest := findings.cleaned(summary)) is not summary:
            sections.append(["The next tables leave out the cells that were set aside: see below."])
        sections += [table(rankings.losses(rest)), table(rankings.metrics(rest)), _experts(rest)]
        sections.append(table(rankings.recent(summary)))
        said = [
            ("Verdict", findings.verdict(summary)),
            ("Intervals", summary["quantiles"] and findings.intervals(summary["quantiles"])),
            ("Capped", findings.capping(summary)),
            *said,
            ("Guarantee", guarantees.guarantee(summary)),
        ]
    return [*sections, labelled(said), labelled(remarks(summary))]


def _experts(summary: Summary) -> list[str]:
    experts, lines = summary["by_expert"], table(rankings.experts(summary))
    if len(experts) > MOST_EXPERTS:
        lines.append(f"  and {len(experts) - MOST_EXPERTS:,} more; --json lists them all")
    if rankings.by_skill(summary):
        lines.append("  Relative skill compares each pair on the rounds that both forecast. Lower is better.")
    if any(expert["rounds"] < summary["scored"] for expert in experts.values()):
        lines.append("  In the loss, the mean of the others stands in where an expert has no forecast.")
    return lines


def _hub(summary: Summary) -> list[tuple[str, str]]:
    hub = summary["hub"]
    items = [("Models", listed(hub["models"], MOST_EXPERTS))]
    if hub["own_output"]:
        items.append(("Not used", f"{listed(hub['own_output'])}: the ensemble is never its own expert."))
    items.append(("Combined", ", ".join(part["name"] for part in summary["parts"]) + "."))
    if hub["not_combined"]:
        kinds = ", ".join(f"{kind} ({rows:,} rows)" for kind, rows in sorted(hub["not_combined"].items()))
        items.append(("Left out", f"Output types that are not combined: {kinds}."))
    items.append(("Due", f"Round {hub['round']}, from {count(hub['models_in_round'], 'model')}."))
    if hub["folder"]:
        kept = f", and kept {len(hub['kept']):,} as issued" if hub["kept"] else ""
        items.append(("Files", f"Wrote {count(len(hub['written']), 'file')} in {hub['folder']}{kept}."))
    if hub["metadata_draft"]:
        items.append(("Metadata", f"A draft is in {hub['metadata_draft']}. Fill in its empty fields."))
    return items


def _league(league: Summary | None, hub: Summary) -> list[str]:
    """The best models, and those that the ensemble is compared with."""
    if not league or not league["models"]:
        return []
    (heading, *rows), baseline = rankings.league(league), league["baseline"]
    always = (baseline, hub["model_id"], COMBINED, hub["reference"], *hub["ensembles"])
    shown = [row for place, row in enumerate(rows) if place < MOST_EXPERTS or row[0] in always]
    unit = f"1 is {safe(baseline)}" if baseline else "1 is average. To scale it by a model, pass --baseline"
    lines = [*table([heading, *shown]), f"Relative WIS compares models on shared rounds; {unit}."]
    if len(shown) < len(rows):
        lines.append(f"{len(rows) - len(shown):,} more are in --json.")
    return lines
