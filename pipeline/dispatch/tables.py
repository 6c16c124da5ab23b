"""Writes down what makes another call like this one, as checks that need no Python.

A call that passes them finds the resource's guards holding, and has arguments of its types, but for
what is inside containers: compiled code checks that as it fetches it. The checks may be stricter
than the types, since a call that fails them only takes the general way.
"""

from __future__ import annotations

import abc
import ctypes
import functools
import sys
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anfjit.backends.native.dispatcher import (
    ARGUMENTS,
    COUNT,
    EQUAL,
    NAMES,
    UNEQUAL,
    ZERO,
    DispatchTable,
)
from anfjit.ir.abi import cpython
from anfjit.ir.types.abstract import INT, Abstract, Array, Const, Scalar, Tuple
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import STATIC_TYPES, Held
from anfjit.passes.resolve.guards import Guards
from anfjit.passes.resolve.symbols import MISSING, Symbol
from anfjit.pipeline.resource import Resource

_C_INT = 0xFFFF_FFFF
_CONTIGUOUS = cpython.C_CONTIGUOUS | cpython.F_CONTIGUOUS
_LAYOUT = _CONTIGUOUS | cpython.ALIGNED | cpython.WRITEABLE
_overflow = ctypes.c_int64()  # used only under the GIL


@dataclass(frozen=True)
class Argument:
    """What a call gave at one position, where keywords' values follow the others."""

    position: int
    value: Any


class _NeedsPython(Exception):
    """Only Python can check this: a module's `__getattr__`, say."""


def make_table(
    resource: Resource,
    count: int,
    names: tuple[str, ...],
    values: Sequence[Any],
    redo: Callable[..., Any],
    sampling: tuple[ctypes.c_int64, Callable[..., Any]] | None = None,
) -> DispatchTable | None:
    """For calls of `count` arguments, the last by `names`. `values` go with the parameters."""
    function, checks = resource.results["output"], _Checks()
    if sampling is not None:
        checks.t.sample_with(*sampling)
    try:
        checks.form_of_call(count, names)
        checks.facts(resource.bindings)
        operands = list(map(checks.parameter, values, resource.abstracts))
        found = checks.guards(resource.bindings)
        for read in function.externals:
            if not isinstance(read, Held) and read not in found:
                raise _NeedsPython
            operands.append(checks.t.object(read.value) if isinstance(read, Held) else found[read])
    except _NeedsPython:
        return None
    checks.t.finish(function, operands, redo)
    return checks.t if resource.bindings.hold() else None


def make_detour(
    source: types.FunctionType,
    arguments: Sequence[Any],
    names: tuple[str, ...],
    python: Callable[..., Any],
    is_exact: bool,
) -> DispatchTable:
    """Sends calls with arguments of these classes and dtypes to `python`, which is never wrong.

    If `is_exact`, the strings and functions among them must be the same too.
    """
    checks, guards = _Checks(), Guards()
    guards.watch(source)
    checks.form_of_call(len(arguments), names)
    checks.guards(guards)
    for position, value in enumerate(arguments):
        checks.is_like(word := checks.t.load(ARGUMENTS, 8 * position), value)
        if is_exact and isinstance(value, (str, *STATIC_TYPES)):
            checks.equals(word, value)
    checks.t.finish_in_python(python)
    return checks.t


class _Checks:
    def __init__(self) -> None:
        self.t = DispatchTable()
        self._extents: dict[str, int] = {}

    def form_of_call(self, count: int, names: tuple[str, ...]) -> None:
        t = self.t
        t.require(COUNT, count - len(names))
        t.require(NAMES, 0, UNEQUAL if names else EQUAL)
        if names:
            t.require(t.load(NAMES, cpython.SEQUENCE_SIZE), len(names))
        for position, name in enumerate(names):
            self._is(t.load(NAMES, cpython.TUPLE_ITEMS + 8 * position), sys.intern(str(name)))

    def parameter(self, value: Any, kind: Abstract) -> int:
        if isinstance(value, Argument):
            word, value = self.t.load(ARGUMENTS, 8 * value.position), value.value
        elif type(value) is tuple and any(isinstance(item, Argument) for item in value):
            raise _NeedsPython  # to gather `*args`
        else:
            word = self.t.object(value)  # a default, or the receiver of a bound method
        self._has_type(word, value, kind)
        return word

    def facts(self, guards: Guards) -> None:
        """These come before any object is borrowed, since an ABC answers in Python."""
        t = self.t
        for fact, answer in guards.facts.items():
            if fact.question is type:
                word = self._field(fact.subjects[0], cpython.OBJECT_TYPE)
            else:
                ask = functools.partial(fact.question, *fact.subjects)
                if fact.question is issubclass and type(fact.subjects[1]) is abc.ABCMeta:
                    # What `ABCMeta.__subclasscheck__` calls, without its Python frame.
                    ask = functools.partial(vars(abc)["_abc_subclasscheck"], *fact.subjects[::-1])
                t.call("Py_DecRef", word := t.call("PyObject_CallNoArgs", t.object(ask)))
            self._is(word, answer)

    def guards(self, guards: Guards) -> dict[Any, int]:
        """Returns the word of each external, by its `read`."""
        t, found, places = self.t, {}, set()
        for function, (code, defaults, keywords, *values) in guards.code.items():
            self._is(self._field(function, cpython.FUNCTION_CODE), code)
            if code.co_argcount:
                t.require(self._field(function, cpython.FUNCTION_DEFAULTS), self._or_null(defaults))
            if code.co_kwonlyargcount:
                word = self._field(function, cpython.FUNCTION_KEYWORD_DEFAULTS)
                t.require(word, self._or_null(keywords))
            for name, value in zip(keywords or (), values):
                self._is(self._item(t.object(keywords), name), value)
        for value, kind in guards.defaults.values():
            self._has_type(t.object(value), value, kind)
        for symbol, value in guards.constants.items():
            if (place := symbol.place) not in places:
                places.add(place)
                t.require(self._read(symbol), 0 if value is MISSING else t.address(value))
        for symbol, external in guards.externals.items():
            found[external.read] = word = self._read(symbol)
            t.require(word, 0, UNEQUAL)
            self._has_type(word, symbol.read(), external.abstract)
        return found

    def _field(self, owner: Any, offset: int) -> int:
        return self.t.load(ZERO, self.t.address(owner) + offset)

    def _or_null(self, value: Any) -> int:
        return 0 if value is None else self.t.address(value)

    def _is(self, word: int, value: Any) -> None:
        self.t.require(word, self.t.address(value))

    def _item(self, table: int, name: str) -> int:
        return self.t.call("PyDict_GetItem", table, self.t.address(sys.intern(name)))

    def _read(self, symbol: Symbol) -> int:
        """Null stands for a name that is not defined."""
        t, owner, name = self.t, symbol.owner, symbol.name
        if isinstance(owner, type):
            return t.call("_PyType_Lookup", t.object(owner), t.address(sys.intern(name)))
        if isinstance(home := symbol.home, types.CellType):
            return self._field(home, cpython.CELL_CONTENTS)
        if isinstance(name, int):
            return self._at_position(home, name)
        if type(home) is not dict:
            raise _NeedsPython
        word = self._item(t.object(home), name)
        if not isinstance(owner, types.FunctionType):
            if home.get(name, MISSING) is not symbol.read() or (
                name not in home and isinstance(owner, types.ModuleType)
            ):
                raise _NeedsPython  # a module's `__getattr__`, or a property
        elif name not in home:
            t.require(word, 0)
            return self._item(t.object(owner.__builtins__), name)  # type: ignore[attr-defined]
        return word

    def _at_position(self, home: Any, position: int) -> int:
        t, word = self.t, self.t.object(home)
        if isinstance(home, dict):
            t.require(t.call("PyDict_Size", word), len(home))
            return ZERO  # only the position after the last is ever guarded
        t.require(t.load(word, cpython.SEQUENCE_SIZE), len(home))
        return t.call("PyList_GetItem", word, position) if position < len(home) else ZERO

    def is_like(self, word: int, value: Any) -> None:
        t = self.t
        self._is(t.load(word, cpython.OBJECT_TYPE), type(value))
        if type(value) is np.ndarray:
            t.require(t.load(word, cpython.ARRAY_NDIM, _C_INT), value.ndim)
            dtype = t.load(word, cpython.ARRAY_DTYPE)
            self._is(t.load(dtype, cpython.OBJECT_TYPE), type(value.dtype))
            t.require(t.load(dtype, cpython.DTYPE_BYTE_ORDER, 0xFF), ord(value.dtype.byteorder))

    def _has_type(self, word: int, value: Any, kind: Abstract) -> None:
        t = self.t
        self.is_like(word, value)
        match kind:
            case Const():
                self.equals(word, kind.value)
            case Scalar():
                if kind == INT:
                    self._integer(word)
            case Array() if type(value) is np.ndarray:
                self._array(word, value, kind)
            case Tuple(kind=Kind.TUPLE, items=items) if isinstance(value, tuple):
                t.require(t.load(word, cpython.SEQUENCE_SIZE), len(items))
                for position, pair in enumerate(zip(value, items)):
                    self._has_type(t.load(word, cpython.TUPLE_ITEMS + 8 * position), *pair)

    def equals(self, word: int, value: Any) -> None:
        t = self.t
        if type(value) is str:
            t.require(t.call("PyUnicode_Compare", word, t.address(value), _C_INT), 0)
        elif type(value) is int and abs(value) < 2**63:
            self._integer(word, value)
        elif type(value) is float:
            t.require(t.load(word, cpython.NUMBER_VALUE), int(np.float64(value).view(np.int64)))
        elif type(value) is types.MethodType:
            self._is(t.call("PyMethod_Function", word), value.__func__)
            self._is(t.call("PyMethod_Self", word), value.__self__)
        else:
            self._is(word, value)

    def _integer(self, word: int, value: int | None = None) -> None:
        t, flag = self.t, ctypes.addressof(_overflow)
        found = t.call("PyLong_AsLongLongAndOverflow", word, flag)
        if value is not None:
            t.require(found, value)
        t.require(t.load(ZERO, flag), 0)

    def _array(self, word: int, array: np.ndarray[Any, Any], kind: Array) -> None:
        t, flags = self.t, array.flags.num & _LAYOUT
        t.require(t.load(word, cpython.ARRAY_FLAGS, _LAYOUT), flags)
        # Where the flags do not tell the layout, it follows from the strides and the shape.
        is_plain = flags & _CONTIGUOUS or kind.ndim == 1
        if not flags & _CONTIGUOUS:
            strides = t.load(word, cpython.ARRAY_STRIDES)
            for axis, stride in enumerate(array.strides):
                t.require(t.load(strides, 8 * axis), stride)
        shape = t.load(word, cpython.ARRAY_SHAPE)
        for axis, extent in enumerate(kind.shape):
            found = t.load(shape, 8 * axis)
            if not is_plain or not isinstance(extent, str):
                t.require(found, array.shape[axis])
            if isinstance(extent, str):
                t.is_general = True
                if (first := self._extents.setdefault(extent, found)) == found:
                    t.require(found, 1, UNEQUAL)
                else:
                    t.require(found, plus=first)
