"""Basic, fancy and boolean indexing."""

from __future__ import annotations

import enum
import operator
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import AlwaysRaises, CompileError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.prim.conversions import element_may_not_fit
from anfjit.ir.prim.views import is_index, is_slice
from anfjit.ir.types.abstract import NONE, Array, Const, Tuple, native, parts_of, scalar_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.shapes import result_order
from anfjit.passes.library.meta import (
    S,
    dtype_of,
    is_string,
    kind_of,
    name_of,
    typeof,
    unrolled,
)
from anfjit.passes.library.numpy.common import each
from anfjit.passes.library.numpy.creation import cast, natural_dtype
from anfjit.passes.library.numpy.overlapping import (
    copy_within,
    overlaps,
    store_row_by_row,
    store_run_by_run,
    uneven_source,
)
from anfjit.passes.library.numpy.wrapping import as_ndarray
from anfjit.passes.library.python import containers, wide_integers
from anfjit.passes.library.registry import macro

_WHOLE = slice(None)


def get_item(s: S, owner: Node, array: Array, key: Node) -> Node:
    if _is_one_flag(array, key):
        return s.call(operator.getitem, *s.items(s.call(_under_new_axis, owner, key)))
    parts, whole = _parts(s, array, key)
    if any(isinstance(part.type, Array) for part in parts):
        if len(parts) == 1 and _is_mask(parts[0]):
            return s.call(_select_masked, owner, parts[0])
        return _advanced_get(s, owner, parts)
    found = s.emit(prim.view if whole else prim.load, owner, *parts)
    # An index array without dimensions acts as an integer, but like any other it makes a copy.
    copies = whole and any(isinstance(part.type, Array) for part in _given(s, key))
    return s.call(np.copy, found) if copies else found


def set_item(s: S, owner: Node, array: Array, key: Node, value: Node) -> Node:
    if _is_one_flag(array, key):
        return s.call(operator.setitem, *s.items(s.call(_under_new_axis, owner, key)), value)
    parts, whole = _parts(s, array, key)
    is_basic = not any(isinstance(part.type, Array) for part in parts)
    value, dtype = as_ndarray(s, value), native(array.dtype)
    if wide_integers.is_wide(value.type) and dtype == np.uint64:
        value = s.call(wide_integers.as_uint64, value)
    elif isinstance(getattr(value.type, "value", None), enum.IntEnum):
        value = s.call(containers.as_index, value)
    if scalar_of(value.type) is not None:
        if is_basic and element_may_not_fit(value.type, Const(dtype)):
            s.emit(prim.view if whole else prim.load, owner, *parts)  # a bad index comes first
        value = s.emit(prim.as_element, value, dtype)
    elif not isinstance(value.type, Array):
        if is_basic and whole and any(isinstance(x, Array) for x in parts_of(value.type)):
            return s.call(store_row_by_row, s.emit(prim.view, owner, *parts), value)
        converted = s.call(np.array, value, dtype)  # its rank may depend on its items
        return s.split([converted], lambda one: set_item(s, owner, array, key, one))
    if len(parts) == 1 and _is_mask(parts[0]) and not isinstance(value.type, Array):
        return s.call(_fill_masked, owner, parts[0], value)
    if len(_given(s, key)) == len(parts) == 1 and _is_mask(parts[0]):
        return s.call(_store_masked, owner, parts[0], value)
    if not is_basic:
        return _advanced_set(s, owner, parts, value)
    if not whole and not isinstance(value.type, Array):
        return s.emit(prim.store, owner, value, *parts)
    if not whole and isinstance(value.type, Array) and value.type.ndim:
        raise CompileError("cannot compile the assignment of an array to one element")
    if len(parts) == 1 and (source := uneven_source(owner, parts[0], value)) is not None:
        return s.call(copy_within, owner, parts[0], source)
    return s.emit(prim.assign, s.emit(prim.view, owner, *parts), value)


def _is_one_flag(array: Array, key: Node) -> bool:
    scalar = scalar_of(key.type)
    return scalar is not None and scalar.dtype.kind == "b" and array.ndim > 0


def _under_new_axis(array: Any, flag: Any) -> Any:
    """`a[True]` adds an axis of one element, and `a[False]` one of none."""
    return array[None], np.full(1, flag)


def _given(s: S, key: Node) -> list[Node]:
    if kind_of(key.type) == Kind.SEQUENCE:
        raise CompileError("cannot compile a tuple of unknown length as a whole index")
    return s.items(key) if kind_of(key.type) == Kind.TUPLE else [key]


def _parts(s: S, array: Array, key: Node) -> tuple[list[Node], bool]:
    """The key with a part for every axis, and whether it selects an array rather than a number."""
    parts = [_part(s, part) for part in _given(s, key)]
    dots = [position for position, part in enumerate(parts) if part.type == Const(...)]
    used = sum(_axes_used(part) for part in parts)
    if len(dots) > 1:
        raise AlwaysRaises(IndexError("an index can only have a single ellipsis ('...')"))
    if used > array.ndim:
        raise AlwaysRaises(
            IndexError(
                f"too many indices for array: array is {array.ndim}-dimensional, "
                f"but {used} were indexed"
            )
        )
    rest = [ValueNode(_WHOLE)] * (array.ndim - used)
    inner = bool(dots) and 0 < dots[0] < len(parts) - 1
    if inner and not rest and any(isinstance(part.type, Array) for part in parts):
        raise CompileError("cannot compile an empty `...` between index arrays")
    position = dots[0] if dots else len(parts)
    parts[position : position + 1] = rest
    return parts, bool(dots) or not all(is_index(part.type) for part in parts)


def _part(s: S, part: Node) -> Node:
    part = as_ndarray(s, part)
    what, scalar = kind_of(part.type), scalar_of(part.type)
    if what in (Kind.TUPLE, Kind.SEQUENCE, Kind.LIST, Kind.RANGE):
        return s.call(_index_array, part)
    if what == Kind.UNSIGNED or isinstance(getattr(part.type, "value", None), enum.IntEnum):
        return s.call(containers.as_index, part)
    if isinstance(part.type, Array):
        if part.type.dtype.kind not in "biu":
            raise AlwaysRaises(IndexError("arrays used as indices must be integer or boolean"))
        if part.type.ndim == 0:
            if part.type.dtype.kind == "b":
                raise CompileError("cannot compile a zero-dimensional mask as an index")
            return s.emit(prim.load, part)
    elif isinstance(part.type, Tuple) and what == Kind.SLICE:
        if not all(item == NONE or is_index(item) for item in part.type.items):
            return s.call(_integer_slice, part)
    elif is_string(part.type) or (scalar is not None and scalar.dtype.kind in "fc"):
        raise AlwaysRaises(IndexError("only integers, slices, `...`, None and arrays are indices"))
    elif not is_index(part.type) and part.type not in (NONE, Const(...)):
        raise CompileError(f"cannot compile {name_of(part.type)} as an index")
    return part


def _index_array(items: Any) -> Any:
    return np.asarray(items, natural_dtype(typeof(items), np.int64))


def _integer_slice(part: Any) -> Any:
    bounds: Any = ()
    for bound in (part.start, part.stop, part.step):
        bounds += (None if bound is None else containers.as_index(bound),)
    return slice(*bounds)


def _is_mask(part: Node) -> bool:
    return isinstance(part.type, Array) and part.type.dtype.kind == "b"


def _axes_used(part: Node) -> int:
    if isinstance(part.type, Array) and _is_mask(part):
        return part.type.ndim
    return int(part.type not in (NONE, Const(...)))


def _arrange(s: S, owner: Node, parts: list[Node]) -> tuple[Node, list[Node], int]:
    """A view with the indexed axes first, their indices, and where the result puts those axes."""
    plain: list[Node] = []
    for part in parts:
        if _is_mask(part):
            axis = sum(map(_axes_used, plain))
            plain += s.items(s.call(_mask_indices, owner, part, axis))
        else:
            plain.append(part)
    advanced = [p for p, part in enumerate(plain) if part.type != NONE and not is_slice(part.type)]
    others = [position for position in range(len(plain)) if position not in advanced]
    basic = s.emit(prim.view, owner, *(_WHOLE if p in advanced else x for p, x in enumerate(plain)))
    together = advanced == list(range(advanced[0], advanced[-1] + 1))
    arranged = s.emit(prim.transpose, basic, (*advanced, *others))
    return arranged, [plain[position] for position in advanced], advanced[0] if together else 0


def _placed(ndim: int, indexed: int, place: int) -> tuple[int, ...]:
    """The transposition that moves the first `indexed` axes behind the next `place`."""
    return (*range(indexed, indexed + place), *range(indexed), *range(indexed + place, ndim))


def _advanced_get(s: S, owner: Node, parts: list[Node]) -> Node:
    source, indices, place = _arrange(s, owner, parts)
    assert isinstance(source.type, Array)
    kinds = [index.type for index in indices if isinstance(index.type, Array)]
    indexed, count = max(kind.ndim for kind in kinds), len(indices)
    # In memory the other axes keep their order. Without any, the result follows the indices.
    rest = [axis for axis in source.type.order if axis >= count]
    lead = tuple(range(indexed)) if rest else result_order(kinds, indexed)
    if list(lead) != sorted(lead):
        indices = [s.call(_in_order, index, lead) for index in indices]
    result = s.emit(prim.gather, _permuted(s, source, (*range(count), *rest)), *indices)
    back = (*map(lead.index, range(indexed)), *(indexed + rest.index(a) for a in sorted(rest)))
    return _permuted(s, result, tuple(back[axis] for axis in _placed(len(back), indexed, place)))


def _in_order(index: Any, axes: Any) -> Any:
    if np.ndim(index) == 0:
        return index
    return prim.transpose(index[(None,) * (len(axes) - index.ndim)], axes)


def _permuted(s: S, array: Node, axes: tuple[int, ...]) -> Node:
    return array if list(axes) == sorted(axes) else s.emit(prim.transpose, array, axes)


def _advanced_set(s: S, owner: Node, parts: list[Node], value: Node) -> Node:
    target, indices, place = _arrange(s, owner, parts)
    assert isinstance(target.type, Array)
    indexed = max(index.type.ndim for index in indices if isinstance(index.type, Array))
    axes = _placed(target.type.ndim - len(indices) + indexed, indexed, place)
    return s.call(_scatter, target, s.pack(*indices), value, axes, indexed)


def update_at(s: S, owner: Node, key: Node, ufunc: Node, operands: Node) -> Node:
    """`ufunc.at`."""
    assert isinstance(owner.type, Array)
    parts, _ = _parts(s, owner.type, key)
    if not any(isinstance(part.type, Array) for part in parts):
        return s.call(_update, ufunc, s.emit(prim.view, owner, *parts), (...,), operands)
    target, indices, place = _arrange(s, owner, parts)
    assert isinstance(target.type, Array)
    indexed = max(index.type.ndim for index in indices if isinstance(index.type, Array))
    axes = _placed(target.type.ndim - len(indices) + indexed, indexed, place)
    return s.call(_update_each, ufunc, target, s.pack(*indices), operands, axes, indexed)


def _update(ufunc: Any, target: Any, key: Any, operands: Any) -> None:
    target[key] = prim.astype(ufunc(target[key], *operands), target.dtype)


def _update_each(
    ufunc: Any, target: Any, indices: Any, operands: Any, axes: Any, indexed: int
) -> None:
    shape = prim.gather(target, *indices).shape  # checks every index before anything is written
    places = each(_spread_index, indices, shape[:indexed])
    if operands:
        values = np.empty(shape, operands[0].dtype)
        prim.assign(prim.transpose(values, axes), operands[0])
        rows = values.reshape(places[0].shape + shape[indexed:])
    for row in range(len(places[0])):
        _update(
            ufunc, target, each(operator.getitem, places, row), (rows[row],) if operands else ()
        )


def _spread_index(index: Any, shape: Any) -> Any:
    return np.full(shape, index, np.int64).reshape(-1)


def _scatter(target: Any, indices: Any, value: Any, axes: Any, indexed: int) -> None:
    """Gathering first checks every index, so that a bad one leaves the array as it was."""
    values = prim.gather(target, *indices)
    prim.assign(prim.transpose(values, axes), value)
    places = each(_spread_index, indices, values.shape[:indexed])
    rows = values.reshape(places[0].shape + values.shape[indexed:])
    target[:0] = rows.dtype.type(0)  # fails if it is read-only, even with nothing to write
    for row in range(len(rows)):
        target[each(operator.getitem, places, row)] = rows[row]


def _fill_masked(target: Any, mask: Any, value: Any) -> None:
    _check_mask(target, mask, 0)
    if overlaps(target, mask):
        store_run_by_run(target, mask, np.full(1, value))
    else:
        prim.assign(target, prim.where(mask, value, target))


def _store_masked(target: Any, mask: Any, values: Any) -> None:
    if values.ndim > 1:
        return _scatter_masked(target, mask, values)
    _check_mask(target, mask, 0)
    values = values if values.ndim else values[None]
    if (overlaps(target, mask) or overlaps(target, values)) and len(values) in (1, mask.sum()):
        return store_run_by_run(target, mask, values)
    spread = prim.spread_masked(cast(values, dtype_of(target)), mask)
    return prim.assign(target, prim.where(mask, spread, target))


@macro()
def _scatter_masked(s: S, target: Node, mask: Node, values: Node) -> Node:
    return _advanced_set(s, target, [mask], values)


def _select_masked(source: Any, mask: Any) -> Any:
    _check_mask(source, mask, 0)
    return prim.select_masked(source, mask)


def _mask_indices(owner: Any, mask: Any, axis: int) -> Any:
    _check_mask(owner, mask, axis)
    return np.nonzero(mask)


def _check_mask(owner: Any, mask: Any, axis: int) -> None:
    for own in unrolled(mask.ndim):
        if mask.shape[own] != owner.shape[axis + own]:
            raise IndexError(f"boolean index did not match indexed array along axis {axis + own}")
