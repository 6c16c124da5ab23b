"""How values of each type are held in the loop IR, and spread over variables and memory.

A number is an expression, or two. A constant is nothing. A record is a tuple of values, a
container or Python object is a reference, an array is an `ArrayValue` and a union a `Variant`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from anfjit.ir.loops import numbers, ops
from anfjit.ir.loops.builder import Bounds
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import BOOL, I64, PTR, REF, Type, machine_type
from anfjit.ir.types.abstract import (
    Abstract,
    Array,
    Const,
    Container,
    Never,
    Object,
    Scalar,
    Tuple,
    Union,
    members_of,
)
from anfjit.ir.types.lattice import family, member_like
from anfjit.passes.analysis.cache import cached_by_type
from anfjit.passes.lower.array_values import EXTENT_BOUNDS, Memory, dense_strides

Slot = tuple[Type, Bounds]
Extents = dict[str, Expr]  # the values of named extents


@dataclass(frozen=True, eq=False)
class Variant:
    """`tag` is the position of the current member. The others' values mean nothing."""

    tag: Expr
    members: tuple[Any, ...]


@cached_by_type
def slots(abstract: Abstract) -> tuple[Slot, ...]:
    """The machine values that hold a value of this type."""
    match abstract:
        case Scalar(dtype=dtype, extent=extent):
            slot = machine_type(dtype), EXTENT_BOUNDS if extent else None
            return (slot,) * (2 if dtype.kind == "c" else 1)
        case Array(shape=shape, dense=dense, writeable=writeable):
            return (
                (REF, None),
                (PTR, None),
                (I64, None),
                *[(BOOL, None)] * (writeable is None),
                *[(I64, EXTENT_BOUNDS)] * sum(not isinstance(n, int) for n in shape),
                *[(I64, None)] * (0 if dense else len(shape)),
            )
        case Tuple(items=items):
            return tuple(slot for item in items for slot in slots(item))
        case Union(members=members):
            return ((I64, (0, len(members) - 1)), *((t, None) for t in _payload(abstract)[0]))
        case Container() | Object():
            return ((REF, None),)
    return ()


@cached_by_type
def _payload(union: Union) -> tuple[list[Type], list[list[int]]]:
    """Members share slots of one machine type. Returns the slots, and those of each member."""
    types: list[Type] = []
    places: list[list[int]] = []
    for member in union.members:
        places.append([])
        for wanted, _ in slots(member):
            free = (i for i, t in enumerate(types) if t is wanted and i not in places[-1])
            places[-1].append(next(free, len(types)))
            if places[-1][-1] == len(types):
                types.append(wanted)
    return types, places


def blank(abstract: Abstract) -> list[Expr]:
    return [ops.const(0, kind) for kind, _ in slots(abstract)]


def number(value: Any, abstract: Abstract, like: Scalar) -> numbers.Number:
    return numbers.literal(abstract.value, like.dtype) if isinstance(abstract, Const) else value


def cases(value: Any, abstract: Abstract) -> list[tuple[Expr, Any, Abstract]]:
    """For each member of a type: the test that the value is one, and the value as one."""
    if not isinstance(abstract, Union):
        return [(ops.TRUE, value, member) for member in members_of(abstract)]
    return [
        (value.tag.eq(position), value.members[position], member)
        for position, member in enumerate(abstract.members)
    ]


def flatten(value: Any, source: Abstract, target: Abstract) -> list[Expr]:
    """The slots of `target` for a value. A member that `target` lacks is taken not to occur."""
    result = blank(target)
    if isinstance(source, Never) or not result:
        return result
    options = [
        (test, _flatten_member(member_value, member, target))
        for test, member_value, member in cases(value, source)
        if member_like(target, member) is not None
    ]
    for position, (test, option) in enumerate(options):
        pairs = zip(option, result, strict=True)
        result = [ops.select(test, new, old) for new, old in pairs] if position else option
    if isinstance(source, Union) and isinstance(target, Union):
        if list(map(family, source.members)) == list(map(family, target.members)):
            result[0] = value.tag
    return result


def _flatten_member(value: Any, source: Abstract, target: Abstract) -> list[Expr]:
    match target:
        case Union(members=members):
            member = member_like(target, source)
            assert member is not None
            position, result = members.index(member), blank(target)
            result[0] = ops.const(position)
            places = _payload(target)[1][position]
            for place, part in zip(places, flatten(value, source, member), strict=True):
                result[1 + place] = part
            return result
        case Scalar():
            return numbers.parts(number(value, source, target))
        case Tuple(items=items):
            assert isinstance(source, Tuple)
            groups = map(flatten, value, source.items, items)
            return [part for group in groups for part in group]
        case Array(shape=shape, dense=dense, writeable=writeable):
            assert isinstance(value, Memory), "an array that is passed on must be stored"
            return [
                value.owner,
                value.data,
                value.identity,
                *([value.writeable] if writeable is None else []),
                *(e for e, n in zip(value.shape, shape, strict=True) if not isinstance(n, int)),
                *(() if dense else value.strides),
            ]
    return [value]


def rebuild(parts: Iterator[Expr], abstract: Abstract, extents: Extents) -> Any:
    """The inverse of `flatten`."""
    match abstract:
        case Scalar(extent=extent):
            value = numbers.from_parts([next(parts) for _ in slots(abstract)])
            return extents.get(extent, value) if extent else value
        case Tuple(items=items):
            return tuple(rebuild(parts, item, extents) for item in items)
        case Union(members=members):
            tag = next(parts)
            types, places = _payload(abstract)
            payload = [next(parts) for _ in types]
            values = (
                rebuild((payload[place] for place in own), member, extents)
                for member, own in zip(members, places, strict=True)
            )
            return Variant(tag, tuple(values))
        case Array():
            return _rebuild_array(parts, abstract, extents)
        case Container() | Object():
            return next(parts)
    return None


def _rebuild_array(parts: Iterator[Expr], kind: Array, extents: Extents) -> Memory:
    owner, data, identity = next(parts), next(parts), next(parts)
    writeable = next(parts) if kind.writeable is None else ops.const(kind.writeable, BOOL)
    shape = []
    for extent in kind.shape:
        given = ops.const(extent) if isinstance(extent, int) else next(parts)
        known = extents.get(extent) if isinstance(extent, str) else None
        shape.append(ops.assume(given, *EXTENT_BOUNDS) if known is None else known)
    strides = dense_strides(kind, shape) if kind.dense else [next(parts) for _ in shape]
    return Memory(kind, shape, ops.anchor(data, owner), strides, owner, writeable, identity)


def convert(value: Any, source: Abstract, target: Abstract, extents: Extents) -> Any:
    if source == target:
        return value
    return rebuild(iter(flatten(value, source, target)), target, extents)


def constant(abstract: Abstract) -> Any:
    """The value of a type that has no slots."""
    return tuple(map(constant, abstract.items)) if isinstance(abstract, Tuple) else None
