"""Figures for the theory, as Plotly dicts."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from hedgecast import theory
from hedgecast.report.plotly_html import text

Figure = dict[str, Any]
POINTS = 2_000  # of a long game


def ratios(analyses: Mapping[str, theory.Analysis]) -> Figure:
    """R(p) for each loss. Its supremum is c."""
    p = np.linspace(0, 1, 201)[1:-1]
    lines = [
        _line(f"{name}: c = {found.c:.4g}" if found.regime == "log" else name, p, found.R(p))
        for name, found in analyses.items()
    ]
    return _figure("The supremum of R is the constant in c ln N", "forecast p", "R(p)", lines)


def curve(analysis: theory.Analysis) -> Figure:
    """The curve whose curvature S measures."""
    p = np.linspace(0.01, 0.99, 197)
    line = _line(str(analysis.loss), analysis.loss(0, p), analysis.loss(1, p))
    return _figure(f"{analysis.loss} loss as p runs from 0 to 1", "loss(0, p)", "loss(1, p)", [line])


def value(game: theory.Game, exact: bool = True, points: int = 24) -> Figure:
    """The tightest bounds on V as the game grows to its full length, and V itself if `exact`."""
    rounds = np.unique(np.geomspace(1, max(game.rounds, 1), points).round().clip(0, game.rounds))
    games = [game.cut(int(T)) for T in rounds]
    lower, upper = zip(*(theory.bounds(*shorter) for shorter in games), strict=True)
    lines = [_line("upper bound", rounds, [side[0] for side in upper], dash="dash")]
    if exact:
        lines.append(_line("V", rounds, [theory.minimax_value(*shorter) for shorter in games]))
    lines.append(_line("lower bound", rounds, [side[0] for side in lower], dash="dot"))
    return _figure(
        f"Minimax regret under {game.loss} loss with {game.experts:,} experts", "rounds T", "regret", lines
    )


def regret(title: str, duel: theory.Duel) -> Figure:
    """The regret after every round, and the bounds on its final value."""
    path = np.append(0.0, duel.regrets)
    shown = np.unique(np.linspace(0, path.size - 1, POINTS).astype(int))
    levels = {"the rule's bound": duel.bound, "upper bound on V": duel.upper, "lower bound on V": duel.lower}
    lines = [
        _line(name, shown[[0, -1]], [level, level], dash="dot")
        for name, level in levels.items()
        if level is not None
    ]
    return _figure(title, "round", "regret", [_line("regret", shown, path[shown]), *lines])


def growth(title: str, rounds: Sequence[int], series: Mapping[str, Sequence[float]]) -> Figure:
    """Final regrets against the length of the game."""
    return _figure(title, "rounds T", "regret", [_line(name, rounds, y) for name, y in series.items()])


def _line(name: str, x: Iterable[float], y: Iterable[float], dash: str = "solid") -> dict[str, Any]:
    points = {"x": np.array(x, float), "y": np.array(y, float)}
    return {"type": "scatter", "mode": "lines", "name": text(name), "line": {"dash": dash}, **points}


def _figure(title: str, x: str, y: str, lines: list[dict[str, Any]]) -> Figure:
    layout = {
        "title": {"text": text(title)},
        "xaxis": {"title": {"text": x}},
        "yaxis": {"title": {"text": y}, "rangemode": "tozero"},
        "template": "plotly_white",
        "showlegend": True,
        "height": 420,
        "margin": {"t": 60, "b": 50, "l": 60, "r": 20},
    }
    return {"data": lines, "layout": layout}
