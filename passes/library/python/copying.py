"""`copy.copy` and `copy.deepcopy`."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import Node
from anfjit.ir.types.abstract import (
    OUTSIDE,
    Abstract,
    Array,
    Const,
    Container,
    Tuple,
    members_of,
    parts_of,
)
from anfjit.ir.types.contents import recursive_type_of
from anfjit.ir.types.fields import ALL_FIELDS
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.lattice import family
from anfjit.ir.types.models import holds_models
from anfjit.ir.types.typed_dicts import is_typed_dict
from anfjit.passes.library.meta import S, class_of, is_opaque, is_string, kind_of, name_of
from anfjit.passes.library.numpy.overrides import stored_as
from anfjit.passes.library.registry import macro
from anfjit.passes.resolve.symbols import MISSING

_HOOKS = (
    *("__copy__", "__deepcopy__", "__reduce__", "__reduce_ex__", "__getstate__", "__setstate__"),
    *("__getnewargs__", "__getnewargs_ex__", "__getattr__"),
)
_FROZEN = (bytes, frozenset)
_UNCHANGING = (
    *(Kind.NUMBER, Kind.NONE, Kind.UNSIGNED, Kind.RANGE, Kind.SLICE, Kind.CLOSURE),
    *(Kind.CONSTANT, Kind.TUPLE, Kind.SEQUENCE),
)


def _is_its_own_copy(abstract: Abstract) -> bool:
    if is_opaque(abstract) or (isinstance(abstract, Const) and holds_models(abstract.value)):
        return False
    is_fixed = kind_of(abstract) in (Kind.BUFFER, Kind.SET) and class_of(abstract) in _FROZEN
    return is_string(abstract) or kind_of(abstract) in _UNCHANGING or is_fixed


@macro(copy.copy)
def _shallow(s: S, x: Node) -> Node:
    if kind_of(x.type) == Kind.INSTANCE:
        return _with_fields(s, x, lambda value: value)
    if isinstance(x.type, Array):
        if not x.type.dtype.isnative:
            return s.call(stored_as, x, x.type.dtype, x.type.order)
        return s.call(s.call(getattr, x, "copy"), order="K")
    if _is_its_own_copy(x.type):
        return x
    if kind_of(x.type) not in (Kind.LIST, Kind.DICT, Kind.SET, Kind.DEQUE):
        raise CompileError(f"cannot compile a copy of {name_of(x.type)}")
    return s.call(s.call(getattr, x, "copy"))


def _with_fields(s: S, original: Node, convert: Any) -> Node:
    """An instance or a typed dict like the original, with each field converted."""
    kind = original.type
    assert isinstance(kind, Container)
    if not is_typed_dict(kind):
        _check_class(s, kind)
    made = s.new_container(Kind.INSTANCE, kind.label)
    for name in kind.label.names:
        s.path.append(name)
        try:
            s.call(prim.field_set, made, name, convert(s.emit(prim.field_get, original, name)))
        finally:
            s.path.pop()
    return made


def _check_class(s: S, kind: Container) -> None:
    cls = kind.label.cls
    if s.bindings.runs_code_of(cls, _HOOKS) or not s.bindings.is_plain(cls):
        raise CompileError(f"cannot compile a copy of `{cls.__name__}`, which has a say in it")
    if OUTSIDE in kind.sites or recursive_type_of(kind):
        s.bindings.member(cls, ALL_FIELDS)
        # A field of the caller's instance shows its class's value if it has none of its own.
        always_set = [field.name for field in s.bindings.dataclass_fields(cls) or ()]
        for name in set(kind.label.names).difference(always_set):
            member = s.bindings.member(cls, name)
            if member is not MISSING and s.bindings.descriptor_methods(member)[0] is MISSING:
                raise CompileError(f"cannot compile a copy of `{cls.__name__}.{name}`")


def _structure(abstract: Abstract) -> Hashable:
    """It is the same for all the types that one object can have."""
    inner = [abstract.item] if isinstance(abstract, Container) else getattr(abstract, "items", ())
    return family(abstract), *(frozenset(map(_structure, members_of(own))) for own in inner)


def _objects(abstract: Abstract, is_many: bool) -> Iterator[Hashable]:
    """The structure of each array and container in a value: twice, if it may have several."""
    for member in members_of(abstract):
        if isinstance(member, Array | Container):
            yield from [_structure(member)] * (1 + is_many)
        if isinstance(member, Container):
            yield from _objects(member.item, is_many or member.kind != Kind.INSTANCE)
        elif isinstance(member, Tuple) and member.kind == Kind.TUPLE:
            yield from (own for item in member.items for own in _objects(item, is_many))


@macro(copy.deepcopy)
def _deepcopy(s: S, x: Node) -> Node:
    """What may be reached twice has a table of its copies, by the identities of the originals."""
    if any(map(recursive_type_of, parts_of(x.type))):
        raise CompileError("cannot compile a deep copy of a structure that holds its own kind")
    repeated = tuple(key for key, count in Counter(_objects(x.type, False)).items() if count > 1)
    tables = [s.new_container(Kind.DICT, key=structure) for structure in repeated]
    return s.call(_deep, x, s.record(Kind.OPTIONS, repeated, *tables))


@macro()
def _deep(s: S, x: Node, copies: Node) -> Node:
    assert isinstance(copies.type, Tuple)
    if (structure := _structure(x.type)) not in copies.type.label:
        return s.call(_new, x, copies)
    return s.call(_once, x, copies, s.item(copies, copies.type.label.index(structure)))


def _once(x: Any, copies: Any, table: Any) -> Any:
    (identity,) = prim.identities(x)
    if identity not in table:
        table[identity] = x, _new(x, copies)
    return table[identity][1]


@macro()
def _new(s: S, x: Node, copies: Node) -> Node:
    kind = x.type
    s.path.append(_structure(kind))
    try:
        if isinstance(kind, Tuple) and kind.kind == Kind.TUPLE:
            return s.record(kind.kind, kind.label, *(s.call(_deep, y, copies) for y in s.items(x)))
        if not isinstance(kind, Container):
            return s.call(_shallow, x)
        if kind.kind == Kind.INSTANCE:
            return _with_fields(s, x, lambda value: s.call(_deep, value, copies))
        if kind.kind == Kind.SET:
            return s.call(class_of(kind), s.call(list, x))
        is_tuple = kind.kind == Kind.SEQUENCE
        made = s.new_container(Kind.LIST if is_tuple else kind.kind, kind.label)
        s.call(_fill_dict if kind.kind == Kind.DICT else _fill_list, made, x, copies)
        return s.emit(prim.freeze, made) if is_tuple else made
    finally:
        s.path.pop()


def _fill_list(made: Any, items: Any, copies: Any) -> None:
    for item in items:
        made.append(_deep(item, copies))


def _fill_dict(made: Any, table: Any, copies: Any) -> None:
    for key, value in table.items():
        made[key] = _deep(value, copies)
