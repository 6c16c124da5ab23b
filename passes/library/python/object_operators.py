"""Operators on what is neither a number nor an array: collections, strings and instances."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.prim.elementwise import Elementwise, is_numeric
from anfjit.ir.types.abstract import Const, members_of, scalar_of
from anfjit.ir.types.kinds import Kind
from anfjit.passes.library.meta import (
    S,
    class_of,
    is_constant,
    is_opaque,
    is_string,
    kind,
    kind_of,
    name_of,
    unrolled,
    unsupported,
)
from anfjit.passes.library.numpy import wrapped_access
from anfjit.passes.library.python import (
    buffers,
    collection_types,
    containers,
    instances,
    lists,
    sets,
    strings,
    tables,
    wide_integers,
)
from anfjit.passes.library.python.matching import matches

_SEQUENCES = (Kind.TUPLE, Kind.LIST, Kind.RANGE, Kind.SEQUENCE)
_SWAPPED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_ORDERINGS = (prim.less, prim.less_equal, prim.greater, prim.greater_equal)
_SET_OPERATORS = {
    prim.bitwise_or: sets.union,
    prim.bitwise_and: sets.intersection,
    prim.subtract: sets.difference,
    prim.bitwise_xor: sets.symmetric_difference,
}


def by_special_method(s: S, function: Any, operands: list[Node]) -> Node | None:
    """An operator as the classes of the user's operands define it, if they do."""
    name = function.__name__.rstrip("_")
    attempts = [(f"__{name}__", operands)]
    if len(operands) == 2 and kind_of(operands[0].type) not in (Kind.ARRAY, Kind.OBJECT):
        left = operands[0]
        if (scalar := scalar_of(left.type)) is not None and not scalar.python:
            # NumPy hands the other class a Python number.
            left = (
                s.call({"b": bool, "f": float, "c": complex}.get(scalar.dtype.kind, int), left)
                if instances.users_class(operands[1].type)
                else left
            )
        attempts.append((f"__{_SWAPPED.get(name, f'r{name}')}__", [operands[1], left]))
        if _goes_first(s, operands[1], left, attempts[1][0], name in _SWAPPED):
            attempts.reverse()
    for special, arguments in attempts:
        if method := instances.special(s, arguments[0], special):
            result = s.call(method, *arguments)
            if Const(NotImplemented) not in members_of(result.type):
                return result
            if result.type != Const(NotImplemented):
                raise CompileError(f"cannot compile a `{special}` that declines only some values")
    return None


def _goes_first(s: S, right: Node, left: Node, reflected: str, is_comparison: bool) -> bool:
    """A subclass does, if it compares or has a reflected method of its own."""
    base, cls = instances.users_class(left.type), instances.users_class(right.type)
    if base is None or cls is None or base not in s.bindings.attribute(cls, "__mro__")[1:]:
        return False
    return is_comparison or s.bindings.member(cls, reflected) is not s.bindings.member(
        base, reflected
    )


def operate_on_objects(s: S, primitive: Elementwise, operands: list[Node]) -> Node:
    """An operator with an operand that is neither a number nor an array."""
    types = [node.type for node in operands]
    kinds = [Kind.STR if is_string(abstract) else kind_of(abstract) for abstract in types]
    if primitive.operator and (result := by_special_method(s, primitive.operator, operands)):
        return result
    if s.can_fold(primitive, *operands):
        return s.fold(primitive, *operands)
    if Kind.WRAPPED in kinds:
        return wrapped_access.operate(s, primitive, operands)
    if Kind.EXPORTER in kinds:
        raise CompileError(
            f"cannot compile `{primitive.name}` on {' and '.join(map(name_of, types))}"
        )
    if all(map(buffers.is_bytes, types)) and primitive in buffers.OPERATORS:
        return s.call(buffers.OPERATORS[primitive], *(buffers.of(s, x) for x in operands))
    if any(map(wide_integers.is_wide, types)):
        if all(wide_integers.is_wide(abstract) or is_numeric(abstract) for abstract in types):
            return wide_integers.operate(s, primitive, operands)
    for abstract in (each for each in types if isinstance(each, Const)):
        is_class = isinstance(abstract.value, type)
        if is_opaque(abstract) or (
            is_class and not s.can_fold(primitive, ValueNode(abstract.value))
        ):
            raise CompileError(f"cannot compile `{primitive.name}` on {name_of(abstract)}")
    if Kind.FLAT in kinds and primitive in (prim.equal, prim.not_equal, *_ORDERINGS):
        flat = [
            s.call(np.ravel, s.item(x, 0)) if k == Kind.FLAT else x for x, k in zip(operands, kinds)
        ]
        return s.call(primitive, *flat)
    is_numpy = any((scalar := scalar_of(t)) is not None and not scalar.python for t in types)
    is_broadcast = Kind.ARRAY in kinds or (is_numpy and primitive is not prim.multiply)
    if is_broadcast and set(kinds) & set(_SEQUENCES):
        arrays = [s.call(np.asarray, n) if k in _SEQUENCES else n for n, k in zip(operands, kinds)]
        return s.call(primitive, *arrays)
    # An IntEnum is a number.
    numbers = [
        ValueNode(t.value.value)
        if isinstance(t, Const)
        and isinstance(t.value, enum.Enum)
        and isinstance(t.value, int | float)
        else n
        for n, t in zip(operands, types)
    ]
    if numbers != operands:
        return s.call(primitive, *numbers)
    if kinds == [Kind.DICT, Kind.DICT] and set(map(class_of, types)) != {dict}:
        if (operation := collection_types.COUNTER_OPERATIONS.get(primitive)) is not None:
            return s.call(collection_types.combine_counters, *operands, operation)
    if len(operands) == 2 and not {Kind.ARRAY, Kind.OBJECT} & set(kinds):
        if (function := _binary_rule(primitive, kinds)) is not None:
            if primitive is prim.multiply and kinds[0] == Kind.NUMBER:
                operands = operands[::-1]
            result = s.call(function, *operands, *[primitive] * (primitive in _ORDERINGS))
            is_numpys = is_numpy and Kind.STR in kinds and primitive is not prim.multiply
            return s.call(np.bool_, result) if is_numpys else result
        if primitive is prim.remainder and kinds[0] == Kind.STR:
            return strings.format_with_percent(s, *operands)
    listed = " and ".join(map(name_of, types))
    raise CompileError(f"cannot compile `{primitive.name}` on {listed}")


def _binary_rule(primitive: Elementwise, kinds: list[Kind]) -> Any:
    both = set(kinds)
    if primitive in (prim.equal, prim.not_equal):
        return _equal if primitive is prim.equal else _unequal
    if primitive is prim.multiply and Kind.NUMBER in both:
        if both & {Kind.LIST, Kind.TUPLE, Kind.SEQUENCE, Kind.STR}:
            return _repeat
    if both == {Kind.STR}:
        return (
            strings.order
            if primitive in _ORDERINGS
            else {prim.add: strings.concatenate}.get(primitive)
        )
    if both == {Kind.SET}:
        return sets.compare_sets if primitive in _ORDERINGS else _SET_OPERATORS.get(primitive)
    if both == {Kind.DICT} and primitive is prim.bitwise_or:
        return _merged
    if both <= {Kind.TUPLE, Kind.SEQUENCE} or both == {Kind.LIST}:
        if primitive is prim.add:
            return containers.join_tuples if both == {Kind.TUPLE} else lists.concatenate
        return _order if primitive in _ORDERINGS else None
    return None


def _merged(a: Any, b: Any) -> Any:
    return {**a, **b}


def _repeat(items: Any, count: Any) -> Any:
    if type(items) is str:
        return strings.repeat(items, count)
    # A tuple of slices or None is an index in the making, whose length must be known.
    is_index = (
        kind(items) == Kind.TUPLE and len(items) > 0 and kind(items[0]) in (Kind.SLICE, Kind.NONE)
    )
    if kind(items) != Kind.TUPLE or not (is_constant(count) or is_index):
        return lists.repeat(items, count)
    repeated: Any = ()
    for _ in unrolled(count):
        repeated += items
    return repeated


def _shared_positions(a: Any, b: Any) -> Any:
    return (unrolled if kind(a) == kind(b) == Kind.TUPLE else range)(min(len(a), len(b)))


def _order(a: Any, b: Any, compare: Any) -> Any:
    for position in _shared_positions(a, b):
        if not matches(a[position], b[position]):
            return compare(a[position], b[position])
    return compare(len(a), len(b))


def _unequal(a: Any, b: Any) -> bool:
    return not a == b  # noqa: SIM201


def _equal(a: Any, b: Any) -> Any:
    if (kind(a) == kind(b) and kind(a) in (Kind.LIST, Kind.DEQUE)) or (
        kind(a) in _TUPLES and kind(b) in _TUPLES
    ):
        if len(a) != len(b):
            return False
        same = True
        for position in _shared_positions(a, b):
            same = same and matches(a[position], b[position])
        return same
    if a is None or b is None:
        return False
    if type(a) is str and type(b) is str:
        return strings.equal(a, b)
    if kind(a) == kind(b) == Kind.DICT:
        return tables.equal_dicts(a, b)
    if kind(a) == kind(b) == Kind.SET:
        return sets.compare_sets(a, b, prim.equal)
    if kind(a) == Kind.INSTANCE or kind(b) == Kind.INSTANCE:
        return a is b
    if kind(a) == kind(b) != Kind.CONSTANT or (
        isinstance(a, (np.dtype, int)) and isinstance(b, (np.dtype, int))
    ):
        unsupported("`==` on {} and {}", a, b)
    if kind(a) not in _PLAIN or kind(b) not in _PLAIN or isinstance(a, _ODD) or isinstance(b, _ODD):
        unsupported("`==` on {} and {}", a, b)
    return False


_TUPLES = (Kind.TUPLE, Kind.SEQUENCE)
_PLAIN = (
    *_TUPLES,
    Kind.LIST,
    Kind.DICT,
    Kind.SET,
    Kind.STR,
    Kind.TEXT,
    Kind.NUMBER,
    Kind.CONSTANT,
    Kind.RANGE,
)
_ODD = (np.dtype, enum.StrEnum)  # they equal values of other types
