"""Reads and writes an instance's attributes from native code, as `ir/types/fields.py` does."""

from __future__ import annotations

import types
from typing import TYPE_CHECKING

from anfjit.ir.abi import cpython
from anfjit.ir.loops import ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import I32, PTR
from anfjit.ir.types import fields
from anfjit.ir.types.abstract import UNBOUND
from anfjit.ir.types.classes import class_member
from anfjit.ir.types.markers import Wrapper
from anfjit.ir.types.values import CACHE_WRAPPER
from anfjit.passes.lower.context import Lowering

if TYPE_CHECKING:
    from anfjit.passes.lower.objects.unboxing import Unboxer


def _call(c: Lowering, function: object, *arguments: Expr) -> Expr:
    given = c.b.words(list(arguments)), len(arguments), ops.NULL
    return c.b.call(PTR, "PyObject_Vectorcall", c.object(function), *given)


def _looked_up(unboxer: Unboxer, obj: Expr, name: str) -> Expr:
    """By `object.__getattribute__`; UNBOUND if there is none."""
    c, b = unboxer.c, unboxer.b
    quietly = ops.NULL, ops.const(1, I32)
    found = b.variable_of(
        b.call(PTR, "_PyObject_GenericGetAttrWithDict", obj, c.name(name), *quietly)
    )
    with b.when(b.get(found).eq(ops.NULL)):
        unboxer.require_no_error()
        b.set(found, c.object(UNBOUND))
        b.run("Py_IncRef", b.get(found))
    return b.get(found)


def field(unboxer: Unboxer, obj: Expr, cls: type, name: str) -> Expr:
    """Borrowed from the instance, or from its class."""
    c, b = unboxer.c, unboxer.b
    if cls is dict:
        unboxer.require((item := b.call(PTR, "PyDict_GetItem", obj, c.name(name))).ne(ops.NULL))
        return item
    if fields.is_behind_descriptor(cls, name):
        return unboxer.owned(_call(c, fields.read_field, obj, c.name(name)))
    b.run("Py_DecRef", found := _looked_up(unboxer, obj, name))
    return found


def require_no_own(unboxer: Unboxer, obj: Expr, cls: type, name: str) -> None:
    """That the instance does not hide what its class has under a name, or lacks."""
    c, b, member = unboxer.c, unboxer.b, class_member(cls, name)
    is_special = name.startswith("__") and name.endswith("__")
    if is_special or not cls.__dictoffset__ or class_member(type(member), "__set__") is not None:
        return
    is_method = isinstance(member, types.FunctionType | Wrapper | CACHE_WRAPPER)
    is_bound = is_method or type(member) in (staticmethod, classmethod)
    if fields.is_behind_descriptor(cls, name) and not is_bound:
        unboxer.require(field(unboxer, obj, cls, name).eq(c.object(UNBOUND)))
        return
    found, fits = _looked_up(unboxer, obj, name), b.variable_of(ops.FALSE)
    expected = b.call(PTR, "_PyType_Lookup", c.object(cls), c.name(name))
    if is_method:
        with b.when(unboxer.field(PTR, found, cpython.OBJECT_TYPE).eq(c.object(types.MethodType))):
            parts = (b.call(PTR, f"PyMethod_{part}", found) for part in ("Function", "Self"))
            b.set(fits, next(parts).eq(expected) & next(parts).eq(obj))
    elif is_bound:
        through_class = b.call(PTR, "PyObject_GetAttr", c.object(cls), c.name(name))
        equal = ops.const(cpython.COMPARE_EQUAL, I32)
        b.set(fits, b.call(I32, "PyObject_RichCompareBool", found, through_class, equal).eq(1))
        b.run("Py_DecRef", through_class)
    else:
        b.set(fits, found.eq(ops.select(expected.eq(ops.NULL), c.object(UNBOUND), expected)))
    b.run("Py_DecRef", found)
    unboxer.require_no_error()
    unboxer.require(b.get(fits))


def require_no_others(unboxer: Unboxer, obj: Expr, names: tuple[str, ...]) -> None:
    c = unboxer.c
    answer = unboxer.owned(_call(c, fields.has_only, obj, c.object(names)))
    unboxer.require(answer.eq(c.object(True)))


def assign(c: Lowering, obj: Expr, cls: type, name: str, value: Expr) -> None:
    """It leaves Python's error set if it fails."""
    with c.b.when(value.ne(c.object(UNBOUND))):
        if cls is dict:
            c.b.call(I32, "PyDict_SetItem", obj, c.name(name), value)
        elif fields.is_behind_descriptor(cls, name):
            c.b.run("Py_DecRef", _call(c, fields.write_field, obj, c.name(name), value))
        else:
            c.b.call(I32, "PyObject_GenericSetAttr", obj, c.name(name), value)
