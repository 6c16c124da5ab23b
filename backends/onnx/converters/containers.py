"""Lists, dicts and instances. Only a list may have a length that is not known while converting."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from anfjit.backends.onnx import merging, ops, values
from anfjit.backends.onnx.converters.table import converts, option
from anfjit.backends.onnx.tensors import Tensor, constant, current, known, refuse, require
from anfjit.backends.onnx.values import Box, Number, Record, Stack
from anfjit.ir import prim
from anfjit.ir.graph import CNode
from anfjit.ir.prim.containers import is_in_hash_order
from anfjit.ir.types.abstract import NONE, UNBOUND, Const, has_memory
from anfjit.ir.types.kinds import Kind


def holding(items: Any, keys: tuple[Hashable, ...] | None = None) -> Record:
    """The contents of a container. An item of a dict is a record of its key and its value."""
    return Record("items", keys, tuple(items))


def new_box(site: Hashable, kind: Any, held: Record | Stack) -> Box:
    current().state[box := Box(frozenset({(site, True)}), False, kind)] = held
    return box


def _held(box: Any) -> Any:
    if not isinstance(box, Box):
        refuse(f"compute with {values.describe(box)}")
    return values.contents(box)


def _set(box: Box, held: Record | Stack) -> Const:
    values.update(box, held)
    return NONE


def _empty(kind: Any) -> Record:
    if kind.kind == Kind.INSTANCE:
        return holding([Const(UNBOUND)] * len(kind.label.names))
    return holding((), () if kind.kind in (Kind.DICT, Kind.SET) else None)


converts(prim.new_container)(lambda node, _: new_box(node, node.type, _empty(node.type)))
converts(prim.freeze)(lambda node, items: new_box(node, node.type, _held(items)))
converts(prim.clear)(lambda _, box: _set(box, _empty(box.type)))
converts(prim.dict_compact, prim.make_room)(lambda *_: NONE)


def _count(held: Record | Stack) -> Any:
    return held.length if isinstance(held, Stack) else constant(len(held.items))


converts(prim.length)(lambda _, box: Number(_count(_held(box)), True))


@converts(prim.same_object)
def _same_object(_: CNode, a: Box, b: Box) -> Number:
    if a is not b and (a.is_merged or b.is_merged):
        refuse("tell whether these containers are the same")
    return Number(constant(a is b), True)


@converts(prim.characters)
def _characters(node: CNode, text: Const) -> Any:
    codes = constant(prim.characters(text.value))
    return values.allocate(codes, frozenset({(node, True)}), (0,), writeable=False)


def _locate(box: Box, position: Any) -> tuple[Any, Tensor]:
    held = _held(box)
    place = ops.position(values.read(position), _count(held))
    if isinstance(held, Record) and known(place) is None:
        if has_memory(box.type.item):
            refuse("pick from a list of arrays by a position that is known only at run time")
        held = merging.as_stack(held, box.type.item)
    return held, place


@converts(prim.list_get, prim.dict_entry)
def _list_get(_: CNode, box: Box, position: Any) -> Any:
    if is_in_hash_order(box.type):
        refuse("iterate over a set")
    held, place = _locate(box, position)
    if isinstance(held, Stack):
        return merging.item_at(held, box.type.item, place)
    return held.items[known(place)]


def _without(held: Record | Stack, place: Tensor) -> Record | Stack:
    if isinstance(held, Stack):
        return merging.erased(held, place)
    return holding(held.items[: known(place)] + held.items[known(place) + 1 :])


def _with(box: Box, held: Record | Stack, place: Tensor, item: Any) -> Record | Stack:
    if getattr(box.type.label, "option", None) is not None:
        refuse("keep a deque that has a `maxlen`")
    if isinstance(held, Stack):
        return merging.inserted(held, box.type.item, place, item)
    return holding((*held.items[: known(place)], item, *held.items[known(place) :]))


@converts(prim.append)
def _append(_: CNode, box: Box, item: Any) -> Const:
    return _set(box, _with(box, held := _held(box), _count(held), item))


@converts(prim.prepend)
def _prepend(_: CNode, box: Box, item: Any) -> Const:
    return _set(box, _with(box, _held(box), constant(0), item))


@converts(prim.list_set)
def _list_set(_: CNode, box: Box, position: Any, item: Any) -> Const:
    held, place = _locate(box, position)
    return _set(box, _with(box, _without(held, place), place, item))


@converts(prim.list_pop)
def _list_pop(node: CNode, box: Box, position: Any) -> Any:
    item = _list_get(node, box, position)
    _set(box, _without(*_locate(box, position)))
    return item


@converts(prim.list_rotate)
def _list_rotate(_: CNode, box: Box, *bounds: Any) -> Const:
    held, (first, middle) = _held(box), map(values.read, bounds)
    if isinstance(held, Record) and None not in (known(first), known(middle)):
        prim.list_rotate(items := list(held.items), known(first), known(middle))
        return _set(box, holding(items))
    if isinstance(held, Record) and has_memory(box.type.item):
        refuse("move the arrays of a list by a position that is known only at run time")
    return _set(box, merging.rotated(merging.as_stack(held, box.type.item), first, middle))


def key_of(value: Any) -> Hashable:
    if isinstance(value, Record):
        return value.kind, *map(key_of, value.items)
    if isinstance(value, Const):
        return key_of_text(value.value) if isinstance(value.value, str) else value
    data = values.read(value).data
    if data is None or (data.dtype.kind == "f" and np.isnan(data).any()):
        refuse("use a key that is known only at run time")
    return tuple(data.tolist()) if data.ndim else data.item()


def key_of_text(text: str) -> Hashable:
    return "str", tuple(map(ord, text))


def _entries(box: Box) -> dict[Hashable, Record]:
    held = _held(box)
    return dict(zip(held.label, held.items))


converts(prim.dict_has)(lambda _, box, key: Number(constant(key_of(key) in _entries(box)), True))


@converts(prim.dict_get)
def _dict_get(_: CNode, box: Box, key: Any) -> Any:
    require(key_of(key) in (entries := _entries(box)))
    return entries[key_of(key)].items[1]


@converts(prim.dict_set)
def _dict_set(_: CNode, box: Box, key: Any, *value: Any) -> Const:
    entries, own = _entries(box), key_of(key)
    entries[own] = Record(
        Kind.TUPLE, None, (entries[own].items[0] if own in entries else key, *value)
    )
    return _set(box, holding(entries.values(), tuple(entries)))


@converts(prim.dict_remove)
def _dict_remove(_: CNode, box: Box, key: Any) -> Const:
    require((entries := _entries(box)).pop(key_of(key), None) is not None)
    return _set(box, holding(entries.values(), tuple(entries)))


@converts(prim.set_pop)
def _set_pop(node: CNode, box: Box) -> Any:
    entry = _list_get(node, box, Number(constant(0), True))
    _dict_remove(node, box, entry.items[0])
    return entry


@converts(prim.field_get)
def _field_get(_: CNode, box: Box, name: Any) -> Any:
    return _held(box).items[box.type.label.names.index(option(name))]


@converts(prim.field_set)
def _field_set(_: CNode, box: Box, name: Any, value: Any) -> Const:
    fields = list(_held(box).items)
    fields[box.type.label.names.index(option(name))] = value
    return _set(box, holding(fields))
