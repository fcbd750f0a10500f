"""The few machine-level operations that Numba lacks, each beside its meaning in plain Python."""

import ctypes
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from hedgecast.compiled.kernels import F, Floats, piece

DOUBLE = ir.DoubleType()
LANES = 4
Callback = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double, ctypes.c_double, ctypes.c_double)


def _lowered(result: Any, arguments: tuple[Any, ...], emit: Callable[..., Any]) -> Callable[[F], F]:
    """In kernels, replace calls of the decorated function with what `emit` builds."""

    def register(function: F) -> F:
        type_callable(function)(lambda _: _typer(result, function))
        lower_builtin(function, *arguments)(emit)
        return function

    return register


def _typer(result: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    def typer(*_: Any) -> Any:
        return result

    typer.__wrapped__ = function  # type: ignore[attr-defined]  # Numba reads the signature from it
    return typer


def emit_array(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any]) -> Any:
    """Build a C-order array of doubles at the address `data`. It does not own its memory."""
    from numba.np.arrayobj import populate_array  # slow to import, and needed only to compile

    strides = [context.get_constant(types.intp, 8)]
    for size in reversed(shape[1:]):
        strides.insert(0, builder.mul(size, strides[0]))
    array = context.make_array(kind)(context, builder)
    populate_array(array, data, shape, strides, strides[-1], None)
    return array._getvalue()


def _emit_view(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    whole = context.make_array(signature.args[0])(context, builder, arguments[0])
    start, *shape = (
        context.cast(builder, value, kind, types.intp)
        for value, kind in zip(arguments[1:], signature.args[1:], strict=True)
    )
    shape = shape or [builder.sub(whole.nitems, start)]
    return emit_array(context, builder, signature.return_type, builder.gep(whole.data, [start]), shape)


@_lowered(types.float64[::1], (types.Array, types.Integer, types.Integer), _emit_view)
def vector(memory: Floats, start: int, size: int) -> Floats:
    """`size` numbers of a contiguous array. Unlike a slice, it costs nothing: no index is clamped."""
    return memory.reshape(-1)[start : start + size]


@_lowered(types.float64[:, ::1], (types.Array, types.Integer, types.Integer, types.Integer), _emit_view)
def matrix(memory: Floats, start: int, rows: int, columns: int) -> Floats:
    """Like `vector`, in two dimensions."""
    return vector(memory, start, rows * columns).reshape(rows, columns)


@_lowered(types.float64[::1], (types.Array, types.Integer), _emit_view)
def tail(memory: Floats, start: int) -> Floats:
    """Like `vector`, to the end of an array of one dimension."""
    return memory[start:]


def _emit_flat(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    whole = context.make_array(signature.args[0])(context, builder, arguments[0])
    return emit_array(context, builder, signature.return_type, whole.data, [whole.nitems])


@_lowered(types.float64[::1], (types.Array,), _emit_flat)
def flat(array: Floats) -> Floats:
    """A contiguous array as a vector."""
    return array.reshape(-1)


def _emit_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    address, word = (
        builder.bitcast(builder.gep(array.data, [arguments[1]]), cgutils.voidptr_t),
        ir.IntType(32),
    )
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
    builder.call(
        cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"),
        [address, *map(word, (1, 3, 1))],
    )
    return context.get_dummy_value()


@_lowered(types.none, (types.Array, types.int64), _emit_prefetch)
def prefetch(array: Any, index: int) -> None:
    """Start loading `array.flat[index]` into this core's cache, ready for writing. The index may be out of range."""


def _emit_add_multiple(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    target, source = (context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 2))
    lanes, word = ir.VectorType(DOUBLE, LANES), ir.IntType(32)
    factor = builder.insert_element(lanes(ir.Undefined), arguments[1], word(0))
    factor = builder.shuffle_vector(factor, factor, ir.VectorType(word, LANES)(None))
    with cgutils.for_range(builder, builder.udiv(source.nitems, cgutils.intp_t(LANES))) as loop:
        start = builder.mul(loop.index, cgutils.intp_t(LANES))
        given, sums = (
            builder.bitcast(builder.gep(array.data, [start]), lanes.as_pointer())
            for array in (source, target)
        )
        step = builder.fmul(factor, builder.load(given, align=8))
        builder.store(builder.fadd(builder.load(sums, align=8), step), sums, align=8)
    return context.get_dummy_value()


@_lowered(types.none, (types.Array, types.float64, types.Array), _emit_add_multiple)
def add_multiple(target: Floats, factor: float, source: Floats) -> None:
    """Add `factor * source` to `target`. Their length must be a multiple of LANES.

    LLVM's own loop spends longer checking for overlap and for a remainder than a short row takes.
    """
    target += factor * source


def _emit_larger(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    kind = ir.FunctionType(DOUBLE, [DOUBLE, DOUBLE])
    maximum = cgutils.get_or_insert_function(builder.module, kind, "llvm.maximum.f64")
    return builder.call(maximum, arguments, fastmath=("nnan", "nsz"))


@_lowered(types.float64, (types.float64, types.float64), _emit_larger)
def larger(a: float, b: float) -> float:
    """`max` of two numbers that are not NaN, in a form that LLVM vectorises in a reduction."""
    return max(a, b)


@piece
def smaller(a: float, b: float) -> float:
    """`min`, as `larger` is `max`."""
    return -larger(-a, -b)


@piece
def clip(x: float, low: float, high: float) -> float:
    """The nearest number to x from `low` to `high`. None of them may be NaN."""
    return larger(low, smaller(x, high))


def _emit_power(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    word = ir.IntType(64)
    biased = builder.bitcast(builder.fadd(arguments[0], DOUBLE(2.0**52 + 1023)), word)
    return builder.bitcast(builder.shl(biased, word(52)), DOUBLE)


@_lowered(types.float64, (types.float64,), _emit_power)
def _power_of_two(whole: float) -> float:
    return 2.0**whole


def _emit_call(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    kind = ir.FunctionType(DOUBLE, [DOUBLE] * 3).as_pointer()
    return builder.call(builder.inttoptr(builder.fptoui(arguments[0], ir.IntType(64)), kind), arguments[1:])


@_lowered(types.float64, (types.float64,) * 4, _emit_call)
def call(address: float, a: float, b: float, c: float) -> float:
    """Call the C function of three doubles at `address`. A double holds any address exactly."""
    return Callback(int(address))(a, b, c)


@piece
def finite(x: float) -> bool:
    """`math.isfinite` subtracts x from itself, which reassociation can turn into a constant."""
    return abs(x) < math.inf


_TAYLOR = tuple(1.0 / math.factorial(power) for power in range(14))
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10


def exp(x: float) -> float:
    """e**x for x <= 0, to a few units in the last place. Unlike `math.exp` it vectorises."""
    floored = larger(x, -708.0)
    k = np.floor(floored * (1 / math.log(2.0)) + 0.5)
    r = floored - k * _LN2_HIGH - k * _LN2_LOW
    c, r2 = _TAYLOR, r * r
    r4 = r2 * r2
    low = c[0] + c[1] * r + r2 * (c[2] + c[3] * r)
    middle = c[4] + c[5] * r + r2 * (c[6] + c[7] * r)
    high = c[8] + c[9] * r + r2 * (c[10] + c[11] * r) + r4 * (c[12] + c[13] * r)
    return (low + r4 * (middle + r4 * high)) * _power_of_two(k) if x > -708.0 else 0.0


piece(exp, fastmath={"contract"})  # reassociation would undo the two-part reduction
