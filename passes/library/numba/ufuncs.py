"""`vectorize` and `guvectorize`: loops around a kernel. They also run in CPython."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir.errors import CompileError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.types.abstract import NEVER, members_of, scalar_of
from anfjit.ir.types.numba import Form
from anfjit.passes.library.meta import S, name_of, unrolled
from anfjit.passes.library.numba.signatures import cast, is_number, widened
from anfjit.passes.library.numpy.common import check_cast, coordinates, each, product
from anfjit.passes.library.registry import compile_time, expands, macro

_RANKS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


def _is_weak(x: Any) -> bool:
    """A Python number has no size of its own."""
    return is_number(x) and not isinstance(x, np.generic)


def _dtype(x: Any) -> Any:
    return x.dtype


@compile_time
def _first_safe(signatures: tuple[Form, ...], dtypes: Any, weak: tuple[bool, ...]) -> Any:
    """NumPy's rule for choosing a loop. Gives None if there are no signatures."""
    ranks = [_RANKS.get(dtype.kind, 0) for dtype in dtypes]
    has_lead = any(rank == max(ranks) and not is_weak for rank, is_weak in zip(ranks, weak))

    def fits(dtype: np.dtype[Any], is_weak: bool, form: Form) -> bool:
        if is_weak and has_lead:
            return _RANKS[dtype.kind] <= _RANKS[form[1].kind]
        return bool(np.can_cast(dtype, form[1]))

    for signature in signatures:
        if all(map(fits, dtypes, weak, signature[1:])):
            return signature
    if signatures:
        listed = ", ".join(map(str, dtypes))
        raise TypeError(f"no signature of the ufunc takes {listed} without loss")
    return None


def _elements(columns: Any, position: Any, widens: bool) -> Any:
    items: Any = ()
    for x in columns:
        item = x[position] if x.ndim else x[()]
        items += (widened(item, False) if widens else item,)
    return items


def _results(kernel: Any, columns: Any, count: int, widens: bool, dtype: Any) -> Any:
    """In CPython, which learns the dtype from the results themselves."""
    found = [kernel(*_elements(columns, position, widens)) for position in range(count)]
    return np.array(found) if dtype is None else np.array([cast(x, dtype) for x in found], dtype)


@expands(_results)
def _compiled_results(kernel: Any, columns: Any, count: int, widens: bool, dtype: Any) -> Any:
    results = np.empty(count, _inferred(kernel, columns, count, widens) if dtype is None else dtype)
    for position in range(count):
        results[position] = cast(kernel(*_elements(columns, position, widens)), results.dtype)
    return results


@macro()
def _inferred(s: S, kernel: Node, columns: Node, count: Node, widens: Node) -> Node:
    """The dtype that holds all that the kernel may return."""

    def trial() -> Node:
        return s.call(kernel, *s.items(s.call(_elements, columns, s.call(_unknown, count), widens)))

    result = s.region("trial", trial).output.type
    scalars = [scalar_of(member) for member in members_of(result) if member != NEVER]
    if None in scalars:
        raise CompileError(f"cannot compile a vectorised function that returns {name_of(result)}")
    return ValueNode(np.result_type(*(x.dtype for x in scalars if x), bool))


def _unknown(count: Any) -> Any:
    """An index that no extent rules out."""
    return np.int64(count)


def map_elements(kernel: Any, signatures: Any, widens: bool, out: Any, *operands: Any) -> Any:
    weak = each(_is_weak, operands)
    return _map_elements(kernel, signatures, widens, out, weak, *each(np.asarray, operands))


def _map_elements(
    kernel: Any, signatures: Any, widens: bool, out: Any, weak: Any, *arrays: Any
) -> Any:
    """As arguments, arrays that were made of lists are compiled for one dtype at a time."""
    chosen, shape = _first_safe(signatures, each(_dtype, arrays), weak), _outer_shape(arrays, None)
    columns: Any = ()
    for place in unrolled(len(arrays)):
        x = arrays[place] if chosen is None else np.asarray(arrays[place], chosen[place + 1][1])
        if x.ndim:
            x = x.ravel() if x.shape == shape else np.broadcast_to(x, shape).flatten()
        columns += (x,)
    dtype = None if chosen is None else chosen[0][1]
    result = _results(kernel, columns, product(shape), widens, dtype)
    if out is None:
        return result.reshape(shape) if shape else result[0]
    check_cast(result.dtype, out.dtype, "same_kind")
    out[...] = np.broadcast_to(result.reshape(shape), out.shape)
    return out


def _outer_shape(arrays: Any, cores: Any) -> Any:
    """The shapes but for their core dimensions, broadcast together."""
    shapes: Any = ()
    for place in unrolled(len(arrays)):
        x = arrays[place]
        if x is not None:
            rank = x.ndim - (0 if cores is None else len(cores[place]))
            if rank < 0:
                raise ValueError("an operand has fewer dimensions than the layout asks for")
            shapes += (x.shape[:rank],)
    return np.broadcast_shapes(*shapes)


@compile_time
def _first_use(cores: tuple[tuple[str, ...], ...], name: str) -> tuple[int, int]:
    """The operand and the axis, counted from the end."""
    place = next(place for place, core in enumerate(cores) if name in core)
    return place, cores[place].index(name) - len(cores[place])


def _core_shape(arrays: Any, cores: Any, place: int) -> Any:
    shape: Any = ()
    for name in cores[place]:
        source, axis = _first_use(cores, name)
        shape += (arrays[source].shape[axis],)
    return shape


def map_blocks(kernel: Any, signatures: Any, cores: Any, count: int, *operands: Any) -> Any:
    """`cores` names the core dimensions of each operand. The first `count` are inputs."""
    weak, inputs = each(_is_weak, operands[:count]), each(np.asarray, operands[:count])
    return _map_blocks(kernel, signatures, cores, weak, operands[count:], *inputs)


def _map_blocks(
    kernel: Any, signatures: Any, cores: Any, weak: Any, outputs: Any, *inputs: Any
) -> Any:
    count, operands = len(inputs), inputs + outputs
    chosen = _first_safe(signatures, each(_dtype, inputs), weak)
    outer = _outer_shape(operands, cores)
    arrays: Any = ()
    for place in unrolled(count):
        x = inputs[place] if chosen is None else np.asarray(inputs[place], chosen[place + 1][1])
        core = _core_shape(inputs, cores, place)
        if x.shape[x.ndim - len(core) :] != core:
            raise ValueError("the operands differ in a core dimension")
        arrays += (np.broadcast_to(x, outer + core),)
    for place in unrolled(count, len(cores)):
        shape, x = outer + _core_shape(inputs, cores, place), operands[place]
        if x is None and chosen is None:
            raise TypeError("without signatures, the outputs must be passed in")
        if x is not None and x.shape != shape:
            raise ValueError("an output does not have the shape that the layout gives it")
        arrays += (np.zeros(shape, chosen[place + 1][1]) if x is None else x,)
    for position in range(product(outer)):
        kernel(*_blocks(arrays, coordinates(position, outer), chosen, count))
    results: Any = ()
    for place in unrolled(count, len(cores)):
        x = arrays[place]
        results += (x[()] if operands[place] is None and x.ndim == 0 else x,)
    return None if not results else results[0] if len(results) == 1 else results


def _blocks(arrays: Any, index: Any, chosen: Any, count: int) -> Any:
    """A block without dimensions is a number, or else an array of one element."""
    blocks: Any = ()
    for place in unrolled(len(arrays)):
        x = arrays[place]
        if x.ndim > len(index):
            blocks += (x[index + (...,)],)
        elif place < count and (chosen is None or chosen[place + 1][0] == "number"):
            blocks += (widened(x[index], False),)
        else:
            blocks += (x[index + (None,)],)
    return blocks
