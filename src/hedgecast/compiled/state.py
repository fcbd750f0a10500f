"""State that is declared by name, and kept in flat arrays of doubles.

A class declares fields, as in `regret = Vector()` and `rounds = Scalar()`. Its `Schema` gives each field a
place in the block of its scope. A *view* puts the names over actual blocks, so that `view.rounds += 1` and
`view.regret[i]` read and write them, in plain Python and in kernels alike. No size or index is counted by
hand, and a name that was not declared is an error.
"""

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, get_args

from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import lower_builtin, models, register_model, type_callable

from hedgecast.compiled.intrinsics import emit_array
from hedgecast.compiled.kernels import Floats
from hedgecast.errors import SettingError

# What a field is kept for. A learner belongs to a pool, or to a series if its rule is `local`. A round's
# fields last from its forecast to its outcome. A run's never change, and a call's are scratch space.
Scope = Literal["learner", "series", "pool", "round", "run", "call"]
SCOPES: tuple[Scope, ...] = get_args(Scope)

# The lengths that are known only at run time. A rule says how its "terms" follow from its experts.
Size = Literal["experts", "terms", "parts", "horizons"]
SIZES: tuple[Size, ...] = get_args(Size)
LINE = 8  # doubles in a cache line; a scratch vector that straddles two lines costs two loads


class Field:
    """One named piece of state. It starts as zeros."""

    def __init__(self, shape: tuple[int | Size, ...], per: Scope) -> None:
        if per not in SCOPES or not all(size in SIZES or isinstance(size, int) for size in shape):
            raise SettingError(
                f"State cannot have the shape {shape} per {per!r}. Give lengths that are whole numbers or "
                f"among {SIZES}, and a scope among {SCOPES}."
            )
        if per == "round" and not all(isinstance(size, int) for size in shape):
            raise SettingError(
                "State per round outlasts the arrival of new experts, so give it a fixed shape."
            )
        self.shape, self.per = shape, per

    def lengths(self, sizes: Any) -> list[Any]:
        return [size if isinstance(size, int) else sizes[SIZES.index(size)] for size in self.shape]


class Scalar(Field):
    """One number."""

    def __init__(self, per: Scope = "learner") -> None:
        super().__init__((), per)

    if TYPE_CHECKING:

        def __get__(self, view: Any, owner: Any) -> float: ...
        def __set__(self, view: Any, value: float) -> None: ...


class Array(Field):
    """An array of any shape, such as `Array("horizons", 3)`."""

    def __init__(self, *shape: int | Size, per: Scope = "learner") -> None:
        super().__init__(shape, per)

    if TYPE_CHECKING:

        def __get__(self, view: Any, owner: Any) -> Floats: ...
        def __set__(self, view: Any, value: Floats) -> None: ...


class Vector(Array):
    """One number for each expert."""

    def __init__(self, per: Scope = "learner") -> None:
        super().__init__("experts", per=per)


def declared(owner: type) -> dict[str, Field]:
    """The fields of a class, after those of its bases."""
    everything = {name: value for base in reversed(owner.__mro__) for name, value in vars(base).items()}
    return {name: value for name, value in everything.items() if isinstance(value, Field)}


class Schema:
    """The places of some fields. `constants` are numbers that a kernel reads from the block of the run."""

    def __init__(self, owner: type, fields: dict[str, Field], constants: tuple[str, ...] = ()) -> None:
        self.owner, self.constants = owner, constants
        # Matrices come last, so that the small fields, which are used more often, share few cache lines.
        self.fields = dict(sorted(fields.items(), key=lambda item: len(item[1].shape) > 1))
        self.fields |= {name: Scalar("run") for name in constants}
        self.starts = functools.cache(lambda sizes: {name: self.start(name, sizes) for name in self.fields})

    def start(self, name: str, sizes: Any) -> Any:
        """Where a field starts in the block of its scope."""
        scope, start = self.fields[name].per, 0
        for other, field in self.fields.items():
            if field.per == scope:
                if scope == "call" and field.shape:
                    start = (start + (LINE - 1)) & -LINE
                if other == name:
                    return start
                start = start + math.prod(field.lengths(sizes))

    def length(self, scope: Scope, sizes: tuple[int, ...], matrices: bool = True) -> int:
        """The length of a scope's block, with or without the matrices at its end."""
        fields = [(self.fields[name], start) for name, start in self.starts(sizes).items()]
        fields = [(field, at) for field, at in fields if matrices or len(field.shape) < 2]
        return max(
            (at + math.prod(field.lengths(sizes)) for field, at in fields if field.per == scope), default=0
        )

    def arrays(self, scope: Scope, blocks: Floats, sizes: tuple[int, ...]) -> dict[str, Floats]:
        """The fields of one scope in many `blocks` at once. The first axis of each array picks the block."""
        arrays = {}
        for name, start in self.starts(sizes).items():
            if (field := self.fields[name]).per == scope:
                shape = field.lengths(sizes)
                arrays[name] = blocks[:, start : start + math.prod(shape)].reshape(len(blocks), *shape)
        return arrays

    def view(self, instance: Any, blocks: tuple[Floats, ...], sizes: tuple[int, ...]) -> Any:
        """In plain Python: an object whose fields are in `blocks`, one for each of `SCOPES`.

        It also has the attributes of any `instance`. With None, it reads its constants as a kernel does.
        """
        view = object.__new__(self._view_class)
        vars(view).update(
            vars(instance) if instance is not None else {},
            _blocks=blocks,
            _sizes=sizes,
            _starts=self.starts(sizes),
        )
        return view

    @functools.cached_property
    def _view_class(self) -> Any:
        def assign(view: Any, name: str, value: Any) -> None:
            field = state.get(name)
            if field is None:
                raise SettingError(
                    f"{self.owner.__name__} sets {name!r}, which it does not declare as state. Add "
                    f"`{name} = hc.rules.Scalar()` to the class, or `Vector()` for a number for each expert."
                )
            if field.shape:
                getattr(view, name)[...] = value
            else:
                view._blocks[SCOPES.index(field.per)][view._starts[name]] = value

        state = {name: field for name, field in self.fields.items() if name not in self.constants}
        readers = {name: _Reader(name, field) for name, field in self.fields.items()}
        return type(self.owner.__name__, (self.owner,), {**readers, "__setattr__": assign})

    @functools.cached_property
    def compiled_view(self) -> Callable[..., Any]:
        """For kernels: a function of `blocks` and `sizes`, like `view`."""

        def view(blocks: Any, sizes: Any) -> Any:
            raise NotImplementedError("Only a kernel can call this.")

        kind = _ViewType(self)
        type_callable(view)(lambda _: lambda blocks, sizes: kind)
        lower_builtin(view, types.BaseTuple, types.BaseTuple)(_emit_view)
        return view


class _Reader:
    """How a view reads a field in plain Python."""

    def __init__(self, name: str, field: Field) -> None:
        self.name, self.field, self.block = name, field, SCOPES.index(field.per)

    def __get__(self, view: Any, owner: Any) -> Any:
        block, start = view._blocks[self.block], view._starts[self.name]
        if not self.field.shape:
            return block[start]
        shape = self.field.lengths(view._sizes)
        array = vars(view)[self.name] = block[start : start + math.prod(shape)].reshape(shape)
        return array


# In a kernel, a view is an address for each scope and a number for each size.


class _ViewType(types.Type):  # type: ignore[misc]
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        super().__init__(f"{schema.owner.__name__}View{id(schema):x}")


@register_model(_ViewType)
class _ViewModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _ViewType) -> None:
        members = [(scope, types.CPointer(types.float64)) for scope in SCOPES]
        super().__init__(manager, kind, members + [(size, types.intp) for size in SIZES])


@infer_getattr
class _ViewAttributes(AttributeTemplate):  # type: ignore[misc]
    key = _ViewType

    def generic_resolve(self, kind: _ViewType, name: str) -> Any:
        field = kind.schema.fields.get(name)
        return field and _type_of(field)


def _type_of(field: Field) -> Any:
    return types.Array(types.float64, len(field.shape), "C") if field.shape else types.float64


class _Integer:
    """An integer in a kernel, with the arithmetic that `Schema.start` does."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    def _apply(self, operation: str, other: Any) -> "_Integer":
        return _Integer(self.builder, getattr(self.builder, operation)(self.value, _emitted(other)))

    __add__ = __radd__ = functools.partialmethod(_apply, "add")
    __mul__ = __rmul__ = functools.partialmethod(_apply, "mul")
    __and__ = functools.partialmethod(_apply, "and_")


def _emitted(number: Any) -> Any:
    return number.value if isinstance(number, _Integer) else cgutils.intp_t(number)


def _emit_view(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    view = cgutils.create_struct_proxy(signature.return_type)(context, builder)
    blocks, sizes = (cgutils.unpack_tuple(builder, argument) for argument in arguments)
    for scope, kind, block in zip(SCOPES, signature.args[0], blocks, strict=True):
        setattr(view, scope, context.make_array(kind)(context, builder, block).data)
    for name, kind, size in zip(SIZES, signature.args[1], sizes, strict=True):
        setattr(view, name, context.cast(builder, size, kind, types.intp))
    return view._getvalue()


def _emit_address(builder: Any, schema: Schema, view: Any, name: str) -> tuple[Any, list[Any]]:
    """The address of a field, and its shape."""
    field = schema.fields[name]
    sizes = [_Integer(builder, builder.extract_value(view, len(SCOPES) + i)) for i in range(len(SIZES))]
    block = builder.extract_value(view, SCOPES.index(field.per))
    return builder.gep(block, [_emitted(schema.start(name, sizes))]), [*map(_emitted, field.lengths(sizes))]


@lower_getattr_generic(_ViewType)  # type: ignore[untyped-decorator]
def _emit_read(context: Any, builder: Any, kind: _ViewType, view: Any, name: str) -> Any:
    address, shape = _emit_address(builder, kind.schema, view, name)
    if shape:
        return emit_array(context, builder, _type_of(kind.schema.fields[name]), address, shape)
    return builder.load(address)


@lower_setattr_generic(_ViewType)  # type: ignore[untyped-decorator]
def _emit_write(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    (kind, value_kind), (view, value) = signature.args, arguments
    if kind.schema.fields[name].shape:
        array = _emit_read(context, builder, kind, view, name)
        context.compile_internal(builder, _copy, types.none(value_kind, value_kind), [array, value])
    else:
        builder.store(value, _emit_address(builder, kind.schema, view, name)[0])


def _copy(array: Floats, value: Floats) -> None:
    array[:] = value
