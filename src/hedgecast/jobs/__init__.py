"""Whole jobs: a table in, a `Result` out."""

from hedgecast.jobs.memory import combine
from hedgecast.jobs.results.result import Result

__all__ = ["Result", "combine"]
