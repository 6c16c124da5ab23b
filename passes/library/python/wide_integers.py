"""The arithmetic of 64-bit hashes and generators, which Python's `int` does with masks.

An *unsigned* record holds an `int` from 0 up to 2**64. A sum, product or left shift of one may be
any size, so only its *low bits* are kept, and nothing but more of those or a mask can use them.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import CompileError, LeavesNativeRange
from anfjit.ir.graph import CNode, Node, ValueNode
from anfjit.ir.prim.elementwise import Elementwise
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import (
    BOOL,
    FLOAT,
    INT,
    Abstract,
    Const,
    Union,
    fits_int64,
    members_of,
    scalar_of,
)
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import S, kind_of
from anfjit.passes.library.registry import macro

_U64 = np.dtype(np.uint64)
_GROWING = (prim.add, prim.subtract, prim.multiply, prim.left_shift, prim.negative, prim.invert)
_MIXING = (prim.bitwise_or, prim.bitwise_xor)
_ON_FLOATS = (prim.add, prim.subtract, prim.multiply, prim.divide)
_GROWING_CALLS = {
    id(target)
    for primitive in _GROWING
    for target in (primitive, primitive.operator, operator.iadd, operator.isub, operator.imul)
} | {id(operator.ilshift)}


class Masked(set[Node]):
    """Operations on `int` whose low bits have been worked out anew, so that they need not fit."""


def _large_constant(abstract: Abstract) -> int | None:
    value = abstract.value if isinstance(abstract, Const) else None
    return value if type(value) is int and not fits_int64(value) else None


def is_wide(abstract: Abstract) -> bool:
    is_record = kind_of(abstract) in (Kind.UNSIGNED, Kind.LOW_BITS)
    return is_record or _large_constant(abstract) is not None


def _is_integer(abstract: Abstract) -> bool:
    return all(is_wide(own) or scalar_of(own) in (INT, BOOL) for own in members_of(abstract))


def _is_unsigned(abstract: Abstract) -> bool:
    if isinstance(abstract, Const):
        return isinstance(abstract.value, int) and 0 <= abstract.value < 2**64
    return kind_of(abstract) == Kind.UNSIGNED


def _is_exact(abstract: Abstract) -> bool:
    return _is_unsigned(abstract) or not is_wide(abstract)


def _low_bits(s: S, node: Node, known: dict[Node, Node]) -> Node:
    if node not in known:
        known[node] = s.split([node], lambda one: _low_bits_of_member(s, one, known))
    return known[node]


def _low_bits_of_member(s: S, node: Node, known: dict[Node, Node]) -> Node:
    if isinstance(node.type, Const):
        return ValueNode(np.uint64(node.type.value % 2**64))
    if is_wide(node.type):
        return s.item(node, 0)
    if isinstance(node, CNode) and node.graph is s.graph and node.callee in (*_GROWING, *_MIXING):
        if all(scalar_of(operand.type) == INT for operand in node.operands):
            s.state(Masked).add(node)
            return _wrapping(s, node.callee, node.operands, known)
    return s.emit(prim.astype, node, _U64)


def _wrapping(s: S, primitive: Primitive, operands: list[Node], known: dict[Node, Node]) -> Node:
    if primitive is prim.left_shift:
        return s.emit(primitive, _low_bits(s, operands[0], known), s.call(_count, operands[1]))
    return s.emit(primitive, *(_low_bits(s, operand, known) for operand in operands))


def _count(given: Any) -> Any:
    if given < 0:
        raise ValueError("negative shift count")
    return as_uint64(given)


def without_unions(s: S, target: Any, operands: list[Node]) -> list[Node]:
    """A seed that is an `int` only the first time round must not overflow that once."""
    if id(target) not in _GROWING_CALLS:
        return operands
    mixed = [x for x in operands if type(x.type) is Union and any(map(is_wide, x.type.members))]
    if not mixed or not all(_is_integer(operand.type) for operand in operands):
        return operands
    return [
        s.record(Kind.LOW_BITS, None, _low_bits(s, x, {})) if x in mixed else x for x in operands
    ]


@macro()
def as_uint64(s: S, value: Node) -> Node:
    """Of an `int`, which leaves compiled code if it is negative."""
    if not _is_exact(value.type):
        raise _too_large()
    if _is_unsigned(value.type):
        return _low_bits(s, value, {})
    return s.call(_unless_negative, value)


def _unless_negative(value: int) -> Any:
    if value < 0:
        raise LeavesNativeRange("a negative Python int meets one of 64 bits")
    return prim.astype(value, _U64)


def as_signed(value: Any) -> int:
    return int(as_uint64(value))


def _too_large() -> CompileError:
    return CompileError(
        "cannot compile this use of an `int` that may have more than 64 bits",
        hint="mask it first, as with `& 0xFFFFFFFFFFFFFFFF`",
    )


def operate(s: S, primitive: Elementwise, operands: list[Node]) -> Node:
    """An operator with a wide operand, and others that are numbers or arrays."""
    kinds = [operand.type for operand in operands]
    if not all(map(_is_integer, kinds)):
        return _with_other_numbers(s, primitive, operands)
    if primitive is prim.subtract and _is_unsigned(kinds[0]) and kinds[1] == Const(2**64):
        return s.call(_as_negative, operands[0])
    if primitive in _GROWING or (primitive in _MIXING and not all(map(_is_exact, kinds))):
        return s.record(Kind.LOW_BITS, None, _wrapping(s, primitive, operands, {}))
    if primitive is prim.bitwise_and:
        value, mask = sorted(operands, key=lambda x: (_is_unsigned(x.type), _is_exact(x.type)))
        return _masked(s, value, mask)
    divisor = kinds[-1].value if isinstance(kinds[-1], Const) else 0
    if divisor > 0 and divisor.bit_count() == 1:
        if primitive is prim.remainder:
            return _masked(s, operands[0], ValueNode(divisor - 1))
        if primitive is prim.divide:
            return s.call(primitive, s.call(float, operands[0]), float(divisor))
    if primitive is prim.divide:
        return s.call(_ratio, *operands)
    if primitive.compares:
        exact = (s.call(as_uint64, x) if is_wide(x.type) else s.call(np.int64, x) for x in operands)
        return s.call(bool, s.emit(primitive, *exact))
    if primitive not in _UNSIGNED_RULES:
        raise _too_large()
    result = s.call(_UNSIGNED_RULES[primitive], primitive, *operands)
    is_small = primitive is prim.remainder and not is_wide(kinds[1])
    return _integer(s, result, is_small or (primitive is prim.right_shift and divisor > 0))


def _as_negative(value: Any) -> int:
    """`value - 2**64`, which is how a hash gets its sign."""
    signed = int(prim.astype(as_uint64(value), np.dtype(np.int64)))
    if signed >= 0:
        raise LeavesNativeRange("a Python int does not fit in 64 bits")
    return signed


def _ratio(a: Any, b: Any) -> float:
    """By long division, so that it is rounded once."""
    if b == 0:
        raise ZeroDivisionError("division by zero")
    top, bottom = as_uint64(a), as_uint64(b)
    digits, rest, scale = top // bottom, top % bottom, 1.0
    while digits < 2**55 and top != 0:
        carries = np.uint64(rest >= bottom - rest)
        digits, rest, scale = 2 * digits + carries, 2 * rest - carries * bottom, scale * 0.5
    return float(digits | np.uint64(rest != 0)) * scale


def _masked(s: S, value: Node, mask: Node) -> Node:
    kept = s.emit(prim.bitwise_and, _low_bits(s, value, {}), s.call(as_uint64, mask))
    limits = [x.type.value for x in (value, mask) if isinstance(x.type, Const)]
    return _integer(s, kept, not is_wide(mask.type) or any(0 <= x < 2**63 for x in limits))


def _integer(s: S, bits: Node, is_small: bool) -> Node:
    if is_small:
        return s.call(int, s.emit(prim.astype, bits, np.dtype(np.int64)))
    return s.record(Kind.UNSIGNED, None, bits)


def _mixed(operation: Any, a: Any, b: Any) -> Any:
    return operation(as_uint64(a), as_uint64(b))


def _shifted(operation: Any, a: Any, count: Any) -> Any:
    return operation(as_uint64(a), _count(count))


def _divided(operation: Any, a: Any, b: Any) -> Any:
    if b == 0:
        raise ZeroDivisionError("integer division or modulo by zero")
    return operation(as_uint64(a), as_uint64(b))


_UNSIGNED_RULES: dict[Primitive, Any] = {
    **dict.fromkeys(_MIXING, _mixed),
    **dict.fromkeys((prim.remainder, prim.floor_divide), _divided),
    prim.right_shift: _shifted,
    prim.absolute: lambda _, a: as_uint64(a),
}


def _sign_of_excess(value: Any, other: float) -> float:
    """A float with the sign of `value - other`. Where rounding makes them equal, both are whole."""
    bits = as_uint64(value)
    if float(bits) != other:
        return float(bits) - other
    if other >= 2.0**64:
        return -1.0
    whole = prim.astype(other, _U64)
    return float(bits > whole) - float(bits < whole)


def _with_other_numbers(s: S, primitive: Elementwise, operands: list[Node]) -> Node:
    """Python makes a float of it beside a float, and NumPy a `uint64` beside one of those."""
    other = next(x.type for x in operands if not _is_integer(x.type))
    if primitive.compares and scalar_of(other) == FLOAT:
        is_first = is_wide(operands[0].type)
        sign = s.call(_sign_of_excess, *(operands if is_first else operands[::-1]))
        return s.call(primitive, *((sign, 0.0) if is_first else (0.0, sign)))
    dtype = getattr(scalar_of(other) or other, "dtype", None)
    if dtype == FLOAT.dtype and primitive in _ON_FLOATS:
        convert: Any = float
    elif dtype == _U64:
        convert = as_uint64
    else:
        raise _too_large()
    return s.call(primitive, *(s.call(convert, x) if is_wide(x.type) else x for x in operands))
