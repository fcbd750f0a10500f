"""Compile a kernel and its pieces as one function.

Numba optimises every function and generates code for it, and then again inside each caller. Pieces
are only ever inlined, so that work is wasted, and worse: their loops are vectorised before the
caller's constants are known. Skipping it halves the compile time and gives faster code. This
leans on Numba's internals, so other versions than those tested get Numba's own pipeline.
"""

from typing import Any

import numba

TESTED = ((0, 63), (0, 64), (0, 65), (0, 66), (0, 67), (0, 68))

PIECE_OPTIONS: dict[str, Any] = {"forceinline": True}
if numba.version_info.short in TESTED:
    from hedgecast.compiled.fragments import FragmentCompiler

    PIECE_OPTIONS["pipeline_class"] = FragmentCompiler
