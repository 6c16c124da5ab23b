"""The order on abstract values: joins, widening and subtyping."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import replace

from anfjit.ir.errors import CompileError
from anfjit.ir.types.abstract import (
    NEVER,
    OUTSIDE,
    Abstract,
    Array,
    Const,
    Container,
    Never,
    Scalar,
    Tuple,
    Union,
    members_of,
    parts_of,
    plain_order,
    scalar_of,
)
from anfjit.ir.types.kinds import Kind

MAX_MEMBERS = 24
MAX_PARTS = 400
_MORE_FOR_FIELDS = 8


class HoldsItself(Exception):
    """A container may hold one from its own site, so its type would have no end."""

    def __init__(self, container: Container) -> None:
        self.container = container


def family(abstract: Abstract) -> Hashable:
    """Types of one family join without a tag, and a union has one member per family."""
    match abstract:
        case Array(dtype=dtype, shape=shape):
            return "array", dtype, len(shape)
        case Tuple(items=items, kind=kind, label=label):
            return kind, label, len(items)
        case Container(kind=kind, label=label):
            return kind, label
    return scalar_of(abstract) or abstract


def member_like(abstract: Abstract, example: Abstract) -> Abstract | None:
    """The member of `abstract` in the family of `example`."""
    wanted = family(example)
    return next((member for member in members_of(abstract) if family(member) == wanted), None)


def join(a: Abstract, b: Abstract) -> Abstract:
    """The least type that holds the values of both. Joined containers widen their sites."""
    if a is b or isinstance(b, Never) or a == b:
        return a
    if isinstance(a, Never):
        return b
    merged = {family(member): member for member in members_of(a)}
    for member in members_of(b):
        key = family(member)
        merged[key] = _join_relatives(merged[key], member) if key in merged else member
    if len(merged) == 1:
        return next(iter(merged.values()))
    if len(merged) > MAX_MEMBERS:
        raise CompileError(f"a value takes more than {MAX_MEMBERS} different types")
    return Union(tuple(merged[key] for key in sorted(merged, key=str)))


def join_all(abstracts: Iterable[Abstract]) -> Abstract:
    result: Abstract = NEVER
    for abstract in abstracts:
        result = join(result, abstract)
    return result


def _join_relatives(a: Abstract, b: Abstract) -> Abstract:
    if a == b:
        return a
    match a, b:
        case Array(), Array():
            shape = tuple(x if x == y else None for x, y in zip(a.shape, b.shape, strict=True))
            order = next(
                (o for o in (a.order, b.order) if _has_order(a, o) and _has_order(b, o)), None
            )
            dense = a.dense and b.dense and order is not None
            writeable = a.writeable if a.writeable == b.writeable else None
            aligned = a.aligned and b.aligned
            return Array(a.dtype, shape, plain_order(shape, order), dense, writeable, aligned)
        case Tuple(), Tuple():
            return replace(a, items=tuple(map(join, a.items, b.items)))
        case Container(), Container():
            return hold(replace(a, sites=a.sites | b.sites), b.item)
    scalar = scalar_of(a)
    assert scalar is not None
    return scalar


def _has_order(array: Array, order: tuple[int, ...]) -> bool:
    return plain_order(array.shape, order) == array.order


def hold(container: Container, item: Abstract) -> Container:
    """Widen `container`, and the sites that it comes from, to hold `item` too."""
    widened = join(container.item, widen(item))
    if container.is_among(parts := parts_of(widened)):
        raise HoldsItself(replace(container, item=widened))
    if len(parts) > MAX_PARTS * (_MORE_FOR_FIELDS if container.kind == Kind.INSTANCE else 1):
        raise CompileError(f"cannot compile a {container.kind} whose items have so large a type")
    for site in container.sites - {OUTSIDE}:
        site.item = join(site.item, widened)
    return replace(container, item=widened)


def widen(abstract: Abstract) -> Abstract:
    """Forget the values of numbers."""
    match abstract:
        case Tuple(items=items):
            return replace(abstract, items=tuple(map(widen, items)))
        case Union(members=members):
            return Union(tuple(map(widen, members)))
    return scalar_of(abstract) or abstract


def same_layout(a: Abstract, b: Abstract) -> bool:
    return is_subtype(a, b) and is_subtype(b, a)


def is_subtype(a: Abstract, b: Abstract) -> bool:
    """Whether every value of `a` can stand where `b` is expected."""
    if a is b or a == b:
        return True
    for member in members_of(a):
        target = member_like(b, member)
        if target is None or not _is_sub_relative(member, target):
            return False
    return True


def _is_sub_relative(a: Abstract, b: Abstract) -> bool:
    match a, b:
        case Array(), Array():
            return (
                all(y is None or x == y for x, y in zip(a.shape, b.shape, strict=True))
                and (not b.dense or (a.dense and _has_order(a, b.order)))
                and b.writeable in (None, a.writeable)
                and a.aligned >= b.aligned
            )
        case Tuple(), Tuple():
            return all(map(is_subtype, a.items, b.items))
        case Container(), Container():
            return same_layout(a.item, b.item)
        case Const() | Scalar(), Scalar(extent=None):
            return True
    return a == b
