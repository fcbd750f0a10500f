"""Compile a kernel and its pieces as one function.

Numba optimises every function and generates code for it, and then again inside each caller. Pieces
are only ever inlined, so that work is wasted, and worse: their loops are vectorised before the
caller's constants are known. Skipping it halves the compile time and gives faster code. This
leans on Numba's internals, so other versions than those tested get Numba's own pipeline.
"""

from types import SimpleNamespace
from typing import Any

import numba
from llvmlite import ir
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

TESTED = ((0, 68),)


class _Fragment(JITCodeLibrary):  # type: ignore[misc]
    """LLVM code that is linked into its callers as it is, and never runs by itself."""

    codegen = SimpleNamespace(set_env=lambda *_: None)

    def add_ir_module(self, module: ir.Module) -> None:
        # LLVM unrolls loops for thousands of elements. Most runs have ten experts, and never get past
        # the preamble of such a loop.
        one = ir.IntType(32)(1)
        hints = module.add_metadata(
            [["llvm.loop.interleave.count", one], ["llvm.loop.unroll.runtime.disable"]]
        )
        hints.operands = (hints, *hints.operands)
        for function in module.functions:
            seen = set()
            for block in function.blocks:
                seen.add(block)
                if isinstance(block.terminator, ir.Branch) and block.terminator.operands[0] in seen:
                    block.terminator.set_metadata("llvm.loop", hints)
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _FragmentCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Fragment(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


PIECE_OPTIONS: dict[str, Any] = {"forceinline": True}
if numba.version_info.short in TESTED:
    PIECE_OPTIONS["pipeline_class"] = _FragmentCompiler
