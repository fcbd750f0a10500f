"""The tables of losses, as rows of text. The first row is the heading."""

from hedgecast.hindsight.league import PARTS
from hedgecast.hindsight.summary import Summary
from hedgecast.messages import number, percent, safe
from hedgecast.report.wording.losses import against, marked

Rows = list[list[str]]
MOST_EXPERTS = 12


def _forecasts(summary: Summary) -> dict[str, str]:
    """The names of the forecasts that need no hindsight, by their keys in the summary."""
    names = {"combined": "hedgecast", "mean": "plain mean", "median": "median"}
    if summary["against_reference"]:
        names["reference"] = f"reference: {safe(summary['reference'])}"
    return names


def losses(summary: Summary) -> Rows:
    """Our loss beside the others'."""
    loss, best = summary["loss"], summary["best_expert"]
    names, capped = _forecasts(summary), dict(summary["capped"])
    if best is not None:
        names["best_expert"] = f"best expert in hindsight: {safe(best)}"
        names["best_mix"] = "best fixed convex mix in hindsight"
        names["best_mix"] += "" if summary["best_mix"]["exact"] else " (approximate)"
        capped |= {"best_expert": summary["by_expert"][best]["capped"], "best_mix": capped.get("mean", 0)}
    rows = [[f"Mean {safe(summary['loss_name'])} loss per round", "loss", "vs. mean"]]
    for key, name in names.items():
        share = "" if key == "mean" else against(loss[key], loss["mean"])
        rows.append([f"  {name}", marked(loss[key], capped.get(key, 0)), share])
    return rows


def metrics(summary: Summary) -> Rows:
    """MAE, RMSE, WAPE and bias. There are no rows if the forecasts have no point."""
    names = _forecasts(summary)
    rows = [
        [
            f"  {names[key]}",
            *(number(found[name]) for name in ("mae", "rmse")),
            "-" if found["wape"] is None else percent(float(found["wape"])),
            number(found["bias"]),
        ]
        for key, found in summary["metrics"].items()
    ]
    title = "Errors of the 50% quantile" if summary["kind"] == "quantile" else "Errors, forecast less outcome"
    return [[title, "MAE", "RMSE", "WAPE", "bias"], *rows] if rows else []


def by_skill(summary: Summary) -> bool:
    """Whether the experts are ranked by relative skill, as they are if one missed over 1% of the rounds."""
    present = [expert for expert in summary["by_expert"].values() if expert["rounds"]]
    missed = any(expert["rounds"] < 0.99 * summary["scored"] for expert in present)
    return missed and all(expert["relative_skill"] is not None for expert in present)


def ranked(summary: Summary) -> list[str]:
    """The experts' names, best first."""
    experts, key = summary["by_expert"], "relative_skill" if by_skill(summary) else "loss"
    return sorted(experts, key=lambda name: (experts[name][key] is None, float(experts[name][key] or 0)))


def experts(summary: Summary) -> Rows:
    """The best experts."""
    rows = [["Experts, best first", "relative skill", "loss", "coverage", "weight in best mix"]]
    for name in ranked(summary)[:MOST_EXPERTS]:
        expert = summary["by_expert"][name]
        skill = "-" if expert["relative_skill"] is None else f"{float(expert['relative_skill']):.3f}"
        loss, rounds = marked(expert["loss"], expert["capped"]), f"{expert['rounds']:,}/{summary['scored']:,}"
        rows.append([f"  {safe(name)}", skill, loss, rounds, f"{expert['best_mix_weight'] or 0:.2f}"])
    return rows if by_skill(summary) else [[row[0], *row[2:]] for row in rows]


def recent(summary: Summary) -> Rows:
    """A state file's recent losses beside those of all time, once the two differ."""
    recent = summary.get("recent")
    if not recent or recent["scored"] >= summary["scored"]:
        return []
    rows = [["Mean loss", f"last {recent['periods']} {recent['unit']}", "all time"]]
    rows += [
        [f"  {name}", number(recent["loss"][key]), number(summary["loss"][key])]
        for key, name in _forecasts(summary).items()
        if key in recent["loss"]
    ]
    return rows + [
        [f"  {safe(name)}", number(recent["by_expert"].get(name)), number(summary["by_expert"][name]["loss"])]
        for name in ranked(summary)[:MOST_EXPERTS]
    ]


def league(table: Summary) -> Rows:
    """A hub's models, best first, with the coverage of the 50% and 95% intervals, or else of the widest."""
    intervals = [*next(iter(table["models"].values()))["coverage"]]
    shown = [name for name in ("50", "95") if name in intervals] or intervals[-1:]
    rows = [["Models, best first", "rounds", "relative WIS", "WIS", "dispersion", "over", "under"]]
    rows[0] += [f"in {interval}%" for interval in shown]
    for name, one in table["models"].items():
        scores = (number(one[key]) for key in ("wis", *PARTS))
        coverage = (f"{one['coverage'][interval]:.1%}" for interval in shown)
        rows.append([safe(name), f"{one['rounds']:,}", f"{one['relative_wis']:.3f}", *scores, *coverage])
    return rows
