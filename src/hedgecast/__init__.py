"""Prediction with expert advice: combine forecasts, learn whom to trust, certify the regret."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hedgecast.errors import HedgecastError

if TYPE_CHECKING:
    from hedgecast import losses, rules, theory
    from hedgecast.engine import allocate, replay
    from hedgecast.engine.combiner import Combiner
    from hedgecast.hindsight import best_in_hindsight
    from hedgecast.jobs import combine
    from hedgecast.jobs.comparison import compare

__version__ = "0.1.0"
__all__ = [
    "Combiner",
    "HedgecastError",
    "allocate",
    "best_in_hindsight",
    "combine",
    "compare",
    "losses",
    "replay",
    "rules",
    "theory",
]

# Loaded on first use, so that `hedgecast --help` does not wait for Numba or Polars.
_HOMES = {
    "Combiner": "engine.combiner",
    "allocate": "engine",
    "replay": "engine",
    "best_in_hindsight": "hindsight",
    "combine": "jobs",
    "compare": "jobs.comparison",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'hedgecast' has no attribute {name!r}")
    module = import_module(f"hedgecast.{_HOMES.get(name, name)}")
    globals()[name] = getattr(module, name) if name in _HOMES else module
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
