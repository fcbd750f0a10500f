"""Refuse outputs that cannot be written, or that would destroy what a job reads."""

import os
import sys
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
    sources = several(source)
    lost = layout.table.omitted if layout.extends_input else "the experts' rows"
    for option, path in (("--weights", options.weights), ("--output", options.output)):
        folders.spare(option, path, [options.outcome_file, *sources])
        if path is None:
            continue
        if any(_same_file(path, one) for one in [options.outcome_file, *sources]):
            if option == "--weights" or _same_file(path, options.outcome_file):
                raise SettingError(f"{option} {path} would overwrite an input. Choose another path.")
            if lost:
                raise SettingError(
                    f"{option} {path} would overwrite an input, and lose {lost}. Choose another path."
                )


def spare_all_inputs(source: Any, options: Options) -> None:
    """For an output that holds nothing of the inputs, and so may replace none."""
    inputs = [options.outcome_file, *several(source)]
    folders.spare("--output", options.output, inputs)
    if options.output is not None and any(_same_file(options.output, one) for one in inputs):
        raise SettingError(f"--output {options.output} would overwrite an input. Choose another path.")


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
