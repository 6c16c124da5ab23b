"""From Python values to abstract values, and back for those that are fully known."""

from __future__ import annotations

import enum
import functools
import itertools
import operator
import types
from collections import defaultdict, deque
from collections.abc import Callable, Collection
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from anfjit.ir.errors import CompileError
from anfjit.ir.primitive import Primitive
from anfjit.ir.types import (
    bit_sources,
    buffers,
    classes,
    contents,
    fields,
    numba,
    records,
    typed_dicts,
    wrapped,
)
from anfjit.ir.types.abstract import (
    DEAD,
    INT,
    NEVER,
    NONE,
    OBJECT,
    OUTSIDE,
    SCALAR_TYPES,
    STR,
    UNBOUND,
    Abstract,
    Array,
    Const,
    Container,
    Tuple,
    integer_type,
    members_of,
    parts_of,
    plain_order,
    scalar_of,
)
from anfjit.ir.types.contents import ContainerSubclass
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.lattice import join, join_all
from anfjit.ir.types.markers import Wrapper
from anfjit.ir.types.models import Model, holds_models
from anfjit.ir.types.multimethods import Multimethod

MAX_NESTING = 8
MAX_TUPLE = 256
longest_option: ContextVar[float] = ContextVar("longest_option", default=80)  # more text is data
SOURCE = Array.fresh(np.dtype(np.uint8), (1,))  # of a random generator that Python has too
GENERATOR_TYPES: dict[type, Abstract] = {
    cls: Tuple((SOURCE,), Kind.RANDOM_GENERATOR, None if cls is np.random.Generator else cls)
    for cls in bit_sources.CLASSES
}

CACHE_WRAPPER: Any = type(functools.cache(len))

# Values that are compiled in, since their identity says all about them.
STATIC_TYPES = (
    type(None),
    type(Ellipsis),
    type(NotImplemented),
    type,
    types.FunctionType,
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.ModuleType,
    type(np.sum),
    type(np.random.default_rng),
    np.ufunc,
    Multimethod,
    Primitive,
    Model,
    np.vectorize,
    CACHE_WRAPPER,
    *map(type, (np.r_, np.c_, np.s_, np.mgrid, np.ogrid)),
    np.dtype,
    enum.Enum,
)


@dataclass(frozen=True, eq=False)
class External:
    """A reference to a value that lives outside the graph and is read at every call."""

    key: str
    read: Callable[[], Any]
    abstract: Abstract

    @property
    def is_cache(self) -> bool:
        """Whether it is the table of a cached function, which is empty at each call."""
        return self.read is dict

    def __repr__(self) -> str:
        return f"external({self.key})"


@dataclass(frozen=True, eq=False)
class Held:
    """The `read` of an external that is always the same object."""

    value: Any

    def __call__(self) -> Any:
        return self.value


class _TooDeep(Exception):
    """The value's type would have no end: a list holds itself, say."""


def abstract_of(value: Any) -> Abstract:
    """The type of a run-time value. Numbers lose their values; arrays keep their shapes."""
    kind = type(value)
    if kind is np.ndarray:
        return _array_type(value)
    if (scalar := SCALAR_TYPES.get(kind)) is not None:
        return integer_type(value, value) if scalar is INT else scalar
    try:
        return _Survey().alike(kind, [value], is_item=False)
    except (_TooDeep, CompileError):
        return OBJECT


_FROM_OUTSIDE = frozenset({OUTSIDE})
_LAYOUT = operator.attrgetter("dtype", "shape", "strides", "flags.num")


class _Survey:
    """Types many values at once, a column at a time, so that most of the work is done in C."""

    def __init__(self) -> None:
        self._depth = 0
        self._waiting: dict[type, list[Any]] = {}  # instances inside those that are being typed
        self._linked: dict[type, tuple[set[int], Abstract]] = {}  # those seen, and their fields

    def column(self, values: Collection[Any], is_item: bool = True) -> Abstract:
        kinds: Any = dict.fromkeys(map(type, values))
        if len(kinds) == 1:
            return self.alike(next(iter(kinds)), list(values), is_item)
        groups = ((kind, [x for x in values if type(x) is kind]) for kind in kinds)
        return join_all(self.alike(kind, group, is_item) for kind, group in groups)

    def alike(self, kind: Any, values: list[Any], is_item: bool) -> Abstract:
        """Values of one class. A short string is an option, and so a constant, unless an item."""
        if (scalar := SCALAR_TYPES.get(kind)) is not None:
            return integer_type(min(values), max(values)) if scalar is INT else scalar
        if kind is str:
            return STR if is_item or len(values[0]) > longest_option.get() else Const(values[0])
        if kind is np.ndarray:
            return join_all(map(_array_type, dict(zip(map(_LAYOUT, values), values)).values()))
        if kind in GENERATOR_TYPES:
            return GENERATOR_TYPES[kind] if all(map(bit_sources.is_generator, values)) else OBJECT
        values = list(dict(zip(map(id, values), values)).values())
        if _is_static(values[0]):
            return join_all(Const(x) if _is_static(x) else OBJECT for x in values)
        if self._depth >= MAX_NESTING:
            raise _TooDeep
        self._depth += 1
        found = self._compound(kind, values, is_item)
        self._depth -= 1
        return found

    def _compound(self, kind: Any, values: list[Any], is_item: bool) -> Abstract:
        if kind is tuple or (issubclass(kind, tuple) and classes.is_named_tuple(kind)):
            return join_all(self._tuples(kind, own, is_item) for own in _grouped(values, len))
        if kind is slice or kind is range:
            items = tuple(self.column(own, is_item) for own in zip(*map(records.fields, values)))
            return OBJECT if OBJECT in parts_of(Tuple(items)) else Tuple(items, Kind(kind.__name__))
        if kind in wrapped.CLASSES:
            return join_all(map(_wrapped_type, values))
        if buffers.is_exporter(kind):
            return join_all(map(_exporter_type, values))
        if kind in buffers.CLASSES:
            rows = (abstract_of(buffers.elements_of(value)) for value in values)
            row = join_all(replace(x, shape=(None,)) if isinstance(x, Array) else x for x in rows)
            return Tuple((row,), Kind.BUFFER, kind) if isinstance(row, Array) else OBJECT
        if kind in contents.SUBCLASSES:
            return join_all(
                self._subclass(kind, own) for own in _grouped(values, ContainerSubclass.of)
            )
        if kind is dict and any("__builtins__" in value for value in values):
            return OBJECT  # a module's globals, which may have been compiled in
        if kind is dict and (groups := _by_keys(values)):
            return join_all(self._typed_dicts(own, is_item) for own in groups)
        if kind in (list, dict, set):
            return self._collections(Kind(kind.__name__), values)
        if (declared := classes.declared_fields(kind)) is None:
            return OBJECT
        return self._instances(kind, declared, values, is_item)

    def _tuples(self, kind: type, values: list[Any], is_item: bool) -> Abstract:
        if len(values[0]) <= MAX_TUPLE or holds_models(values[0]):
            items = tuple(self.column(own, is_item) for own in zip(*values))
            return Tuple(items, Kind.TUPLE, None if kind is tuple else kind)
        return self._collections(Kind.SEQUENCE, values) if kind is tuple else OBJECT

    def _subclass(self, kind: type, values: list[Any]) -> Abstract:
        subclass = ContainerSubclass.of(values[0])
        plain = self._collections(contents.SUBCLASSES[kind], values)
        is_fixed = kind is deque or isinstance(subclass.option, STATIC_TYPES)
        return (
            replace(plain, label=subclass) if is_fixed and isinstance(plain, Container) else OBJECT
        )

    def _typed_dicts(self, values: list[Any], is_item: bool) -> Abstract:
        items = tuple(self.column(own, is_item) for own in zip(*map(dict.values, values)))
        label = classes.Fields(dict, tuple(values[0]))
        return Container(Kind.INSTANCE, Tuple(items), _FROM_OUTSIDE, label)

    def _collections(self, name: Kind, values: list[Any]) -> Abstract:
        item = self.column(list(itertools.chain.from_iterable(values)))
        if name in (Kind.DICT, Kind.SET) and item != NEVER:
            if not is_hashable(item):
                return OBJECT
            held = itertools.chain.from_iterable(map(dict.values, values))
            item = Tuple((item, self.column(list(held))) if name == Kind.DICT else (item,))
        return Container(name, item, _FROM_OUTSIDE)

    def _instances(
        self, cls: type, declared: tuple[str, ...], values: list[Any], is_item: bool
    ) -> Abstract:
        """One inside another of its class gets a back reference, and a turn of its own later."""
        found = Container(Kind.INSTANCE, NEVER, _FROM_OUTSIDE, classes.Fields(cls, declared))
        if cls in self._waiting:
            self._waiting[cls] += values
            return found
        waiting = self._waiting[cls] = []
        if cls not in self._linked:
            columns = fields.columns(values, declared)
            item: Abstract = Tuple(tuple(self.column(own, is_item) for own in columns.values()))
            if not waiting:
                del self._waiting[cls]
                return replace(found, item=item, label=classes.Fields(cls, tuple(columns)))
        seen, item = self._linked.get(cls, (set(), NEVER))
        waiting += values
        while batch := list({id(x): x for x in waiting if id(x) not in seen}.values()):
            waiting.clear()
            seen.update(map(id, batch))
            if len(columns := fields.columns(batch, declared)) > len(declared):
                raise _TooDeep  # compiled code could not make others like them
            item = join(item, Tuple(tuple(map(self.column, columns.values()))))
        self._linked[cls] = seen, item
        del self._waiting[cls]
        return replace(found, item=item)


def _is_static(value: Any) -> bool:
    kind = type(value)
    if kind is list or kind is dict:
        return holds_models(value)
    is_bound = kind is types.MethodType and (
        isinstance(value.__self__, Model) or bit_sources.is_generator(value.__self__)
    )
    is_fixed = issubclass(kind, (*STATIC_TYPES, Wrapper)) or numba.is_numbas(value)
    return is_bound or is_fixed or value is UNBOUND


def _by_keys(tables: list[Any]) -> Collection[list[Any]]:
    """Dicts in groups that can each be one typed dict; or none, if they look like data."""
    sizes, held = set(map(len, tables)), itertools.chain.from_iterable(map(dict.values, tables))
    if min(sizes) == 0 or max(sizes) > typed_dicts.MAX_KEYS:
        return ()
    if set(map(type, itertools.chain.from_iterable(tables))) != {str}:
        return ()
    if max(sizes) > typed_dicts.MAX_PLAIN_VALUES and {str, *SCALAR_TYPES} >= set(map(type, held)):
        return ()
    groups = _grouped(tables, tuple)
    return groups if len(groups) <= typed_dicts.MAX_KEY_SETS else ()


def _grouped(values: list[Any], key: Callable[[Any], Any]) -> Collection[list[Any]]:
    groups = defaultdict(list)
    for value, own in zip(values, map(key, values)):
        groups[own].append(value)
    return groups.values()


def is_hashable(abstract: Abstract) -> bool:
    """Whether compiled code can use values of this type as keys."""
    for member in members_of(abstract):
        if isinstance(member, Tuple) and member.kind == Kind.TUPLE:
            if not all(map(is_hashable, member.items)):
                return False
        elif isinstance(member, Container):
            by_value = member.kind == Kind.INSTANCE and classes.is_hashed_by_fields(member.label)
            # A look-up is ordered after the stores to its key, but not to what the key holds.
            is_deep = any(
                getattr(part, "kind", "") == Kind.INSTANCE for part in parts_of(member.item)
            )
            if (
                not (by_value or member.kind == Kind.SEQUENCE or member.label == contents.FROZEN)
                or is_deep
                or contents.recursive_type_of(member)
            ):
                return False
            if not is_hashable(member.item):
                return False
        elif (scalar := scalar_of(member)) is not None:
            if scalar.dtype.kind == "c":
                return False
        elif isinstance(member, Const):
            if isinstance(member.value, float | str | bytes) or type(member.value) is int:
                return False
        elif not (
            isinstance(member, Tuple)
            and (member.kind in (Kind.STR, Kind.UNSIGNED) or member.label is bytes)
        ):
            return False
    return True


def _wrapped_type(value: Any) -> Abstract:
    label = wrapped.wrapping_of(value)
    if label is None or not (
        value.dtype.type in SCALAR_TYPES or wrapped.needs_wrapping(value.dtype)
    ):
        return OBJECT
    core = abstract_of(wrapped.core_of(value))
    return OBJECT if core == OBJECT else Tuple((core,), Kind.WRAPPED, label)


def _exporter_type(value: Any) -> Abstract:
    arrays = tuple(map(abstract_of, buffers.exported(value)[1:]))
    is_useful = OBJECT not in arrays and set(arrays) != {NONE}
    return Tuple((OBJECT, *arrays), Kind.EXPORTER, type(value)) if is_useful else OBJECT


def _array_type(array: np.ndarray[Any, Any]) -> Abstract:
    dtype, flags, shape = array.dtype, array.flags, array.shape
    if dtype.type not in SCALAR_TYPES:
        return _wrapped_type(array)
    if flags.c_contiguous:
        return Array(dtype, shape, tuple(range(array.ndim)), True, flags.writeable, flags.aligned)
    order = tuple(sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis])))
    if flags.writeable and may_overlap_itself(array):
        return OBJECT
    dense = array.transpose(order).flags.c_contiguous
    if any(stride == 0 and n > 1 for stride, n in zip(array.strides, shape, strict=True)):
        order = tuple(range(array.ndim))
    return Array(dtype, shape, plain_order(shape, order), dense, flags.writeable, flags.aligned)


def may_overlap_itself(array: np.ndarray[Any, Any]) -> bool:
    """Kernels assume that two indices of a writeable array are two elements."""
    reach = array.itemsize
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape)):
        if extent > 1 and stride < reach:
            return True
        reach += stride * (extent - 1)
    return False


_MUTABLE = {np.ndarray, list, dict, set, *contents.SUBCLASSES, *bit_sources.CLASSES} - {frozenset}


FEW_ELEMENTS = 32


def may_be_compiled_in(value: Any) -> bool:
    """Whether it is an array whose numbers the compiler may read, when it stands in a graph."""
    return type(value) is np.ndarray and not value.flags.writeable and value.size <= FEW_ELEMENTS


def constant_type(value: Any) -> Abstract:
    """The type of a value that stands in a graph. Mutable values are read at run time."""
    kind = type(value)
    if kind is bool or kind is int or kind is str:
        return Const(value)
    if kind is tuple:
        return Tuple(tuple(map(constant_type, value)))
    if isinstance(value, tuple) and classes.is_named_tuple(kind):
        return Tuple(tuple(map(constant_type, value)), Kind.TUPLE, kind)
    if kind is slice or kind is range:
        return Tuple(tuple(map(constant_type, records.fields(value))), Kind(kind.__name__))
    if kind is External:
        return value.abstract
    if kind is np.datetime64 or kind is np.timedelta64:
        return Tuple((Const(wrapped.core_of(value)),), Kind.WRAPPED, wrapped.wrapping_of(value))
    if kind in _MUTABLE or kind is np.memmap:
        return abstract_of(value)
    return NEVER if value is DEAD else Const(value)


def is_known(abstract: Abstract) -> bool:
    """Whether the type has one value only, which `known_value` gives."""
    if isinstance(abstract, Tuple):
        return abstract.kind in (Kind.TUPLE, Kind.SLICE, Kind.RANGE) and all(
            map(is_known, abstract.items)
        )
    return isinstance(abstract, Const)


def known_value(abstract: Abstract) -> Any:
    if isinstance(abstract, Tuple):
        items = [known_value(item) for item in abstract.items]
        return records.construct(abstract.kind, abstract.label, items)
    assert isinstance(abstract, Const), abstract
    return abstract.value
