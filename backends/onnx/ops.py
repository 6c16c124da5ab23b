"""ONNX operators as functions on tensors, in the dtypes that the engines have kernels for."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anfjit.backends.onnx.tensors import (
    BOOL,
    EXCEEDED,
    F32,
    I32,
    I64,
    SOUND,
    DType,
    Operation,
    Scope,
    Shape,
    Tensor,
    arithmetic,
    binary,
    broadcast,
    constant,
    current,
    emit,
    equal,
    known,
    lift,
    output,
    parameter,
    record,
    refuse,
    require,
    settled,
    static_size,
)

_MAX_BOUNDS = 2**20


def cast(x: Tensor, dtype: DType) -> Tensor:
    if x.dtype == dtype:
        return x
    if dtype == BOOL:
        return ~equal(x, 0)
    if dtype == F32 and x.rounded is not None:
        return x.rounded
    made = x.made_by("Cast")
    if made and (source := made.inputs[0]).dtype == dtype and np.can_cast(dtype, x.dtype):
        if dtype.kind == x.dtype.kind or x.dtype.kind != "f":
            return source
    result = emit("Cast", [x], dtype, x.shape, lambda data: data, to=dtype)
    return result.within(x.low, x.high)


def maximum(a: Any, b: Any) -> Tensor:
    return arithmetic("Max", a, b)


def minimum(a: Any, b: Any) -> Tensor:
    return arithmetic("Min", a, b)


def modulo(a: Tensor, b: Any) -> Tensor:
    """Of integers, with the sign of the divisor, which is not 0."""
    b = lift(b, a)
    return binary("Mod", a, b, np.mod).within(min(b.low + 1, 0), max(b.high - 1, 0))


def product(extents: Sequence[Any]) -> Any:
    return settled(functools.reduce(operator.mul, extents, 1))


def where(test: Any, a: Any, b: Any) -> Tensor:
    test, a, b = lift(test), lift(a, b), lift(b, a)
    shape = broadcast(test.shape, a.shape, b.shape)
    if a is b or known(test) is not None:
        return expand(a if a is b or known(test) else b, shape)
    if a.dtype == BOOL:
        return (test & a) | (~test & b)
    if a.dtype.kind != "f" and a.dtype not in (I32, I64):
        return cast(where(test, cast(a, I64), cast(b, I64)), a.dtype)
    result = emit("Where", [test, a, b], a.dtype, shape, np.where)
    return result.within(min(a.low, b.low), max(a.high, b.high))


def select(test: Tensor, a: Any, b: Any) -> Tensor:
    """As `where`, which in ONNX Runtime turns a first choice of -0.0 into 0.0."""
    a, b = lift(a, b), lift(b, a)

    def is_safe(x: Tensor) -> bool:
        return x.data is not None and not np.signbit(x.data[x.data == 0]).any()

    if a.dtype.kind != "f" or is_safe(a) or known(test) is not None:
        return where(test, a, b)
    if is_safe(b):
        return where(test ^ True, b, a)  # its optimiser would undo a `Not`
    return where(test ^ True, 1, a) * where(test, 1, b)


def vector(items: Sequence[Any]) -> Tensor:
    """Of int64 scalars."""
    items = [settled(item) for item in items]
    if not any(isinstance(item, Tensor) for item in items):
        return constant(items, I64)
    return concat([unsqueeze(lift(item), 0) for item in items], 0)


def _moved(name: str, x: Tensor, others: Any, shape: Shape, fold: Any, **attributes: Any) -> Tensor:
    """An operation that only moves the elements of `x`."""
    if current().target.keeps_weights and x.label and x.dtype.kind == "f" and x.ndim:
        fold = None
    return emit(name, [x, *others], x.dtype, shape, fold, **attributes).within(x.low, x.high)


def _filling(x: Tensor) -> Tensor | None:
    """The scalar that all of `x` repeats."""
    made = x.made_by("Expand")
    return made.inputs[0] if made and not made.inputs[0].ndim else None


def expand(x: Tensor, shape: Shape) -> Tensor:
    shape = tuple(map(settled, shape))
    if x.shape == shape:
        return x
    fold: Any = np.broadcast_to
    if x.data is not None and not x.ndim and static_size(shape) != 0:  # so that it stays a filling
        fold = fold if (static_size(shape) or 65) <= 64 else None
    extents = vector(shape)
    if extents.data is None:  # OpenVINO refuses an extent that its own bounds let be negative
        extents = emit("Max", [extents, constant(0)], I64, extents.shape)
    return _moved("Expand", x, [extents], shape, fold)


def zeros(dtype: DType, shape: Shape) -> Tensor:
    return expand(constant(0, dtype), shape)


def iota(count: Any) -> Tensor:
    inputs = [constant(0), lift(count), constant(1)]
    return emit("Range", inputs, I64, (count,), np.arange).within(0, max(inputs[1].high - 1, 0))


def reshape(x: Tensor, shape: Shape) -> Tensor:
    shape = tuple(map(settled, shape))
    while made := x.made_by("Reshape") or x.made_by("Unsqueeze"):
        x = made.inputs[0]
    if x.shape == shape:
        return x
    if (made := x.made_by("Transpose")) and (moved := _regrouped(made, x.shape, shape)) is not None:
        return moved
    if (filling := _filling(x)) is not None:
        return expand(filling, shape)
    return _moved("Reshape", x, [vector(shape)], shape, np.reshape, allowzero=1)


def _regrouped(transposition: Operation, old: Shape, new: Shape) -> Tensor | None:
    """Axes that stay neighbours are split or joined first, so that transpositions can cancel."""
    axes, runs = transposition.attributes["perm"], []
    i = j = 0
    while i < len(old) and j < len(new):
        first, start, sizes = i, j, [old[i], new[j]]
        i, j = i + 1, j + 1
        while sizes[0] != sizes[1]:
            if static_size(tuple(sizes)) is None:
                return None
            if sizes[0] < sizes[1] and i < len(old) and axes[i] == axes[i - 1] + 1:
                sizes[0], i = sizes[0] * old[i], i + 1
            elif sizes[0] > sizes[1] and j < len(new):
                sizes[1], j = sizes[1] * new[j], j + 1
            else:
                return None
        runs.append((axes[first], range(start, j)))
    if any(n != 1 for n in (*old[i:], *new[j:])):
        return None
    order = [axis for _, run in sorted(runs) for axis in run] + list(range(j, len(new)))
    source = reshape(transposition.inputs[0], tuple(new[axis] for axis in order))
    return transpose(source, np.argsort(order).tolist())


def unsqueeze(x: Tensor, axis: int) -> Tensor:
    shape = (*x.shape[:axis], 1, *x.shape[axis:])
    return _moved("Unsqueeze", x, [vector([axis])], shape, lambda data, _: data.reshape(shape))


def transpose(x: Tensor, axes: Sequence[int]) -> Tensor:
    if made := x.made_by("Transpose"):
        x, axes = made.inputs[0], [made.attributes["perm"][axis] for axis in axes]
    if list(axes) == sorted(axes):
        return x
    shape = tuple(x.shape[axis] for axis in axes)
    if (filling := _filling(x)) is not None:
        return expand(filling, shape)
    return _moved("Transpose", x, [], shape, lambda data: data.transpose(axes), perm=tuple(axes))


def replaced(shape: Shape, axis: int, *extents: Any) -> Shape:
    return (*shape[:axis], *map(settled, extents), *shape[axis + 1 :])


def concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    pieces: list[Tensor] = []
    for part in parts:
        made = part.made_by("Concat")
        if made and made.attributes["axis"] == axis and len(made.inputs) < 64:
            pieces += made.inputs
        elif part.shape[axis] != 0:
            pieces.append(part)
    if len(pieces) < 2:
        return (pieces or parts)[0]
    shape = replaced(parts[0].shape, axis, sum(piece.shape[axis] for piece in pieces))
    fold = lambda *data: np.concatenate(data, axis)  # noqa: E731
    result = emit("Concat", pieces, parts[0].dtype, shape, fold, axis=axis)
    return result.within(min(x.low for x in pieces), max(x.high for x in pieces))


def stretch(x: Tensor, axis: int, start: Any, length: Any, step: Any = 1) -> Tensor:
    """So many elements along an axis, all of which exist."""
    start, length, step = settled(start), settled(length), settled(step)
    if (start, length, step) == (0, x.shape[axis], 1):
        return x
    shape = replaced(x.shape, axis, length)
    if (filling := _filling(x)) is not None or length == 0:
        return zeros(x.dtype, shape) if filling is None else expand(filling, shape)
    made = x.made_by("Concat")
    if made and made.attributes["axis"] == axis and step == 1:
        if static_size((start, length, *(piece.shape[axis] for piece in made.inputs))) is not None:
            return _stretch_of_pieces(made.inputs, axis, start, start + length)
    stop = lift(start + length * step)
    stop = where(stop < 0, -1 - x.shape[axis], stop)

    def fold(data: Any, *_: Any) -> Any:
        return data[(slice(None),) * axis + (slice(start, known(stop), step),)]

    return _moved("Slice", x, [vector([n]) for n in (start, stop, axis, step)], shape, fold)


def _stretch_of_pieces(pieces: Sequence[Tensor], axis: int, start: int, stop: int) -> Tensor:
    """This is what makes one `Concat` of an array that is filled part by part."""
    kept = []
    for piece in pieces:
        first, last = max(start, 0), min(stop, piece.shape[axis])
        if first < last:
            kept.append(stretch(piece, axis, first, last - first))
        start, stop = start - piece.shape[axis], stop - piece.shape[axis]
    return concat(kept, axis)


def take(x: Tensor, index: Any, axis: int = 0) -> Tensor:
    index = lift(index)
    made, position = x.made_by("Concat"), known(index)
    if made and x.ndim == 1 and position is not None and type(x.shape[0]) is int:
        x, index = stretch(x, 0, position, 1), constant(0)
    if (made := x.made_by("Unsqueeze")) and x.ndim == 1 and not index.ndim:
        return made.inputs[0]
    shape = replaced(x.shape, axis, *index.shape)
    if x.shape[axis] == 0:
        return zeros(x.dtype, shape)
    return _moved("Gather", x, [index], shape, lambda data, i: np.take(data, i, axis), axis=axis)


def take_points(x: Tensor, indices: Sequence[Tensor]) -> Tensor:
    """`x[indices]`, for indices that are in range."""
    if len(indices) == 1:
        return take(x, indices[0])
    shape = broadcast(*(index.shape for index in indices))
    if 0 in x.shape:
        return zeros(x.dtype, shape + x.shape[len(indices) :])
    points = concat([unsqueeze(expand(index, shape), len(shape)) for index in indices], len(shape))

    def fold(data: Any, at: Any) -> Any:
        return data[tuple(np.moveaxis(at, -1, 0))]

    return _moved("GatherND", x, [points], shape + x.shape[len(indices) :], fold)


def put_points(x: Tensor, points: Tensor, values: Tensor) -> Tensor:
    """Each row of `points` indexes the leading axes, and takes one of the `values`."""

    def fold(data: Any, at: Any, new: Any) -> Any:
        data = data.copy()
        data[tuple(at.T)] = new
        return data

    if 0 in values.shape:
        return x
    result = emit("ScatterND", [x, points, values], x.dtype, x.shape, fold)
    return result.within(min(x.low, values.low), max(x.high, values.high))


def reduce(name: str, x: Tensor, axes: Sequence[int]) -> Tensor:
    """`name` is Sum, Prod, Max or Min."""
    if not axes:
        return x
    shape = tuple(n for axis, n in enumerate(x.shape) if axis not in axes)

    def fold(data: Any, _: Any) -> Any:
        return getattr(np, name.lower())(data, tuple(axes))

    result = emit(f"Reduce{name}", [x, vector(axes)], x.dtype, shape, fold, keepdims=0)
    if current().target.has_empty_sums or name in ("Max", "Min"):
        return result
    return where(product([x.shape[axis] for axis in axes]) > 0, result, int(name == "Prod"))


def any_of(x: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    axes = range(x.ndim) if axes is None else axes
    return reduce("Sum", cast(x, F32), axes) > 0 if axes else x


def all_of(x: Tensor) -> Tensor:
    return ~any_of(~x)


def between(x: Tensor, low: Any, high: Any) -> Tensor:
    """Whether all of `x` lies in the closed range. Bounds that its dtype implies cost nothing."""
    holds = constant(True)
    if low > x.low:
        holds &= x >= low
    if high < x.high:
        holds &= x <= high
    return all_of(holds)


def bound(holds: Tensor, what: str) -> None:
    """Python has an answer where this is false, but the engine cannot compute it."""
    builder = current()
    if known(holds) is False:
        refuse(what)
    if known(holds) is None:
        code = _MAX_BOUNDS - len(builder.bounds)  # the earliest has the highest
        builder.bounds[code] = f"{builder.target.name} cannot {what}", builder.span
        is_first = builder.state[SOUND] & ~holds
        builder.state[EXCEEDED] = where(is_first, code, builder.state[EXCEEDED])
        require(holds)


def bound_integers(estimate: Callable[[], Tensor], low: Any, high: Any) -> None:
    """Where the engine has only small integers, see that results between these are such."""
    if (most := current().target.largest_integer) and max(-low, high) > most:
        bound(all_of(abs(estimate()) <= most), f"compute exactly with integers beyond ±{most}")


def position(index: Tensor, extent: Any) -> Tensor:
    """An index with Python's meaning, checked. It is safe to use even if the check fails."""
    if index.dtype == np.uint64:
        require(between(index, 0, 2**63 - 1))
    index = cast(index, I64)
    if extent == 0:
        require(equal(product(index.shape), 0))
    if index.low < 0:
        index = where(index < 0, index + extent, index)
    if index.low >= 0 and index.high < lift(extent).low:
        return index
    is_inside = (index >= 0) & (index < extent)
    require(all_of(is_inside))
    return where(is_inside, index, 0).within(0, lift(extent).high)


def either(test: Tensor, a: Tensor, b: Tensor, shape: Shape) -> Tensor:
    """One of two tensors, whose shapes may differ."""
    if known(test) is not None:
        return a if known(test) else b
    yes, no = (Scope(current().scope, results=[x]) for x in (a, b))
    return output(record("If", [test], then_branch=yes, else_branch=no), a.dtype, shape)


def loop(count: Tensor | None, starts: Tensor, initial: Sequence[Tensor], body: Scope) -> Operation:
    if count is not None and not current().target.has_sound_loops:
        starts &= count > 0
    return record("Loop", [count, starts, *initial], body=body)


def repeat(count: Any, step: Callable[..., Sequence[Tensor]], *initial: Tensor) -> Sequence[Tensor]:
    """A loop of `step(turn, *carried)`. What that gives beyond the carried tensors is stacked."""
    builder = current()
    body, state = Scope(builder.scope), dict(builder.state)
    with builder.inside(body, state):
        turn, _ = parameter(I64, ()).within(0, lift(count).high), parameter(BOOL, ())
        results = step(turn, *[parameter(x.dtype, x.shape, x.is_sequence) for x in initial])
        body.results = [constant(True), *results]
    if state[SOUND] is not builder.state[SOUND]:
        refuse("accumulate with an operation that may fail")
    whole = loop(lift(count), constant(True), initial, body)
    carried = [output(whole, x.dtype, x.shape, x.is_sequence) for x in initial]
    return carried + [output(whole, x.dtype, (count, *x.shape)) for x in results[len(initial) :]]


def count_of(start: Any, stop: Any, step: Any) -> Any:
    """The length of a range."""
    room = where(lift(step) > 0, stop - start, start - stop)
    size = maximum(abs(lift(step)), 1)
    return settled((maximum(room, 0) + (size - 1)) // size)
