"""ONNX operations under construction. Constants fold, and equal operations are shared."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeAlias

import numpy as np

from anfjit.ir.errors import CompileError
from anfjit.ir.source import Span

BOOL, I32, I64, F32, F64 = map(np.dtype, ("?", "i4", "i8", "f4", "f8"))
MAX_EXTENT = 2**48
MAX_FOLDED = 1024  # elements of a constant that is larger than its operands
MAX_OPERATIONS = 400_000

DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[Any, ...]  # each extent is an int or a scalar `Tensor`


@dataclass(frozen=True)
class Target:
    """What an engine can be trusted with."""

    name: str
    has_doubles: bool = True
    has_sequences: bool = True
    largest_integer: int | None = None  # it computes on larger ones inexactly
    has_sound_loops: bool = True  # else no iterations, or a shape that changes, may give garbage
    has_stable_top_k: bool = True  # else it gives equal elements in any order
    has_empty_sums: bool = True  # else a sum or a product of no terms is garbage
    is_ieee: bool = True  # else `Mod` is inexact, and some operators lose a NaN or an infinity
    keeps_weights: bool = False  # as they are, under their names, though they could be folded


class Unreachable(Exception):
    """The code that is being converted fails whenever it runs."""

    def __init__(self) -> None:
        self.span = current().span


@dataclass(eq=False)
class Scope:
    """One ONNX graph: the main one, a side of an `If`, or the body of a `Loop`."""

    parent: Scope | None = None
    parameters: list[Tensor] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    results: list[Tensor] = field(default_factory=list)
    known: dict[Hashable, Any] = field(default_factory=dict)

    def recall(self, key: Hashable) -> Any:
        scope: Scope | None = self
        while scope is not None and key not in scope.known:
            scope = scope.parent
        return scope and scope.known[key]


@dataclass(eq=False)
class Operation:
    name: str
    inputs: Sequence[Any]  # None stands for an optional input that is left out
    attributes: dict[str, Any]
    span: Span | None
    outputs: list[Tensor] = field(default_factory=list)


class Tensor:
    """An ONNX value. Its operators are ONNX's: they wrap, and `//` truncates."""

    __array_ufunc__ = None

    def __init__(self, dtype: DType, shape: Shape, data: Any = None) -> None:
        self.dtype, self.shape, self.data = dtype, shape, data
        self.maker: Operation | None = None
        self.scope: Scope | None = None  # None for a constant
        self.span = current().span
        self.label: str | None = None
        self.rounded: Tensor | None = None  # the same in float32, computed without float64
        self.is_sequence = False  # `shape` then describes each item
        self.covers: frozenset[Tensor] = frozenset({self})  # extents known to broadcast to it
        self.low, self.high = limits(dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def made_by(self, name: str) -> Operation | None:
        return self.maker if self.maker and self.maker.name == name else None

    def within(self, low: Any, high: Any) -> Tensor:
        """Record bounds on the elements, unless they say that the result may have wrapped."""
        least, most = limits(self.dtype)
        if self.data is None and self.dtype.kind in "iu" and least <= low <= high <= most:
            self.low, self.high = max(self.low, low), min(self.high, high)
        return self

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no truth while the model is built")

    def __add__(self, other: Any) -> Tensor:
        return arithmetic("Add", self, other)

    def __sub__(self, other: Any) -> Tensor:
        return arithmetic("Sub", self, other)

    def __rsub__(self, other: Any) -> Tensor:
        return arithmetic("Sub", other, self)

    def __mul__(self, other: Any) -> Tensor:
        return arithmetic("Mul", self, other)

    def __truediv__(self, other: Any) -> Tensor:
        return arithmetic("Div", self, other)

    def __rtruediv__(self, other: Any) -> Tensor:
        return arithmetic("Div", other, self)

    def __neg__(self) -> Tensor:
        return unary("Neg", self, np.negative) if self.dtype.kind == "f" else 0 - self

    def __abs__(self) -> Tensor:
        if self.low >= 0:
            return self
        return unary("Abs", self, np.abs).within(0, max(-self.low, self.high))

    def __lt__(self, other: Any) -> Tensor:
        return ordered(self, other, strictly=True)

    def __le__(self, other: Any) -> Tensor:
        return ordered(self, other, strictly=False)

    def __gt__(self, other: Any) -> Tensor:
        return ordered(other, self, strictly=True)

    def __ge__(self, other: Any) -> Tensor:
        return ordered(other, self, strictly=False)

    def __and__(self, other: Any) -> Tensor:
        return logical("And", self, other)

    def __or__(self, other: Any) -> Tensor:
        return logical("Or", self, other)

    def __xor__(self, other: Any) -> Tensor:
        return logical("Xor", self, other)

    def __invert__(self) -> Tensor:
        return made.inputs[0] if (made := self.made_by("Not")) else unary("Not", self, np.invert)

    __radd__, __rmul__, __rand__, __ror__ = __add__, __mul__, __and__, __or__
    __floordiv__, __rfloordiv__ = __truediv__, __rtruediv__


# Keys of the state, beside the memories.
SOUND = "sound"  # no check has failed
EXCEEDED = "exceeded"  # 0, or which of `Builder.bounds` was passed
CLOCK = "clock"  # counts allocations, and so tells them apart at run time


class Builder:
    """A model in the making. `state` maps all that can change to its present value."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.top = self.scope = Scope()
        self.span: Span | None = None
        self.state: dict[Any, Any] = {}
        self.bounds: dict[int, tuple[str, Span | None]] = {}
        self.serials = itertools.count()
        self.constants: dict[Hashable, Tensor] = {}

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            self.state = {SOUND: constant(True), EXCEEDED: constant(0), CLOCK: constant(0)}
            with np.errstate(all="ignore"):
                yield
        finally:
            _current.reset(token)

    @contextlib.contextmanager
    def inside(self, scope: Scope, state: dict[Any, Any]) -> Iterator[None]:
        outer = self.scope, self.state
        self.scope, self.state = scope, state
        try:
            yield
        finally:
            self.scope, self.state = outer


_current: ContextVar[Builder] = ContextVar("builder")
current = _current.get


def refuse(what: str, hint: str | None = None) -> NoReturn:
    builder = current()
    raise CompileError(f"{builder.target.name} cannot {what}", builder.span, hint)


def limits(dtype: DType) -> tuple[Any, Any]:
    if dtype.kind in "iu":
        count = 1 << 8 * dtype.itemsize
        return (0, count - 1) if dtype.kind == "u" else (-count // 2, count // 2 - 1)
    return (0, 1) if dtype == BOOL else (-math.inf, math.inf)


def constant(value: Any, dtype: Any = None) -> Tensor:
    data = np.asarray(value, dtype)
    table = current().constants
    key = (data.dtype, data.shape, data.tobytes()) if data.size <= 16 else None
    if key in table:
        return table[key]
    tensor = Tensor(data.dtype, data.shape, data)
    if data.size and data.dtype.kind in "biu":
        tensor.low, tensor.high = int(data.min()), int(data.max())
    return tensor if key is None else table.setdefault(key, tensor)


def lift(x: Any, like: Any = None) -> Tensor:
    """A Python number takes the dtype of the tensor that it meets."""
    return x if isinstance(x, Tensor) else constant(x, getattr(like, "dtype", None))


def known(x: Any) -> Any:
    """The Python number of a scalar that is a constant; else None."""
    if not isinstance(x, Tensor):
        return x
    return x.data.item() if x.data is not None and not x.ndim else None


def settled(x: Any) -> Any:
    return x if (value := known(x)) is None else value


def static_size(shape: Shape) -> int | None:
    return math.prod(shape) if all(type(n) is int for n in shape) else None


def variable(dtype: DType, shape: Shape, is_sequence: bool = False) -> Tensor:
    """A tensor of the present scope. Call `measured` on it once it has a maker."""
    tensor = Tensor(dtype, tuple(map(settled, shape)))
    tensor.scope, tensor.is_sequence = current().scope, is_sequence
    return tensor


def measured(tensor: Tensor) -> Tensor:
    """Extents given as None are read from the tensor at run time."""
    if not tensor.is_sequence and any(n is None for n in tensor.shape):
        all_of = emit("Shape", [tensor], I64, (tensor.ndim,))
        tensor.shape = tuple(
            emit("Gather", [all_of, constant(axis)], I64, ()).within(0, MAX_EXTENT)
            if n is None
            else n
            for axis, n in enumerate(tensor.shape)
        )
    return tensor


def parameter(dtype: DType, shape: Shape, is_sequence: bool = False) -> Tensor:
    current().scope.parameters.append(tensor := variable(dtype, shape, is_sequence))
    return measured(tensor)


def record(name: str, inputs: Sequence[Any], **attributes: Any) -> Operation:
    builder = current()
    if next(builder.serials) > MAX_OPERATIONS:
        refuse("take a model with so many operations")
    builder.scope.operations.append(operation := Operation(name, inputs, attributes, builder.span))
    return operation


def output(operation: Operation, dtype: DType, shape: Shape, is_sequence: bool = False) -> Tensor:
    operation.outputs.append(tensor := variable(dtype, shape, is_sequence))
    tensor.maker = operation
    return measured(tensor)


def emit(
    name: str,
    inputs: Sequence[Any],
    dtype: DType,
    shape: Shape,
    fold: Callable[..., Any] | None = None,
    is_sequence: bool = False,
    **attributes: Any,
) -> Tensor:
    """An operation with one result. `fold` computes it from the data of constant inputs."""
    shape = tuple(map(settled, shape))
    size = None if is_sequence else static_size(shape)
    if size == 0:
        return constant(np.zeros(shape, dtype))
    if fold and size is not None and all(x.data is not None for x in inputs):
        if size <= max(MAX_FOLDED, sum(x.data.size for x in inputs)):
            return constant(np.asarray(fold(*(x.data for x in inputs))).astype(dtype, copy=False))
    scope, key = current().scope, (name, *inputs, *attributes.items())
    if (found := scope.recall(key)) is None:
        operation = record(name, inputs, **attributes)
        found = scope.known[key] = output(operation, dtype, shape, is_sequence)
    return found


def require(condition: Any) -> None:
    """The call fails unless a scalar is true. What follows must still be safe to run."""
    builder = current()
    if (value := known(condition)) is not None:
        if not value:
            raise Unreachable
    elif not builder.scope.recall(key := ("required", condition)):
        builder.scope.known[key] = True
        builder.state[SOUND] &= condition


def broadcast(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    result: list[Any] = [1] * rank
    for shape in shapes:
        for axis, n in enumerate(shape, rank - len(shape)):
            result[axis] = _broadcast_extent(result[axis], n)
    return tuple(result)


def _broadcast_extent(n: Any, m: Any) -> Any:
    if n == 1 or m == 1 or n == m:
        return m if n == 1 else n
    if isinstance(n, Tensor) and isinstance(m, Tensor):
        if n.covers <= m.covers or m.covers <= n.covers:
            return m if n.covers <= m.covers else n
        require(equal(n, m) | equal(n, 1) | equal(m, 1))
        both = emit("Where", [equal(n, 1), m, n], I64, ()).within(0, MAX_EXTENT)
        both.covers = n.covers | m.covers
        return both
    fixed, free = (m, n) if isinstance(n, Tensor) else (n, m)
    require(equal(free, fixed) | equal(free, 1))
    return fixed


def unary(name: str, x: Tensor, fold: Any = None, dtype: DType | None = None) -> Tensor:
    return emit(name, [x], dtype or x.dtype, x.shape, fold)


def binary(name: str, a: Any, b: Any, fold: Any, dtype: Any = None, **attributes: Any) -> Tensor:
    a, b = lift(a, b), lift(b, a)
    assert a.dtype == b.dtype, (name, a.dtype, b.dtype)
    return emit(name, [a, b], dtype or a.dtype, broadcast(a.shape, b.shape), fold, **attributes)


def _truncated(a: Any, b: Any) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


_ARITHMETIC: dict[str, tuple[Any, Any]] = {  # the fold, and what changes nothing on the right
    "Add": (np.add, 0),
    "Sub": (np.subtract, 0),
    "Mul": (np.multiply, 1),
    "Div": (_truncated, 1),
    "Max": (np.maximum, None),
    "Min": (np.minimum, None),
}


def reach(name: str, a: Tensor, b: Tensor) -> tuple[int, int]:
    """Bounds on the exact result of integer arithmetic."""
    match name:
        case "Add":
            return a.low + b.low, a.high + b.high
        case "Sub":
            return a.low - b.high, a.high - b.low
        case "Max" | "Min":
            pick = max if name == "Max" else min
            return pick(a.low, b.low), pick(a.high, b.high)
        case "Div":
            most = max(-a.low, a.high)
            return (0, a.high // max(b.low, 1)) if min(a.low, b.low) >= 0 else (-most, most)
    corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    return min(corners), max(corners)


def arithmetic(name: str, a: Any, b: Any) -> Tensor:
    a, b = lift(a, b), lift(b, a)
    fold, neutral = _ARITHMETIC[name]
    if a.dtype.kind == "f":
        return binary(name, a, b, fold)
    if name in ("Add", "Mul") and a.data is not None:
        a, b = b, a
    if neutral is not None and known(b) == neutral:
        return a
    if not a.ndim and not b.ndim:
        if (name == "Mul" and known(b) == 0) or (name == "Sub" and a is b):
            return constant(0, a.dtype)
        made = a.made_by("Mul") if name == "Mul" and b.data is not None else None
        if made and made.inputs[1].data is not None and not current().target.largest_integer:
            return made.inputs[0] * (made.inputs[1] * b)  # so `n * 12 * 32` is `n * 384`
        if neutral is None and (a is b or a.high <= b.low or b.high <= a.low):
            return b if (a.high <= b.low) == (name == "Max") else a
    return binary(name, a, b, fold).within(*reach(name, a, b))


def ordered(a: Any, b: Any, strictly: bool) -> Tensor:
    a, b = lift(a, b), lift(b, a)
    if a.dtype.kind != "f" and not a.ndim and not b.ndim:
        if a is b:
            return constant(not strictly)
        if a.high + strictly <= b.low or b.high < a.low + strictly:
            return constant(a.high + strictly <= b.low)
    if strictly:
        return binary("Less", a, b, np.less, BOOL)
    return binary("LessOrEqual", a, b, np.less_equal, BOOL)


def equal(a: Any, b: Any) -> Tensor:
    a, b = lift(a, b), lift(b, a)
    if a.dtype.kind != "f" and not a.ndim and not b.ndim:
        if a is b or a.high < b.low or b.high < a.low:
            return constant(a is b)
    return ~(a ^ b) if a.dtype == BOOL else binary("Equal", a, b, np.equal, BOOL)


def logical(name: str, a: Any, b: Any) -> Tensor:
    a, b = (lift(b), lift(a)) if known(a) is not None else (lift(a), lift(b))
    if (value := known(b)) is not None:
        if value == (name == "And"):
            return a
        if name != "Xor" and not a.ndim:
            return b
    if a is b and name != "Xor":
        return a
    return binary(name, a, b, getattr(np, f"logical_{name.lower()}"))
