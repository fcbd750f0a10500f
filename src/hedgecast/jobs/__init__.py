"""Whole jobs: a table in, a `Result` out."""

from hedgecast.jobs.memory import combine
from hedgecast.jobs.result import Result

__all__ = ["Result", "combine"]
