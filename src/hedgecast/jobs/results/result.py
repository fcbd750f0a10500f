"""What a job gives back."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Protocol

import polars as pl

from hedgecast.compiled import Ints
from hedgecast.errors import SettingError
from hedgecast.jobs.results.weights import tidy
from hedgecast.messages import listing
from hedgecast.report import destination
from hedgecast.report.wording.assumptions import named_input
from hedgecast.report.wording.terminal import describe
from hedgecast.tables import cells, frames
from hedgecast.tables.files.write import Stage, staged
from hedgecast.tables.layouts.base import Layout
from hedgecast.tables.options import Options, several
from hedgecast.tracks import Track, Tracks, ends, main

if TYPE_CHECKING:
    from hedgecast.report.view import View


class Frames(Protocol):
    """The frames of a job whose input is not one table: that on a hub, or on a cluster."""

    @property
    def forecasts(self) -> Any: ...
    @property
    def weights(self) -> Any: ...


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The combined forecasts, the weights behind them, and a summary. Printed, it is the summary in words.

    Frames are of the kind that went in: Polars for a path, and lazy from a cluster.
    """

    tracks: Tracks  # empty from a cluster, whose workers send back only sums
    summary: dict[str, Any]  # what --json prints
    layout: Layout | Frames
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
        if not isinstance(self.layout, Layout):
            return self.layout.forecasts
        if self.layout.extends_input and not isinstance(self.source, str | os.PathLike | list | tuple):
            new = self.layout.added(self.track.predictions, ends(self.tracks))
            return frames.with_columns(self.source, new)
        return frames.like(several(self.source)[0], self._laid_out(self.layout, typed=True))

    @cached_property
    def weights(self) -> Any:
        """A row per round and expert; then, marked `next`, the weights after all known outcomes."""
        return frames.like(several(self.source)[0], self._weights)

    @cached_property
    def _weights(self) -> Any:
        layout = self.record.layout
        if not isinstance(layout, Layout):
            return layout.weights
        return tidy(self.record.tracks, layout.table.frame.schema, self.given)

    def _laid_out(self, layout: Layout, typed: bool) -> pl.DataFrame:
        track = self.track
        return layout.output(track.predictions, ends(self.tracks), track.panel.rounds.outcomes, typed)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML page, which opens offline, on how well combining went and why."""
        with staged() as stage:
            self.stage(stage, Options(report=path))

    def figure(self, name: str, series: object = None) -> Any:
        """One of the report's figures, such as "weights", as a Plotly figure: see docs/report.md."""
        from hedgecast.report.figures import figure

        return figure(self._view, name, series)

    @cached_property
    def _view(self) -> "View":
        from hedgecast.report.overview import Overview
        from hedgecast.report.view import View

        if not self.tracks:
            raise SettingError("A result from --cluster has only sums, so it has no figures. Run without it.")
        return View(Overview(self.record.tracks, self.summary, named_input(several(self.source))))

    def stage(self, stage: Stage, options: Options) -> None:
        """Write the outputs that the options ask for."""
        layout = self.layout if isinstance(self.layout, Layout) else None

        def write(path: str | os.PathLike[str], table: Callable[[bool], pl.DataFrame]) -> None:
            """Text is spelled as the input was, and other formats get typed columns."""
            as_text = re.search(r"^-$|\.(csv|tsv|txt)(\.gz)?$", os.fspath(path), re.IGNORECASE)
            dialect = cells.spelling(layout.table) if layout and as_text else options.dialect
            for key, more in listing(stage.table(table(not as_text), os.fspath(path), dialect), []).items():
                if more:
                    self.summary[key] = [*self.summary[key], *more]

        if layout and options.output is not None:
            write(options.output, partial(self._laid_out, layout))
        if options.weights is not None:
            write(options.weights, lambda typed: self._weights)
        if options.report is not None:
            from hedgecast.report.page import page

            destination.check(options.report)
            stage.text(page(self._view), os.fspath(options.report))

    def __repr__(self) -> str:
        return describe(self.summary)

    def _repr_html_(self) -> str | None:
        from hedgecast.report.page import notebook

        return None if "hub" in self.summary else notebook(self.summary)  # A hub's text has all its parts.
