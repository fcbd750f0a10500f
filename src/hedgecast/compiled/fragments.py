"""A compiler that leaves a piece unoptimised. It leans on Numba's internals, so only `inlining.py` imports it."""

from types import SimpleNamespace
from typing import Any

from llvmlite import ir
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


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


class FragmentCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Fragment(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
