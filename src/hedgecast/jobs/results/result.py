"""What a job gives back."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from hedgecast.compiled import Ints
from hedgecast.jobs.results.weights import tidy
from hedgecast.messages import listing
from hedgecast.report import destination
from hedgecast.report.wording import describe, named_input
from hedgecast.tables import cells, frames
from hedgecast.tables.files.write import Stage, staged
from hedgecast.tables.layouts.base import Layout
from hedgecast.tables.options import Options, several
from hedgecast.tracks import Track, Tracks, ends, main

if TYPE_CHECKING:
    from hedgecast.report.record import Record


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The combined forecasts, the weights behind them, and a summary. Printed, it is the summary in words.

    Frames are of the kind that went in, and Polars for a path.
    """

    tracks: Tracks
    summary: dict[str, Any]  # what --json prints
    layout: Layout
    source: Any
    # With a state file, the tracks and frames hold only the rounds given, and the summary is of them all.
    recall: "Callable[[], Result] | None" = None  # replays the file, at most once
    given: Ints | None = None  # the positions of the rounds given among all of the file's

    @property
    def track(self) -> Track:
        """The main track."""
        return main(self.tracks)

    @property
    def record(self) -> "Result":
        """Every round in the state file, replayed when first asked for. Without one, this result."""
        return self.recall() if self.recall else self

    @cached_property
    def forecasts(self) -> Any:
        """Wide: the input with a column `hedgecast`. Long: a row per round and level or class."""
        if self.layout.extends_input and not isinstance(self.source, str | os.PathLike | list | tuple):
            new = self.layout.added(self.track.predictions, ends(self.tracks))
            return frames.with_columns(self.source, new)
        return self._like_the_input(self._output(typed=True))

    @cached_property
    def weights(self) -> Any:
        """A row per round and expert; then, marked `next`, the weights after all known outcomes."""
        return self._like_the_input(self._weights)

    @cached_property
    def _weights(self) -> pl.DataFrame:
        return tidy(self.record.tracks, self.record.layout.table.frame.schema, self.given)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML page, which opens offline, on how well combining went and why."""
        with staged() as stage:
            self.stage(stage, Options(report=path))

    def figure(self, name: str, series: object = None) -> Any:
        """One of the report's figures, such as "weights", as a Plotly figure: see docs/report.md."""
        from hedgecast.report.figures import figure

        return figure(self._record, name, series)

    @cached_property
    def _record(self) -> "Record":
        from hedgecast.report.record import Record

        return Record(self.record.tracks, self.summary, named_input(several(self.source)))

    def stage(self, stage: Stage, options: Options) -> None:
        """Write the outputs that the options ask for."""
        for path, table in ((options.output, self._output), (options.weights, lambda typed: self._weights)):
            if path is not None:
                spelled = re.search(r"^-$|\.(csv|tsv|txt)(\.gz)?$", os.fspath(path), re.IGNORECASE)
                dialect = cells.spelling(self.layout.table) if spelled else options.dialect
                for note in stage.table(table(not spelled), os.fspath(path), dialect):
                    for key, more in listing([note], []).items():
                        self.summary[key] = [*self.summary[key], *more]
        if options.report is not None:
            from hedgecast.report.page import page

            destination.check(options.report)
            stage.text(page(self._record), os.fspath(options.report))

    def _output(self, typed: bool) -> pl.DataFrame:
        return self.layout.output(
            self.track.predictions, ends(self.tracks), self.track.panel.rounds.outcomes, typed
        )

    def _like_the_input(self, frame: pl.DataFrame) -> Any:
        return frames.like(several(self.source)[0], frame)

    def __repr__(self) -> str:
        return describe(self.summary)

    def _repr_html_(self) -> str | None:
        from hedgecast.report.page import notebook

        return notebook(self.summary)
