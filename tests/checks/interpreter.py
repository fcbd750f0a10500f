"""A second process with NUMBA_DISABLE_JIT=1, where a new pair of rule and loss costs no compilation.

This module must not import Numba: the worker loads it before the variable is set.
"""

import functools
import importlib.util
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def interpreted(test):
    """Run a test in that process. Its arguments must pickle."""

    @functools.wraps(test)
    def sent(**arguments):
        _worker().submit(_call, test.__code__.co_filename, test.__name__, arguments).result()

    return sent


@functools.cache
def _worker():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _disable_jit)


def _disable_jit():
    os.environ["NUMBA_DISABLE_JIT"] = "1"


@functools.cache
def _module(file):
    spec = importlib.util.spec_from_file_location(f"interpreted_{Path(file).stem}", file)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return vars(module)


def _call(file, name, arguments):
    import numpy as np
    import pytest

    try:
        with np.errstate(all="ignore"):  # as in compiled code
            _module(file)[name].__wrapped__(**arguments)
    except pytest.fail.Exception as failure:  # it does not pickle
        raise AssertionError(str(failure)) from None
