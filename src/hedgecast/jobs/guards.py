"""Refuse outputs that cannot be written, or that would destroy what a job reads."""

import os
import sys
from collections.abc import Sequence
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
    """An output may replace an input only if it holds all that the input does."""
    lost = layout.table.omitted if layout.extends_input else "the experts' rows"
    _spare("--weights", options.weights, [options.outcome_file, *several(source)])
    _spare("--output", options.output, [options.outcome_file])
    folders.spare("--output", options.output, several(source))
    if lost:
        _spare("--output", options.output, several(source), f", and lose {lost}")


def spare_all_inputs(source: Any, options: Options) -> None:
    """For an output that holds nothing of the inputs, and so may replace none."""
    _spare("--output", options.output, [options.outcome_file, *several(source)])


def _spare(option: str, path: str | os.PathLike[str] | None, inputs: Sequence[Any], loss: str = "") -> None:
    folders.spare(option, path, inputs)
    if path is not None and any(_same_file(path, one) for one in inputs):
        raise SettingError(f"{option} {path} would overwrite an input{loss}. Choose another path.")


def _same_file(output: str | os.PathLike[str], source: Any) -> bool:
    """Whether an input is this file: by any path or link, or as standard input."""
    if not isinstance(source, str | os.PathLike) or output == "-":
        return False
    try:
        given = os.fstat(sys.stdin.fileno()) if source == "-" else Path(source).stat()
        return Path(output).is_file() and os.path.samestat(Path(output).stat(), given)
    except (OSError, ValueError):
        return False


def spare_state(state: str, *outputs: str | os.PathLike[str] | None) -> None:
    for output in outputs:
        if output is not None and Path(output).resolve() == Path(state).resolve():
            raise SettingError(
                f"{output} is the state file, and an output would overwrite it. Choose another path."
            )
