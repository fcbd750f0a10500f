"""The schedule, the one time loop and its certificates."""

from hedgecast.engine.rounds import Rounds, Target, Versions

__all__ = ["Rounds", "Target", "Versions"]
