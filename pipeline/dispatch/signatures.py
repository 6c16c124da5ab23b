"""How the signatures of calls are generalised, so that new sizes need no new code."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from anfjit.ir.graph import FuncGraph, all_nodes
from anfjit.ir.types.abstract import STR, Abstract, Array, Const, Container, Extent, Tuple, Union
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.typed_dicts import without_typed_dicts

Signature: TypeAlias = tuple[Abstract, ...]
Extents: TypeAlias = tuple[tuple[str, int], ...]  # names, and their values in one call

LARGE_GRAPH = 2000  # nodes, which take many seconds to compile


def outline(signature: Signature) -> Signature:
    """Without its sizes, strings and keys. Extents of 1 decide broadcasting, and stay."""
    return tuple(_without_sizes(without_typed_dicts(abstract)) for abstract in signature)


def _without_sizes(abstract: Abstract) -> Abstract:
    match abstract:
        case Array(shape=shape):
            return replace(abstract, shape=tuple(1 if n == 1 else None for n in shape))
        case Const(value=str()):
            return STR
        case Tuple(items=items):
            return replace(abstract, items=tuple(map(_without_sizes, items)))
        case Union(members=members):
            return Union(tuple(map(_without_sizes, members)))
        case Container(item=item):
            return replace(abstract, item=_without_sizes(item))
    return abstract


def generalize(old: Signature, new: Signature) -> Signature:
    """The narrowest signature that takes both, which have one outline.

    A string that differs becomes a run-time value, and so do keys. An extent that differs gets a
    name. Extents that were equal and still are share it, and one that was unknown gets its own.
    """
    names: dict[object, str] = {}

    def extent(was: Extent, now: Extent, in_list: bool) -> Extent:
        if was == now or now == 1:
            return now
        key = object() if was is None else (was, now)
        return None if in_list else names.setdefault(key, f"n{len(names)}")

    def merge(a: Abstract, b: Abstract, in_list: bool) -> Abstract:
        match a, b:
            case (Const(value=str()), _) | (_, Const(value=str())):
                return a if a == b else STR
            case Array(), Array():
                pairs = zip(a.shape, b.shape, strict=True)
                return replace(a, shape=tuple(extent(*pair, in_list) for pair in pairs))
            case Tuple(), Tuple():
                return replace(a, items=tuple(merge(*p, in_list) for p in zip(a.items, b.items)))
            case Union(), Union():
                return Union(tuple(merge(*pair, True) for pair in zip(a.members, b.members)))
            case Container(), Container():
                return replace(a, item=merge(a.item, b.item, True))
        return a

    pairs = (
        pair if len(set(map(_without_sizes, pair))) == 1 else tuple(map(without_typed_dicts, pair))
        for pair in zip(old, new, strict=True)
    )
    return tuple(merge(a, b, False) for a, b in pairs)


def difference(earlier: Sequence[Signature], new: Signature) -> str:
    """In words, from the nearest of the earlier signatures."""
    changes = (
        [
            f"argument {number} is {now}, and was {was}"
            for number, (was, now) in enumerate(zip(old, new), 1)
            if was != now
        ]
        for old in reversed(earlier)
    )
    nearest = min(changes, key=len)
    return "; ".join(nearest) or "another pipeline"


def map_arrays(kind: Abstract, change: Callable[[Array], Array]) -> Abstract:
    """Also those in plain tuples, unions and containers."""
    again = functools.partial(map_arrays, change=change)
    match kind:
        case Array():
            return change(kind)
        case Tuple(kind=Kind.TUPLE, items=items):
            return replace(kind, items=tuple(map(again, items)))
        case Union(members=members):
            return Union(tuple(map(again, members)))
        case Container(item=item):
            return replace(kind, item=again(item))
    return kind


def with_free_axes(kind: Abstract, axes: Collection[int] | bool, name: str) -> Abstract:
    """The type whose arrays may have any length along the `axes`. `name` is its parameter's."""

    def freed(array: Array) -> Array:
        count = array.ndim
        chosen = range(count * axes) if isinstance(axes, bool) else axes
        if wrong := [axis for axis in chosen if not -count <= axis < count]:
            raise ValueError(f"`dynamic` names axis {wrong[0]} of `{name}`, which is {array}")
        free = {axis % count for axis in chosen}
        shape = tuple(None if axis in free else n for axis, n in enumerate(array.shape))
        return replace(array, shape=shape)

    return map_arrays(kind, freed)


def opened(source: Any, signature: Signature) -> Signature:
    """A large graph is not compiled for the first sizes of the axes that it declares open.

    `generalize` then names those extents, so that one which stays hot still gets its own code.
    """
    if not isinstance(source, FuncGraph) or sum(1 for _ in all_nodes(source)) < LARGE_GRAPH:
        return signature

    def free(kind: Abstract, declared: Abstract | None) -> Abstract:
        if isinstance(kind, Array) and isinstance(declared, Array) and kind.ndim == declared.ndim:
            axes = enumerate(zip(kind.shape, declared.shape, strict=True))
            shape = (n if type(own) is int else f"open_{axis}" for axis, (n, own) in axes)
            return replace(kind, shape=tuple(shape))
        return kind

    return tuple(map(free, signature, (own.abstract for own in source.parameters)))


def extents_of(signature: Signature, values: Sequence[Any]) -> Extents:
    """The named extents of the arrays among `values`, which fit the signature, and in tuples."""
    found: list[tuple[str, int]] = []
    for kind, value in zip(signature, values):
        if isinstance(kind, Array) and type(value) is np.ndarray:
            found += [(x, size) for x, size in zip(kind.shape, value.shape) if isinstance(x, str)]
        elif isinstance(kind, Tuple) and kind.kind == Kind.TUPLE and isinstance(value, tuple):
            found += extents_of(kind.items, value)
    return tuple(found)


def with_extents(signature: Signature, extents: Extents) -> Signature:
    sizes: dict[Extent, Extent] = dict(extents)

    def fixed(kind: Abstract) -> Abstract:
        if isinstance(kind, Array):
            return replace(kind, shape=tuple(sizes.get(x, x) for x in kind.shape))
        if isinstance(kind, Tuple):
            return replace(kind, items=with_extents(kind.items, extents))
        return kind

    return tuple(map(fixed, signature))
