"""Refuse outputs that cannot be written, or that would destroy what a job reads."""

import os
from pathlib import Path
from typing import Any

from hedgecast.errors import SettingError
from hedgecast.tables.files import folders, write
from hedgecast.tables.layouts.base import Layout
from hedgecast.tables.options import Options, several


def check_writable(options: Options) -> None:
    for path in (options.output, options.weights):
        if path is not None:
            write.check(os.fspath(path))


def spare_inputs(source: Any, options: Options, layout: Layout) -> None:
    """Only the forecasts of a wide table may replace it: they extend it, so nothing is lost."""
    sources = several(source)
    for option, path, spared in (
        ("--weights", options.weights, [options.outcome_file, *sources]),
        ("--output", options.output, [options.outcome_file, *([] if layout.extends_input else sources)]),
    ):
        inputs = {Path(one).resolve() for one in spared if isinstance(one, str | os.PathLike) and one != "-"}
        if path is not None and Path(path).resolve() in inputs:
            raise SettingError(f"{option} {path} would overwrite an input. Choose another path.")
        folders.spare(option, path, sources)


def spare_state(state: str, *outputs: str | os.PathLike[str] | None) -> None:
    for output in outputs:
        if output is not None and Path(output).resolve() == Path(state).resolve():
            raise SettingError(
                f"{output} is the state file, and an output would overwrite it. Choose another path."
            )
