"""Trees: numbers and arrays, nested in tuples, lists, dicts and instances."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import DerivativeError
from anfjit.ir.graph import Node
from anfjit.ir.prim.elementwise import is_numeric
from anfjit.ir.types.abstract import OBJECT, Abstract, Container, Tuple
from anfjit.ir.types.fields import ALL_FIELDS
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.lattice import family
from anfjit.ir.types.typed_dicts import NeedsPlainDicts, is_typed_dict
from anfjit.passes.library.meta import S, kind, kind_of, name_of
from anfjit.passes.library.numpy.common import each
from anfjit.passes.library.python.models import opened
from anfjit.passes.library.registry import macro

_NO_TREES = (Kind.SET, Kind.OPTIONS, Kind.DEQUE, Kind.WRAPPED, Kind.BUFFER, Kind.EXPORTER)
_MISMATCH = "the values do not have the same structure"


@contextmanager
def _branch_of(s: S, key: object) -> Iterator[None]:
    """The path names the containers made here, so those of different branches keep their types."""
    s.path.append(key)
    try:
        yield
    finally:
        s.path.pop()


@macro()
def tree_map(s: S, function: Node, tree: Node, *others: Node) -> Node:
    """A new tree of `function(leaf, *the others' leaves)`. Anything else, such as None, stays."""
    tree, others = opened(s, tree), tuple(opened(s, other) for other in others)
    own, what = tree.type, kind_of(tree.type)
    if own == OBJECT or what in _NO_TREES:
        error = DerivativeError(f"cannot look for numbers and arrays in {name_of(own)}")
        s.blame.trace(error, s.span, [tree])
        raise error
    if not is_numeric(own) and what not in (
        Kind.TUPLE,
        Kind.LIST,
        Kind.SEQUENCE,
        Kind.DICT,
        Kind.INSTANCE,
    ):
        return tree
    if not all(is_numeric(x.type) if is_numeric(own) else _is_like(x.type, own) for x in others):
        tables = [x.type for x in (tree, *others) if kind_of(x.type) == Kind.DICT]
        typed = list(filter(is_typed_dict, tables))
        if 0 < len(typed) < len(tables) == 1 + len(others):
            raise NeedsPlainDicts(*(table.label.names for table in typed))
        s.fail(TypeError(f"{_MISMATCH}: {name_of(own)} meets {name_of(others[0].type)}"))

    def branch(key: object, nodes: Any) -> Node:
        with _branch_of(s, key):
            return s.call(tree_map, function, *nodes)

    with _branch_of(s, family(own)):
        if isinstance(own, Tuple):
            columns = zip(*map(s.items, (tree, *others)), strict=True)
            return s.record(Kind.TUPLE, own.label, *(branch(*pair) for pair in enumerate(columns)))
        if not isinstance(own, Container):
            return s.call(function, tree, *others)
        if own.kind != Kind.INSTANCE:
            return s.call(
                _map_dict if what == Kind.DICT else _map_list, function, tree, s.pack(*others)
            )
        if own.label.cls is SimpleNamespace:  # its class does not say what it has
            s.bindings.member(SimpleNamespace, ALL_FIELDS)
        result = s.new_container(Kind.INSTANCE, own.label)
        for name in own.label.names:
            fields = [s.call(prim.field_get, x, name) for x in (tree, *others)]
            s.call(prim.field_set, result, name, branch(name, fields))
        return result


def _is_like(a: Abstract, b: Abstract) -> bool:
    if is_typed_dict(a) and is_typed_dict(b):
        return set(a.label.names) == set(b.label.names)
    return family(a) == family(b)


def _check_lengths(tree: Any, others: Any) -> None:
    for other in others:
        if len(other) != len(tree):
            raise TypeError(_MISMATCH)


def _map_list(function: Any, tree: Any, others: Any) -> Any:
    _check_lengths(tree, others)
    items = [
        tree_map(function, tree[i], *each(operator.getitem, others, i)) for i in range(len(tree))
    ]
    return items if kind(tree) == Kind.LIST else prim.freeze(items)


def _map_dict(function: Any, tree: Any, others: Any) -> Any:
    _check_lengths(tree, others)
    result = _empty_like(tree)
    for key in tree:
        result[key] = tree_map(function, tree[key], *each(operator.getitem, others, key))
    return result


@macro()
def _empty_like(s: S, table: Node) -> Node:
    assert isinstance(table.type, Container)
    return s.new_container(Kind.DICT, table.type.label)


def shape_of(leaf: Any) -> Any:
    return leaf.shape if kind(leaf) == Kind.ARRAY else ()


def copy_of(leaf: Any) -> Any:
    return np.copy(leaf) if kind(leaf) == Kind.ARRAY else leaf


def like(leaf: Any, array: Any) -> Any:
    """An array of the leaf's shape, as the leaf's kind of thing."""
    return array if kind(leaf) == Kind.ARRAY else type(leaf)(array[()])
