"""A loss of the user's own, named on the command line as module:function. Nothing is evaluated."""

import importlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from hedgecast.errors import SettingError

if TYPE_CHECKING:
    from hedgecast.losses import LossLike


def imported(text: str) -> "LossLike":
    """The function, from this folder or the Python path; or the text as it is, if it has another form."""
    module, _, name = text.partition(":")
    if not all(word.isidentifier() for word in (*module.split("."), name)):
        return text
    sys.path.insert(0, folder := str(Path.cwd()))
    try:
        function = getattr(importlib.import_module(module), name)
    except Exception as error:  # whatever the user's module raises
        raise SettingError(
            f"Cannot import {text}: {type(error).__name__}: {error}. The module must be in this folder or on "
            "PYTHONPATH, and is named without .py."
        ) from None
    finally:
        sys.path.append(sys.path.pop(sys.path.index(folder)))  # Local workers import it too.
    if not callable(function):
        raise SettingError(f"{text} is not a function. Define it as def {name}(y, p).")
    return function
