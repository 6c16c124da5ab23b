"""Describes the user's values by all that the compiler can learn of them without a guard."""

from __future__ import annotations

import enum
import sys
import types
from typing import Any

import numpy as np

from anfjit.ir.graph import FuncGraph
from anfjit.ir.primitive import Primitive
from anfjit.ir.types import bit_sources, classes, contents, numba
from anfjit.ir.types.markers import Transformation, Wrapper
from anfjit.ir.types.models import Model, holds_models
from anfjit.ir.types.values import (
    CACHE_WRAPPER,
    STATIC_TYPES,
    External,
    abstract_of,
    may_be_compiled_in,
)
from anfjit.pipeline.cache.codec import NotStorable, encode_plain, name_of
from anfjit.pipeline.cache.graphs import structure_of

_READ_AT_RUN_TIME = (np.ndarray, list, dict, set, *contents.SUBCLASSES, *bit_sources.CLASSES)
_CODE_PARTS = (
    *("co_code", "co_consts", "co_names", "co_varnames", "co_freevars", "co_cellvars", "co_flags"),
    *("co_argcount", "co_posonlyargcount", "co_kwonlyargcount", "co_exceptiontable"),
    *("co_filename", "co_qualname", "co_firstlineno", "co_linetable"),
)
_FIELD_PARTS = ("name", "init", "compare", "hash", "kw_only", "default", "default_factory")


class World:
    """Numbers the objects that it meets. Equal descriptions give them equal numbers and roles."""

    def __init__(self, source: Any) -> None:
        self._source = source  # compiled even if it is a library's
        self.objects: list[Any] = []
        self._numbers: dict[int, int] = {}
        self.files: list[str] = []  # that graphs come from

    def copy(self) -> World:
        twin = World(self._source)
        twin.objects, twin._numbers = self.objects.copy(), self._numbers.copy()
        twin.files = self.files.copy()
        return twin

    def number_of(self, value: Any) -> int | None:
        return self._numbers.get(id(value))

    def _meet(self, value: Any) -> int:
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self.objects)
            self.objects.append(value)
        return self._numbers[id(value)]

    def describe(self, value: Any) -> Any:
        """Plain data. Raises `NotStorable` for a value that may hide something."""
        if (plain := encode_plain(value, self.describe)) is not None:
            return plain
        if type(value) is types.CodeType:
            return [self.describe(getattr(value, part)) for part in _CODE_PARTS]
        if (number := self.number_of(value)) is not None:
            return ["met", number]
        if type(value) is FuncGraph:
            self._meet(value)
            return structure_of(value, self.describe, self._describe_file)
        if isinstance(value, Primitive) and _is_built_in(value):
            return ["primitive", value.name]
        if value is not self._source and not isinstance(value, Wrapper):
            if (name := name_of(value)) is not None:
                package = vars(sys.modules[name[0].partition(".")[0]])
                return ["named", *name, type(value).__name__, str(package.get("__version__"))]
        self._meet(value)
        return [self.describe(part) for part in self._parts(value)]

    def _describe_file(self, name: str) -> int:
        """By its number alone, so that the code of one file's graph serves for another's."""
        self.files += [name] * (name not in self.files)
        return self.files.index(name)

    def describe_member(self, value: Any) -> Any:
        """Of a class or a module. One with memory is used only through a guard of its own."""
        kind = type(value)
        if kind is tuple:
            return list(map(self.describe_member, value))
        if kind is staticmethod or kind is classmethod:
            return [kind.__name__, self.describe_member(value.__func__)]
        if kind is property:
            return ["property", self.describe_member((value.fget, value.fset, value.fdel))]
        is_opaque = not (
            issubclass(kind, (*STATIC_TYPES, Wrapper, tuple))
            or encode_plain(value, type) is not None
            or holds_models(value)
            or numba.is_numbas(value)
            or bit_sources.unbound(value) is not None
            or (kind is types.MethodType and isinstance(value.__self__, Model))
            or (hasattr(kind, "__get__") and hasattr(value, "__wrapped__"))
        )
        if is_opaque:
            return ["opaque", kind.__module__, kind.__qualname__]
        return self.describe(value)

    def _parts(self, value: Any) -> tuple[Any, ...]:
        kind = type(value)
        if kind is types.FunctionType:
            homes = tuple(map(self._meet, (value.__globals__, *(value.__closure__ or ()))))
            names = value.__module__, value.__name__, value.__qualname__
            defaults = value.__defaults__, _items(value.__kwdefaults__ or {})
            return "function", value.__code__, homes, names, defaults, _items(vars(value))
        if kind is types.ModuleType:
            names = tuple(sorted(name for name in vars(value) if not name.startswith("__")))
            if "__getattr__" not in vars(value):
                return "module", value.__name__, self._meet(vars(value)), names
        elif kind is type or kind is enum.EnumType:
            return self._class_parts(value)
        elif isinstance(value, enum.Enum):
            return "member", kind, _items(vars(value))
        elif isinstance(value, tuple) and classes.is_named_tuple(kind):
            return "named tuple", kind, tuple(value)
        elif isinstance(value, Transformation):
            return "transformation", value.maker, len(value.operands), value.keywords
        elif isinstance(value, Wrapper):
            return "wrapper", kind, value.__wrapped__
        elif isinstance(value, Model):
            return "model", kind, self._meet(vars(value))
        elif kind is types.MethodType and isinstance(value.__self__, Model):
            return "method", value.__func__, value.__self__
        elif (method := bit_sources.unbound(value)) is not None:
            return "draw", method, value.__self__
        elif numba.is_numbas(value):
            return "numba", numba.dtype_for(value), *(numba.helper_of(value) or ())
        elif kind is CACHE_WRAPPER:
            return "cache", value.__wrapped__, _items(value.cache_parameters())
        elif kind in _READ_AT_RUN_TIME:
            return "mutable", abstract_of(value), may_be_compiled_in(value) and value.tobytes()
        elif kind is External:
            return "external", value.key, value.read, value.abstract
        raise NotStorable(value)

    def _class_parts(self, cls: Any) -> tuple[Any, ...]:
        own = {name: member for name, member in vars(cls).items() if name != "__doc__"}
        members = ascii([(name, self.describe_member(member)) for name, member in own.items()])
        fields = tuple(
            (*(getattr(field, part) for part in _FIELD_PARTS), repr(field._field_type))
            for field in own.get("__dataclass_fields__", {}).values()
        )
        extras = fields, classes.is_frozen(cls), _items(own.get("_member_map_", {}))
        return "class", cls.__module__, cls.__name__, cls.__qualname__, cls.__mro__, members, extras


def _is_built_in(primitive: Primitive) -> bool:
    from anfjit.ir import prim  # which whoever made the graph has loaded

    return prim.BY_NAME.get(primitive.name) is primitive


def _items(table: Any) -> tuple[Any, ...]:
    return tuple(table.items())
