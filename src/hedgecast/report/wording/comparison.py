"""The summary of `compare` as text for the terminal."""

from hedgecast.hindsight.summary import Summary
from hedgecast.messages import count, number, safe
from hedgecast.report.wording import findings, terminal
from hedgecast.report.wording.losses import signed


def describe(summary: Summary) -> str:
    ranked = [row for row in summary["ranking"] if row["dropped"] is None]
    dropped = [row for row in summary["ranking"] if row["dropped"] is not None]
    rival, scored = next(row["name"] for row in ranked if row["against"] is None), summary["scored"]
    size = f"{count(summary['experts'], 'expert')} and {count(scored, 'scored round')}"
    sections = [
        [f"Compared on {size}, by mean {safe(summary['loss_name'])} loss."],
        _table("Rules, best first", f"vs. {safe(rival)}", ranked, scored),
    ]
    said = []
    if found := summary["best_against_second"]:
        test = "" if found["result"] in ("tied", None) else findings.odds(found["chance"])
        said.append(("Verdict", f"{ranked[0]['name']} {findings.margin(ranked[1]['name'], found)}. {test}"))
    if dropped:
        title = f"{safe(dropped[0]['against'])} without one expert, cheapest first"
        sections.append(_table(title, "cost", dropped, scored))
        alone = (
            "Each cost is that of dropping one expert alone. Of two that are alike, one may still be needed."
        )
        said.append(("Dropping", alone))
    if any(row["rounds"] < scored for row in summary["ranking"]):
        said.append(("Gaps", "Rounds that have no forecast are left out of that row's comparison."))
    said += [("Timing", " ".join(summary["timing"])), *terminal.remarks(summary)]
    return terminal.paragraphs([*sections, terminal.labelled(said)])


def _table(title: str, against: str, rows: list[Summary], scored: int) -> list[str]:
    cells = [[title, "loss", against, "chance", "rounds"]]
    for row in rows:
        change = "" if row["change"] is None else signed(row["change"])
        chance = "" if row["p_value"] is None else findings.p_value(row["p_value"])
        name = safe(row["dropped"] or row["name"])
        cells.append([f"  {name}", number(row["loss"]), change, chance, f"{row['rounds']:,}"])
    has_gaps = any(row["rounds"] < scored for row in rows)
    return terminal.table(cells if has_gaps else [row[:-1] for row in cells])
