"""The steps into which the parser takes `match`, `with`, unpacking and defaults apart."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.types.abstract import UNBOUND, Const, Tuple, Union, members_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.lattice import join_all
from anfjit.ir.types.values import is_known, known_value
from anfjit.passes.library.meta import S, kind, unrolled, unsupported
from anfjit.passes.library.registry import expands, macro
from anfjit.passes.parse import intrinsics

_TRUE = ValueNode(True)


@macro(intrinsics.check_bound, keeps_unions=True)
def _check_bound(s: S, value: Node, name: Node, is_local: Node = _TRUE) -> Node:
    unbound = Const(UNBOUND)
    error = intrinsics.unbound_error(known_value(name.type), known_value(is_local.type))
    if value.type == unbound:
        s.fail(error)
    if not isinstance(value.type, Union) or unbound not in value.type.members:
        return value
    test = s.emit(prim.is_member, value, unbound)
    s.branch(test, lambda: s.fail(error), lambda: ValueNode(None))
    return s.emit(prim.narrow, value, join_all(m for m in members_of(value.type) if m != unbound))


@macro(intrinsics.or_default, keeps_unions=True)
def _or_default(s: S, passed: Node, default: Node) -> Node:
    return default if passed.type == Const(UNBOUND) else passed


@macro(intrinsics.always, keeps_unions=True)
def _always(s: S, _: Node) -> Node:
    return ValueNode(True)


@macro(intrinsics.caused_by)
def _caused_by(s: S, error: Node, cause: Node) -> Node:
    return s.python(intrinsics.caused_by, error, cause)


@expands(sys.exit)
def _exit(status: Any = None, /) -> None:
    if status is None:
        raise SystemExit
    if kind(status) == Kind.TUPLE:
        unsupported("`sys.exit` with {}", status)
    raise SystemExit(status)


@expands(intrinsics.is_sequence)
def _is_sequence(subject: Any) -> bool:
    return isinstance(subject, Sequence) and not isinstance(subject, (str, bytes, bytearray))


@expands(intrinsics.is_mapping)
def _is_mapping(subject: Any) -> bool:
    return isinstance(subject, Mapping)


@macro(intrinsics.unpack)
def _unpack_any(s: S, values: Node, count: Node) -> Node:
    """Most are of a plain tuple of the right length, which takes a short cut."""
    given = values.type
    if isinstance(given, Tuple) and (given.kind, given.label) == (Kind.TUPLE, None):
        if count.type == Const(len(given.items)):
            return values
    return s.call(_unpack, values, count)


def _unpack(values: Any, count: int) -> Any:
    if kind(values) not in (Kind.TUPLE, Kind.SEQUENCE, Kind.ARRAY, Kind.LIST, Kind.RANGE):
        return _unpack([item for _, item in zip(range(count + 1), values)], count)
    if len(values) != count:
        raise ValueError(f"expected {count} values to unpack, got {len(values)}")
    items: Any = ()
    for position in unrolled(count):
        items += (values[position],)
    return items


@expands(intrinsics.unpack_starred)
def _unpack_starred(values: Any, before: int, after: int) -> Any:
    items = values if kind(values) == Kind.TUPLE else list(values)
    if len(items) < before + after:
        raise ValueError(f"not enough values to unpack (expected at least {before + after})")
    stop = len(items) - after
    return (
        *_unpack(items[:before], before),
        list(items[before:stop]),
        *_unpack(items[stop:], after),
    )


@macro(np.errstate)
def _errstate(s: S, **modes: Node) -> Node:
    """Compiled code gives no floating-point warnings, so silencing them changes nothing."""
    if not all(
        is_known(m.type) and known_value(m.type) in ("ignore", "warn") for m in modes.values()
    ):
        raise CompileError("cannot compile `np.errstate` that raises or calls")
    return s.record(Kind.ERRSTATE, None)


@expands(intrinsics.enter)
def _enter(manager: Any) -> Any:
    if kind(manager) not in (Kind.ERRSTATE, Kind.INSTANCE):
        unsupported("`with` on {}", manager)
    return None if kind(manager) == Kind.ERRSTATE else manager.__enter__()


@expands(intrinsics.leave)
def _leave(manager: Any, error: Any) -> Any:
    if kind(manager) == Kind.ERRSTATE:
        return False
    if kind(manager) != Kind.INSTANCE:
        unsupported("`with` on {}", manager)
    return manager.__exit__(*(None, None, None) if error is None else _details(error))


@macro()
def _details(s: S, error: Node) -> Node:
    return s.pack(
        s.python(type, error), error, s.python(getattr, error, ValueNode("__traceback__"))
    )
