"""From native values to new references to Python objects. It runs under the GIL.

A step that fails gives null and leaves Python's error set. Tuples and lists take a null item, so
the caller need only look at the error once, at the end.
"""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from anfjit.ir.abi import cpython, layout
from anfjit.ir.loops import numbers, ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import I32, I64, PTR
from anfjit.ir.types import contents, records
from anfjit.ir.types.abstract import (
    NEVER,
    UNSIGNED,
    Abstract,
    Array,
    Const,
    Container,
    Object,
    Scalar,
    Tuple,
    Union,
)
from anfjit.ir.types.contents import recursive_type_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.wrapped import Wrapping, as_class
from anfjit.passes.lower import values
from anfjit.passes.lower.array_values import WHOLE, Memory, store_number
from anfjit.passes.lower.boundary import attributes, costs, ledger
from anfjit.passes.lower.context import BOXED_VIEWS, ITEM_SCOPE, Lowering
from anfjit.passes.lower.objects import index
from anfjit.passes.lower.objects.containers import Items, field_of

_MAKERS = {
    "b": "PyBool_FromLong",
    "i": "PyLong_FromLongLong",
    "f": "PyFloat_FromDouble",
    "c": "PyComplex_FromDoubles",
}


def error_is_set(c: Lowering) -> Expr:
    return c.b.call(PTR, "PyErr_Occurred").ne(ops.NULL)


def is_ordered(table: Container) -> bool:
    """An `OrderedDict` keeps its order apart, where the functions on dicts do not see it."""
    return contents.class_of(table) is OrderedDict


def object_of(c: Lowering, ref: Expr) -> Expr:
    """The Python object that a reference holds, borrowed from it."""
    return ops.anchor(c.b.load(PTR, ops.offset(ref, layout.REF_OBJECT)), ref)


class Boxer:
    """With `copies`, a container is boxed afresh, for Python code that only reads it."""

    def __init__(self, c: Lowering, copies: bool = False) -> None:
        self.c, self.b, self.copies = c, c.b, copies

    def box(self, value: Any, kind: Abstract) -> Expr:
        match kind:
            case Const(value=constant):
                return self.shared(self.c.object(constant))
            case Scalar():
                return self._scalar(value, kind)
            case Array():
                return self._array(value)
            case Tuple():
                return self._record(value, kind)
            case Container():
                return self._container(value, kind)
            case Object():
                return self.shared(object_of(self.c, value))
            case Union():
                result = self.b.variable_of(ops.NULL)
                for test, member_value, member in values.cases(value, kind):
                    with self.b.when(test):
                        self.b.set(result, self.box(member_value, member))
                return self.b.get(result)
        return self.shared(self.c.object(None))

    def shared(self, obj: Expr) -> Expr:
        self.b.run("Py_IncRef", obj)
        return obj

    def _scalar(self, value: Any, kind: Scalar) -> Expr:
        if kind.python:
            parts = [ops.convert(value, I64)] if kind.dtype.kind == "b" else numbers.parts(value)
            return self.b.call(PTR, _MAKERS[kind.dtype.kind], *parts)
        cell = self.b.stack(kind.dtype.itemsize)
        store_number(self.b, cell, value, kind.dtype)
        return self.b.call(PTR, "anfjit_box_scalar", cell, self.c.object(kind.dtype))

    def _array(self, array: Memory) -> Expr:
        """One view is one object, in however many places it is."""
        b = self.b
        if self.copies or not self.c.unit.numbered_views:
            return self._new_array(array)
        boxed, known = b.variable_of(ops.NULL), b.load(PTR, self.c.field(BOXED_VIEWS))
        with b.when(array.identity > 0):
            key = b.call(PTR, "PyLong_FromLongLong", array.identity)
            made = self._new_array(array)
            with b.when(key.ne(ops.NULL) & made.ne(ops.NULL)):
                b.set(boxed, self.shared(b.call(PTR, "PyDict_SetDefault", known, key, made)))
            b.run("Py_DecRef", made)
            b.run("Py_DecRef", key)
        with b.when(array.identity <= 0):
            b.set(boxed, self._new_array(array))
        return b.get(boxed)

    def _new_array(self, array: Memory) -> Expr:
        flags = ops.select(array.writeable, ops.const(layout.BOX_WRITEABLE), 0)
        flags += ops.select(array.identity.eq(WHOLE), ops.const(layout.BOX_WHOLE), 0)
        shape, strides = self.b.words(list(array.shape)), self.b.words(list(array.strides))
        described = self.c.object(array.type.dtype), array.type.ndim, shape, strides, flags
        return self.b.call(PTR, "anfjit_box_array", array.owner, array.data, *described)

    def _wrapped(self, core: Any, kind: Abstract, label: Wrapping) -> Expr:
        if not label.is_array:
            count = values.flatten(core, kind, Scalar(np.dtype(np.int64)))
            return self.b.call(
                PTR, "anfjit_box_scalar", self.b.words(count), self.c.object(label.dtype)
            )
        shown = replace(core.type, dtype=label.dtype, shape=core.type.shape[: label.ndim])
        layout = {name: getattr(core, name)[: label.ndim] for name in ("shape", "strides")}
        array = self._array(replace(core, type=shown, **layout))
        if label.cls is np.ndarray:
            return array
        costs.charge(self.c, costs.VIEW)
        return self.apply(functools.partial(as_class, label.cls), array)

    def _record(self, items: tuple[Any, ...], kind: Tuple) -> Expr:
        b = self.b
        if kind.kind == Kind.UNSIGNED:
            return b.call(
                PTR, "PyLong_FromUnsignedLongLong", values.flatten(items, kind, UNSIGNED)[0]
            )
        if kind.kind == Kind.WRAPPED and kind.label.cls is not np.void:
            return self._wrapped(items[0], kind.items[0], kind.label)
        if kind.kind == Kind.STR:
            points = items[0]
            costs.charge(self.c, costs.NEW_OBJECT + (points.shape[0] >> 1))
            width = ops.const(layout.POINT, I32)
            return b.call(PTR, "PyUnicode_FromKindAndData", width, points.data, points.shape[0])
        if kind.kind == Kind.RANDOM_GENERATOR:
            return self.shared(object_of(self.c, items[0].owner))
        if kind.kind in (Kind.BUFFER, Kind.WRAPPED):
            costs.charge(self.c, costs.VIEW)
        boxed = list(map(self.box, items, kind.items))
        packed = b.call(PTR, "PyTuple_New", len(items))
        with b.when(packed.ne(ops.NULL)):
            for position, item in enumerate(boxed):
                b.store(ops.offset(packed, cpython.TUPLE_ITEMS + 8 * position), item)
        if kind.kind == Kind.TUPLE and kind.label is None:
            return packed
        return self.apply(functools.partial(records.construct, kind.kind, kind.label), packed)

    def apply(self, function: Any, *arguments: Expr) -> Expr:
        """Call a function of ours on new references, which it consumes."""
        b, result = self.b, self.b.variable_of(ops.NULL)
        with b.when(~error_is_set(self.c)):
            given = b.words(list(arguments)), len(arguments), ops.NULL
            b.set(result, b.call(PTR, "PyObject_Vectorcall", self.c.object(function), *given))
        for argument in arguments:
            b.run("Py_DecRef", argument)
        return b.get(result)

    def listed(self, items: Items) -> Expr:
        """A Python list of the items."""
        b, kind = self.b, items.kind.item
        boxed = b.call(PTR, "PyList_New", length := items.length())
        with b.when(boxed.ne(ops.NULL)), b.count(0, length) as position:
            item = self.c.load_value(items.item(position), kind, ITEM_SCOPE)
            slot = ops.offset(b.load(PTR, ops.offset(boxed, cpython.LIST_ITEMS)), position * 8)
            b.store(slot, self.box(item, kind))
        costs.charge(self.c, length * costs.of_boxing(kind))
        return boxed

    def add_entry(self, table: Expr, items: Items, position: Expr) -> None:
        assert isinstance(items.kind.item, Tuple)
        entry = self.c.load_value(items.item(position), items.kind.item, ITEM_SCOPE)
        costs.charge(self.c, 3 * costs.NEW_OBJECT)
        with self.temporaries(entry, items.kind.item.items) as boxed:
            put = "PyObject_SetItem" if is_ordered(items.kind) else "PyDict_SetItem"
            self.b.call(I32, "PySet_Add" if len(boxed) == 1 else put, table, *boxed)

    def set_field(self, instance: Expr, items: Items, name: str) -> None:
        address, kind = field_of(items, name)
        costs.charge(self.c, 2 * costs.NEW_OBJECT)
        with self.temporaries([self.c.load_value(address, kind, ITEM_SCOPE)], [kind]) as (value,):
            attributes.assign(self.c, instance, items.kind.label.cls, name, value)

    def _empty(self, kind: Container) -> Expr:
        b, c = self.b, self.c
        if contents.class_of(kind) is dict:
            return b.call(PTR, "PyDict_New")
        if kind.kind == Kind.INSTANCE:
            given = b.words([c.object(kind.label.cls)] * 2), 2, ops.NULL
            return b.call(PTR, "PyObject_VectorcallMethod", c.name("__new__"), *given)
        if kind.label == contents.FROZEN:  # it takes keys as long as it is new
            return b.call(PTR, "PyFrozenSet_New", ops.NULL)
        if kind.label is not None:
            return self.apply(
                functools.partial(contents.create, replace(kind, item=NEVER, sites=frozenset()))
            )
        return b.call(PTR, "PySet_New", ops.NULL)

    def _build(self, ref: Expr, kind: Container) -> Expr:
        b, items = self.b, Items(self.b, ref, kind)
        if kind.kind == Kind.LIST:
            return self.listed(items)
        if kind.kind in (Kind.SEQUENCE, Kind.DEQUE, Kind.CELL):
            bare = replace(kind, item=NEVER, sites=frozenset())
            return self.apply(functools.partial(contents.build, bare), self.listed(items))
        made = self._empty(kind)
        with b.when(made.ne(ops.NULL)):
            if (
                recursive_type_of(kind) is not None
            ):  # committing fills it in, and so needs no recursion
                self._enlist(ref, kind, made)
            elif kind.kind == Kind.INSTANCE:
                for name in kind.label.names:
                    self.set_field(made, items, name)
            elif kind.item != NEVER:
                with b.count(0, items.length()) as position, b.when(~index.is_gap(items, position)):
                    self.add_entry(made, items, position)
        return made

    def _enlist(self, ref: Expr, kind: Container, made: Expr) -> None:
        use = self.c.unit.crossing.use_of(kind)
        assert use is not None
        self.b.store(ops.offset(ref, layout.REF_OBJECT), made)
        Items(self.b, ref, use.kind).set_header(layout.PROXY_CHANGES, ops.const(layout.ALL_FIELDS))
        with self.b.when(~ledger.add(self.c, ref, use), rare=True):
            self.b.call(PTR, "PyErr_NoMemory")

    def _container(self, ref: Expr, kind: Container) -> Expr:
        """A container remembers its object, so that it has one however often it is reached."""
        if self.copies:
            return self._build(ref, kind)
        with self.b.when(object_of(self.c, ref).eq(ops.NULL)):
            self.b.store(ops.offset(ref, layout.REF_OBJECT), self._build(ref, kind))
        return self.shared(object_of(self.c, ref))

    @contextmanager
    def temporaries(self, items: Any, kinds: Any) -> Iterator[list[Expr]]:
        """Box the items for a block that runs only if all went well, and let go of them after."""
        boxed = list(map(self.box, items, kinds))
        with self.b.when(~error_is_set(self.c)):
            yield boxed
        for obj in boxed:
            self.b.run("Py_DecRef", obj)
