"""From Python objects to native values, checking their types. It runs under the GIL."""

from __future__ import annotations

import random
import sys
from collections.abc import Hashable
from typing import Any

import numpy as np

from anfjit.ir.abi import cpython, layout
from anfjit.ir.loops import ops
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr, Operand
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.statements import Label
from anfjit.ir.loops.types import BOOL, I32, I64, PTR, REF, U8, U64
from anfjit.ir.types import bit_sources, contents, records
from anfjit.ir.types.abstract import (
    NEVER,
    OUTSIDE,
    PYTHON_TYPES,
    Abstract,
    Array,
    Const,
    Container,
    Object,
    Scalar,
    Tuple,
    Union,
)
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.models import Weight
from anfjit.ir.types.typed_dicts import is_typed_dict
from anfjit.ir.types.values import SOURCE, may_overlap_itself
from anfjit.ir.types.wrapped import Wrapping
from anfjit.passes.lower import values
from anfjit.passes.lower.array_values import (
    EXTENT_BOUNDS,
    WHOLE,
    Memory,
    dense_strides,
    load_number,
)
from anfjit.passes.lower.boundary import costs, journal
from anfjit.passes.lower.context import Lowering
from anfjit.passes.lower.kernels.views import is_dense
from anfjit.passes.lower.objects import containers

_FOREIGN_ORDER = ord(">" if sys.byteorder == "little" else "<")
_RECORD_CLASSES = {
    Kind.SLICE: slice,
    Kind.RANGE: range,
    Kind.STR: str,
}
_IMMORTAL = 2**62


def borrowed(b: Builder, obj: Expr) -> Expr:
    """A reference to an object that outlives it."""
    return ops.convert(b.words(borrowed_header(obj)), REF)


def borrowed_header(obj: Expr) -> list[Expr]:
    """It stands on the stack, and its count never reaches 0."""
    return [ops.const(_IMMORTAL), ops.NULL, obj]


class Unboxer:
    """Goes to `mismatch` on a wrong type. A `borrowed` object outlives the whole call."""

    def __init__(
        self, c: Lowering, mismatch: Label, borrowed: bool = False, place: Hashable = None
    ) -> None:
        self.c, self.b, self.mismatch = c, c.b, mismatch
        self.borrowed, self.place = borrowed, place  # see `Origins`

    def require(self, test: Expr) -> None:
        self.b.exit_if(~test, self.mismatch, rare=True)

    def require_no_error(self) -> None:
        with self.b.when(self.b.call(PTR, "PyErr_Occurred").ne(ops.NULL), rare=True):
            self.b.run("PyErr_Clear")
            self.b.exit(self.mismatch)

    def field(self, kind: Any, obj: Expr, offset: Operand) -> Expr:
        return self.b.load(kind, ops.offset(obj, offset))

    def require_class(self, obj: Expr, cls: type) -> None:
        self.require(self.field(PTR, obj, cpython.OBJECT_TYPE).eq(self.c.object(cls)))

    def unbox(self, obj: Expr, kind: Abstract) -> Any:
        match kind:
            case Const(value=Weight() as weight):  # its `==` compares elements
                self.require(obj.eq(self.c.object(weight)))
                return None
            case Const(value=value):
                with self.b.when(obj.ne(expected := self.c.object(value))):
                    self.require_class(obj, type(value))
                    equal = ops.const(cpython.COMPARE_EQUAL, I32)
                    if value == value:  # a static NaN equals nothing
                        same = self.b.call(I32, "PyObject_RichCompareBool", obj, expected, equal)
                        self.require_no_error()
                        self.require(same.eq(1))
                return None
            case Scalar():
                return self._scalar(obj, kind)
            case Array():
                return self._array(obj, kind)
            case Tuple():
                return self._record(obj, kind)
            case Container():
                return self._container(obj, kind)
            case Union():
                return self._union(obj, kind)
            case Object():
                return self._hold(obj)
        assert kind == NEVER
        self.require(ops.FALSE)
        return None

    def _hold(self, obj: Expr) -> Expr:
        if self.borrowed:
            return borrowed(self.b, obj)
        self.b.run("Py_IncRef", obj)
        held = self.b.call(REF, "anfjit_hold", obj)
        self.c.fail_if(held.eq(ops.NO_REF), MemoryError())
        return held

    def _scalar(self, obj: Expr, kind: Scalar) -> Any:
        cls = PYTHON_TYPES[kind.dtype.kind] if kind.python else kind.dtype.type
        self.require_class(obj, cls)
        if cls is bool:
            return obj.eq(self.c.object(True))
        if cls is not int:
            return load_number(self.b, ops.offset(obj, cpython.NUMBER_VALUE), kind.dtype)
        overflow = self.b.stack(4)
        value = self.b.call(I64, "PyLong_AsLongLongAndOverflow", obj, overflow)
        self.require(self.b.load(I32, overflow).eq(0))
        journal.note_integer(self.c, value)
        return value

    def _array(self, obj: Expr, kind: Array, label: Wrapping | None = None) -> Memory:
        """With a `label`, the core of a wrapped array."""
        array = self._checked_array(obj, kind, label)
        journal.note_input(self.c, obj, self.place)
        return array

    def _memory(
        self, obj: Expr, kind: Array, shape: list[Expr], strides: list[Expr], writeable: Expr
    ) -> Memory:
        owner = self._hold(obj)
        data = ops.anchor(self.field(PTR, obj, cpython.ARRAY_DATA), owner)
        if kind.writeable is not None:
            writeable = ops.const(kind.writeable, BOOL)
        return Memory(kind, shape, data, strides, owner, writeable, WHOLE)

    def _checked_array(self, obj: Expr, kind: Array, label: Wrapping | None = None) -> Memory:
        self.require_class(obj, label.cls if label else np.ndarray)
        dtype, flags = (
            self.field(PTR, obj, cpython.ARRAY_DTYPE),
            self.field(I32, obj, cpython.ARRAY_FLAGS),
        )
        writeable, ndim = (flags & cpython.WRITEABLE).ne(0), (label or kind).ndim
        is_native = self.field(U8, dtype, cpython.DTYPE_BYTE_ORDER).ne(_FOREIGN_ORDER)
        self.require(
            self.field(I32, obj, cpython.ARRAY_NDIM).eq(ndim)
            & self.field(I32, dtype, cpython.DTYPE_NUMBER).eq((label or kind).dtype.num)
            & (is_native.eq(kind.dtype.isnative))
            & ((flags & cpython.ALIGNED).ne(0) | (not kind.aligned or ndim < kind.ndim))
            & (ops.TRUE if kind.writeable is None else writeable.eq(kind.writeable))
        )
        if label is not None:
            self._require_wrapping(obj, dtype, label)
        extents = self.field(PTR, obj, cpython.ARRAY_SHAPE)
        steps = self.field(PTR, obj, cpython.ARRAY_STRIDES)
        shape, strides, fits = [], [], ops.TRUE
        for axis, extent in enumerate(kind.shape[:ndim]):
            found = self.field(I64, extents, 8 * axis)
            fits &= found <= EXTENT_BOUNDS[1]
            expected = ops.assume(found, *EXTENT_BOUNDS)
            if isinstance(extent, int):
                expected = ops.const(extent)
            elif extent is not None:
                fits &= found.ne(1)
                known = self.c.extents
                expected = (
                    known.setdefault(extent, expected)
                    if self.borrowed
                    else known.get(extent, expected)
                )
            fits &= found.eq(expected)
            shape.append(expected)
            strides.append(self.field(I64, steps, 8 * axis))
        self.require(fits)
        if label is not None and label.is_structured:
            shape, strides = [*shape, ops.const(label.dtype.itemsize)], [*strides, ops.ONE]
        array = self._memory(obj, kind, shape, strides, writeable)
        if kind.dense:
            self.require(is_dense(array, kind.order))
            array.strides = dense_strides(kind, shape)
        elif label or not self.borrowed:  # the dispatcher has not seen it
            self._require_plain_strides(obj, array)
        return array

    def _require_wrapping(self, obj: Expr, dtype: Expr, label: Wrapping) -> None:
        equal = self.c.object(label.dtype), ops.const(cpython.COMPARE_EQUAL, I32)
        is_same = self.b.call(I32, "PyObject_RichCompareBool", dtype, *equal).eq(1)
        self.require_no_error()
        self.require(is_same)
        if label.is_structured:  # equal dtypes may give `np.record`s, or have been renamed together
            self.require(self.field(PTR, dtype, cpython.DTYPE_CLASS).eq(self.c.object(np.void)))
            names = self.b.call(PTR, "PyObject_GetAttr", dtype, self.c.name("names"))
            pair = self.owned(names), self.c.object(label.names), equal[1]
            self.require(self.b.call(I32, "PyObject_RichCompareBool", *pair).eq(1))
        if label.cls is np.memmap:
            file = self.owned(self.b.call(PTR, "PyObject_GetAttr", obj, self.c.name("_mmap")))
            self.require(file.ne(self.c.object(None)).eq(label.is_mapped))

    def _time(self, obj: Expr, label: Wrapping) -> Expr:
        self.require_class(obj, label.cls)
        example = self.c.object(np.int64(0).view(label.dtype))
        units = (self.field(I64, own, cpython.TIME_UNIT) for own in (obj, example))
        self.require(next(units).eq(next(units)))
        return self.field(I64, obj, cpython.NUMBER_VALUE)

    def _bytes(self, obj: Expr, kind: Array) -> Memory:
        self.require_class(obj, bytes)
        length, owner = self.field(I64, obj, cpython.SEQUENCE_SIZE), self._hold(obj)
        data = ops.anchor(ops.offset(obj, cpython.BYTES_DATA), owner)
        shape = [ops.assume(length, *EXTENT_BOUNDS)]
        return Memory(kind, shape, data, [ops.ONE], owner, ops.FALSE, WHOLE)

    def _require_plain_strides(self, obj: Expr, array: Memory) -> None:
        """No element of a writeable array may be at two indices."""
        size, is_apart = array.type.dtype.itemsize, ops.FALSE
        if array.type.ndim == 1:
            is_apart = (array.strides[0] >= size) | (array.strides[0] <= -size)
        with self.b.when(array.writeable & ~is_apart):
            self.require(self._taken_apart(may_overlap_itself, obj).eq(self.c.object(False)))

    def owned(self, obj: Expr) -> Expr:
        """A new reference, alive for as long as it is used. Null stands for Python's error."""
        with self.b.when(obj.eq(ops.NULL), rare=True):
            self.b.run("PyErr_Clear")
            self.c.fail(MemoryError())
        held = self.b.call(REF, "anfjit_hold", obj)
        self.c.fail_if(held.eq(ops.NO_REF), MemoryError())
        return ops.anchor(obj, held)

    def _taken_apart(self, function: Any, obj: Expr) -> Expr:
        """The result of one of our functions."""
        return self.owned(self.b.call(PTR, "PyObject_CallOneArg", self.c.object(function), obj))

    def field_object(self, obj: Expr, offset: Operand) -> Expr:
        """An object that `obj` keeps alive."""
        found = self.field(PTR, obj, offset)
        return ops.anchor(found, obj.args[1]) if obj.op is Op.ANCHOR else found

    def _record(self, obj: Expr, kind: Tuple) -> tuple[Any, ...]:
        inner = self
        if kind.kind == Kind.UNSIGNED:
            self.require_class(obj, int)
            bits = self.b.call(U64, "PyLong_AsUnsignedLongLong", obj)
            self.require_no_error()
            return (bits,)
        label, first = kind.label, next(iter(kind.items), None)
        if kind.kind == Kind.WRAPPED and label.cls is not np.void:
            is_array = isinstance(first, Array)
            return (self._array(obj, first, label) if is_array else self._time(obj, label),)  # type: ignore[arg-type]
        if label is bytes and isinstance(first, Array):
            return (self._bytes(obj, first),)
        if kind.kind == Kind.TUPLE:
            self.require_class(obj, kind.label or tuple)
            self.require(self.field(I64, obj, cpython.SEQUENCE_SIZE).eq(len(kind.items)))
        elif kind.kind == Kind.RANDOM_GENERATOR:
            return (self._source(obj, kind.label or np.random.Generator),)
        elif kind.kind == Kind.WRAPPED:
            self.require_class(obj, np.void)
            dtype = self.owned(self.b.call(PTR, "PyObject_GetAttr", obj, self.c.name("dtype")))
            self._require_wrapping(obj, dtype, label)
            costs.charge(self.c, costs.VIEW)
            inner, obj = self._nested(self.mismatch), self._taken_apart(records.fields, obj)
        elif kind.kind in (*_RECORD_CLASSES, Kind.BUFFER, Kind.EXPORTER):
            self.require_class(obj, kind.label or _RECORD_CLASSES[kind.kind])
            if kind.kind in (Kind.BUFFER, Kind.EXPORTER):
                costs.charge(self.c, costs.VIEW if kind.kind == Kind.BUFFER else costs.EXPORT)
            if kind.kind == Kind.STR and isinstance(points := kind.items[0], Array):
                return (self._text(obj, points),)
            inner = self._nested(self.mismatch)
            obj = self._taken_apart(records.fields, obj)
        else:
            self.require(ops.FALSE)
            return self.c.blank(kind)
        places = range(cpython.TUPLE_ITEMS, cpython.TUPLE_ITEMS + 8 * len(kind.items), 8)
        return tuple(
            inner.unbox(self.field_object(obj, at), x) for at, x in zip(places, kind.items)
        )

    def _source(self, obj: Expr, cls: type) -> Memory:
        self.require_class(obj, cls)
        if cls is random.Random:  # see `is_generator`
            attributes = self.owned(self.b.call(PTR, "PyObject_GenericGetDict", obj, ops.NULL))
            self.require(self.b.call(I64, "PyDict_Size", attributes).eq(1))
        journal.note_input(self.c, obj, self.place)
        owner, offset = self._hold(obj), bit_sources.source_offset(cls)
        assert offset is not None
        data = ops.anchor(ops.offset(obj, offset), owner)
        return Memory(SOURCE, [ops.ONE], data, [ops.ONE], owner)

    def _text(self, obj: Expr, kind: Array) -> Memory:
        b, length = self.b, ops.assume(self.b.call(I64, "PyUnicode_GetLength", obj), *EXTENT_BOUNDS)
        costs.charge(self.c, costs.STRING + length * costs.CHARACTER)
        buffer = b.call(REF, "anfjit_buffer", length * layout.POINT, 0)
        self.c.fail_if(buffer.eq(ops.NO_REF), MemoryError())
        data = ops.offset(buffer, layout.BUFFER_DATA)
        b.call(PTR, "PyUnicode_AsUCS4", obj, data, length, ops.const(0, I32))
        return Memory(kind, [length], data, [ops.const(layout.POINT)], buffer, ops.FALSE)

    def _nested(self, mismatch: Label) -> Unboxer:
        return Unboxer(self.c, mismatch, False, self.place)

    def _container(self, obj: Expr, kind: Container) -> Expr:
        self.require_class(obj, contents.class_of(kind))
        if isinstance(kind.label, contents.ContainerSubclass):
            self.require(self._taken_apart(kind.label.describes, obj).eq(self.c.object(True)))
        if is_typed_dict(kind):
            self._require_keys(obj, kind.label.names)
        if self.borrowed and OUTSIDE not in kind.sites:  # the call's own cache, which starts empty
            return containers.create(self.c, kind).ref
        use = self.c.unit.crossing.use_of(kind)
        if use is None or OUTSIDE not in kind.sites:  # its type has come from a store
            self.require(ops.FALSE)
            return ops.NO_REF
        return self.c.unit.proxy_of(self.c, use, obj)

    def _require_keys(self, table: Expr, names: tuple[str, ...]) -> None:
        b, wanted = self.b, ops.offset(self.c.object(names), cpython.TUPLE_ITEMS)
        self.require(b.call(I64, "PyDict_Size", table).eq(len(names)))
        cursor = b.words([ops.ZERO, ops.NULL])
        with b.count(0, len(names)) as position:
            b.call(I32, "PyDict_Next", table, cursor, ops.offset(cursor, layout.WORD), ops.NULL)
            key, name = self.field(PTR, cursor, layout.WORD), self.field(PTR, wanted, position * 8)
            with b.when(key.ne(name)):
                self.require_class(key, str)
                self.require(b.call(I32, "PyUnicode_Compare", key, name).eq(0))

    def _union(self, obj: Expr, kind: Union) -> Any:
        variables = self.c.variables(kind)
        with self.b.block() as found:
            # Anything is an `object`, and any dict a plain one, so those come late.
            for member in sorted(
                kind.members, key=lambda x: (isinstance(x, Object), not is_typed_dict(x))
            ):
                with self.b.block() as other:
                    value = self._nested(other).unbox(obj, member)
                    self.c.assign(variables, values.flatten(value, member, kind))
                    self.b.exit(found)
            self.b.exit(self.mismatch)
        return self.c.read(variables, kind)
