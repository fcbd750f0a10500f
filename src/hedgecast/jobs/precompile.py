"""Fill the cache of machine code by running tiny jobs, so that exactly what real jobs call is compiled."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from hedgecast import losses, rules
from hedgecast.compiled import always_compiling
from hedgecast.compiled.cache import writable_folder
from hedgecast.errors import SettingError
from hedgecast.jobs import dispatch
from hedgecast.losses import Loss
from hedgecast.tables.options import Options

# Every expert is right, with a 0 or a 1, since every rule and every loss accepts that.
_ROUNDS = pl.DataFrame({"time": [1, 2, 3], "y": 1.0})
_LONG = _ROUNDS.join(pl.DataFrame({"expert": ["A", "B"]}), how="cross")
TABLES = {
    "points": _ROUNDS.with_columns(A=1.0, B=1.0),
    "quantiles": _LONG.join(pl.DataFrame({"quantile": [0.1, 0.9], "value": 1.0}), how="cross"),
    "classes": _LONG.with_columns(y=pl.lit("home")).join(
        pl.DataFrame({"class": ["home", "away"], "value": [1.0, 0.0]}), how="cross"
    ),
}


def run(rule_names: Sequence[str], loss_names: Sequence[str]) -> Iterator[str]:
    """Compile each rule for each loss, and give a line of text as each is done."""
    chosen = [rules.resolve(name) for name in rule_names or ["auto"]]
    jobs = [(kind, loss) for loss in map(losses.resolve, loss_names) for kind in _kinds(loss)]
    folder = writable_folder()
    for rule in chosen:
        ready = False
        for kind, loss in jobs or [("points", losses.Squared()), ("quantiles", losses.Pinball())]:
            try:
                _compile(rule, kind, loss)
            except SettingError as error:
                yield f"Skipped {rule.name} for {kind}. {error}"
            else:
                ready = True
                yield f"Ready: {rule.name} for {kind}, under {loss.name} loss."
        if not ready:
            raise SettingError(
                f"The rule {rule.name} was not compiled. Name a loss that it takes with --loss."
            )
    yield f"The machine code is in {folder}."


def _kinds(loss: Loss) -> list[str]:
    """The kinds of forecast that this loss can score."""
    if isinstance(loss, losses.Pinball):
        return ["points", "quantiles"]
    return ["points", "classes"] if loss.for_classes() else ["points"]


def _compile(rule: rules.Rule, kind: str, loss: Loss) -> None:
    def job(table: pl.DataFrame = TABLES[kind], **keywords: Any) -> None:
        dispatch.run(table, Options.of(rule=rule, loss=loss, **keywords))

    with always_compiling():
        job(level=[80] if kind == "points" else None)
        if kind == "points" and isinstance(
            rule, rules.Auto
        ):  # It has a rule of its own for the experts' intervals.
            job(TABLES[kind].with_columns(**{"A-lo-80": 1.0, "A-hi-80": 1.0}))
        with suppress(SettingError):  # Not every loss allows a promise.
            job(never_worse_than=0.05)
