"""The forecasts and outcomes that a rule's guards set aside, for the summary."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgecast.messages import Message, number
from hedgecast.tracks import Track

MOST_LISTED = 100
MOST_NAMED = 3  # in the warning


def found(track: Track) -> tuple[dict[str, Any], list[Message]]:
    """What was set aside in the rounds of this run, and a warning on it.

    `pending` counts the forecasts of rounds with no outcome yet, which are in no score. `where` lists the cells.
    """
    masks, panel = track.set_aside, track.panel
    rows = masks.rows if masks else np.empty(0, np.int64)
    if masks is None or not rows.size:
        return {"pending": 0, "where": []}, []
    rounds, facts = panel.rounds, panel.facts
    # The outcome is one more column, after the experts.
    at, column = np.nonzero(np.column_stack([masks.forecasts[rows], masks.outcomes[rows]]))
    at = rows[at]
    # The latest come first, since they are the ones that can still be corrected.
    order = np.lexsort((column, facts.series[at], -rounds.known[at], -rounds.origin[at]))[:MOST_LISTED]
    where: list[dict[str, Any]] = []
    places: list[str] = []
    for round, i in zip(at[order].tolist(), column[order].tolist(), strict=True):
        expert, keys = i if i < len(panel.experts) else None, panel.keys.row(round, named=True)
        given = rounds.outcomes[round : round + 1] if expert is None else rounds.forecasts[round, :, expert]
        value = float(given[np.nanargmax(abs(given))])
        where.append(
            {
                "series": keys["series"] or None,
                "time": _plain(keys["time"]) if facts.roles.time else keys["time"] + 1,
                "origin": _plain(keys["origin"]) if facts.roles.origin else None,
                "expert": None if expert is None else panel.experts[expert],
                "value": value,
            }
        )
        if len(places) < MOST_NAMED:
            whose = "the outcome" if expert is None else f"{panel.experts[expert]!r} forecasting"
            places.append(f"{whose} {number(value)} at {facts.name(round)}")
    warning = Message(
        "set-aside",
        "Cells that were set aside as far out of line with the rest: {cells}. Among them: {places}. "
        "If they are errors, correct them, or name a placeholder with --missing. --json lists more, under set_aside.",
        cells=at.size,
        places="; ".join(places),
    )
    return {"pending": int(np.isnan(rounds.outcomes[at]).sum()), "where": where}, [warning]


def merged(parts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """What was `found` in several partitions of a panel."""
    where = [cell for part in parts for cell in part["where"]]
    where.sort(key=lambda cell: cell["time"], reverse=True)
    return {"pending": sum(part["pending"] for part in parts), "where": where[:MOST_LISTED]}


def _plain(time: Any) -> Any:
    return time.isoformat() if hasattr(time, "isoformat") else time
