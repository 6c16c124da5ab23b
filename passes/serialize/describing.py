"""Describes the constants of a graph that have no literal form. `rebuilding` is the inverse."""

from __future__ import annotations

import contextlib
import enum
import itertools
import json
import sys
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from anfjit.ir.abi.ufuncs import is_scipys
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import FuncGraph, ValueNode, all_nodes
from anfjit.ir.primitive import Primitive
from anfjit.ir.text.notation import Notation
from anfjit.ir.types import classes, contents
from anfjit.ir.types.abstract import Abstract, Array, Const, Container, Tuple, parts_of
from anfjit.ir.types.markers import PRIMITIVES
from anfjit.ir.types.values import STATIC_TYPES, External, abstract_of
from anfjit.ir.types.wrapped import Wrapping
from anfjit.passes.analysis.alias import Aliases
from anfjit.passes.analysis.cache import analysis
from anfjit.passes.serialize import container
from anfjit.passes.serialize.known import GENERATORS, NAMED

_Description = tuple[str, tuple[Any, ...]]


class Describer(Notation):
    """Gives names as the graph is printed, and then says what each stands for."""

    def __init__(self, graph: FuncGraph) -> None:
        super().__init__(dict(NAMED))
        self.arrays: list[np.ndarray[Any, Any]] = []
        self._top, self._offset = graph, 0
        self._first: dict[Any, Any] = {}  # of labels that are equal, the one that is described

    def public_name(self, value: Any) -> None:
        return None

    def _opaque(self, value: Any) -> str:
        if isinstance(value, External) and isinstance(value.abstract, Array):
            self._weights.setdefault(id(value.read()), value.key)
            value = value.read()
        elif type(value).__eq__ is not object.__eq__ and not isinstance(value, tuple):
            with contextlib.suppress(TypeError):  # a weight has no hash
                value = self._first.setdefault((type(value), value), value)
        return super()._opaque(value)

    def weight_names(self) -> dict[str, str]:
        """The true names of those arrays whose names in the text had to differ."""
        true = {name: self._weights.get(id(value), name) for name, value in self.constants.items()}
        return {name: own for name, own in true.items() if own != name}

    def descriptions(self) -> dict[str, dict[str, str]]:
        found: dict[str, dict[str, str]] = {}
        while waiting := list(self.constants)[len(NAMED) + len(found) :]:
            for name in waiting:
                kind, parts = self._describe(self.constants[name], name)
                found[name] = {"kind": kind, "parts": self.constant(parts)}
        self._check_ends(found)
        _check_sharing(self._top, self.arrays)
        return found

    def _describe(self, value: Any, name: str) -> _Description:
        match value:
            case External(abstract=Container() as kind):
                # A variable that is assigned is held by an instance that only its type describes.
                own = abstract_of(held := value.read())
                is_plain = isinstance(own, Container) and own.label == kind.label
                return "weight", (held if is_plain else _Described(_container(held, kind)),)
            case External():
                return "weight", (value.read(),)
            case _Described():
                return value.description
            case Primitive() if PRIMITIVES.get(value.name) is value:
                return "primitive", (value.name,)  # type: ignore[union-attr]
            case np.ufunc() if is_scipys(value):
                return "special function", (value.__name__,)
            case Wrapping():
                raise CompileError(f"cannot export a function that has a value of type `{value}`")
            case np.dtype(isnative=False):
                raise CompileError(f"cannot export data in the byte order of `{value.str}`")
            case classes.Fields():
                return "fields", (_home(value.cls), value.names, classes.is_hashed_by_fields(value))
            case contents.ContainerSubclass():
                return "variety", (value.cls, value.option)
            case contents.RecursiveType():
                return "link", ()
            case enum.Enum():
                return "member", (type(value), value.name)
            case BaseException():
                return "error", (type(value), *value.args)
            case type():
                return _describe_class(value)
            case tuple() if classes.is_named_tuple(type(value)):
                return "named tuple", (type(value), *value)
            case np.random.Generator() if type(value.bit_generator) in GENERATORS.values():
                state = json.dumps(value.bit_generator.state, default=np.ndarray.tolist)
                return "generator", (state,)
        if isinstance(own := abstract_of(value), Array):
            return self._array(value, own)
        if isinstance(own, Container):
            return _container(value, own)
        if isinstance(value, STATIC_TYPES) or type(value).__module__.startswith("anfjit."):
            return "token", (name,)
        raise CompileError(f"cannot export `{name}`, which is a {type(value).__name__}")

    def _array(self, value: np.ndarray[Any, Any], kind: Array) -> _Description:
        stored, offset = value.transpose(kind.order), self._offset
        self.arrays.append(stored)
        self._offset += container.padded(stored.nbytes)
        checksum = container.checksum(stored)
        return "array", (value.dtype, value.shape, kind.order, kind.writeable, offset, checksum)

    def _check_ends(self, found: dict[str, dict[str, str]]) -> None:
        """Callers have no way to get hold of a token, and no use for one."""

        def described(abstract: Abstract) -> list[str]:
            values = [x.value for x in parts_of(abstract) if isinstance(x, Const)]
            names = (self.constant(value)[1:] for value in values)
            return [found[name]["kind"] for name in names if name in found]

        top = self._top
        defaults = top.signature.parameters if top.signature else {}
        for parameter in top.parameters:
            own = defaults.get(parameter.name)
            is_default = own is not None and abstract_of(own.default) == parameter.type
            if "token" in described(parameter.type) and not is_default:
                raise CompileError(
                    f"cannot export the parameter `{parameter.name}`, which is {parameter.type}",
                    top.span,
                    "bind it first, with a closure",
                )
        if "token" in described(top.output.type):
            raise CompileError(f"cannot export a function that returns {top.output.type}", top.span)


class _Described:
    def __init__(self, description: _Description) -> None:
        self.description = description


def _container(value: Any, kind: Container) -> _Description:
    return "container", (kind.kind.value, kind.label, *contents.items_of(kind, value))


def _home(cls: type) -> tuple[str, str]:
    """NumPy shows some of its classes under other names than those that find them."""
    variables = vars(sys.modules.get(cls.__module__, cls))
    found = (name for name, value in variables.items() if value is cls)
    return cls.__module__, next(found, cls.__qualname__)


def _describe_class(cls: Any) -> _Description:
    if issubclass(cls, BaseException):
        bases = (base for base in cls.__bases__ if issubclass(base, BaseException))
        return "error class", (_home(cls), *bases)
    if issubclass(cls, enum.Enum):
        members = tuple((name, member.value) for name, member in cls.__members__.items())
        mixed = next((kind for kind in (int, str, float) if issubclass(cls, kind)), None)
        return "enum", (_home(cls), members, mixed)
    if classes.is_named_tuple(cls):
        return "named tuple class", (_home(cls), cls._fields)
    return "token", (cls.__name__,)


def _check_sharing(top: FuncGraph, arrays: list[np.ndarray[Any, Any]]) -> None:
    """Each array is stored by itself, so a store to one would no longer show in another."""
    spans = sorted(byte_bounds(array) for array in arrays if array.size)
    if not any(start < end for (_, end), (start, _) in itertools.pairwise(spans)):
        return
    aliases = analysis(Aliases, top)
    for node in all_nodes(top):
        for item in node.inputs:
            is_weight = isinstance(item, ValueNode) and not isinstance(item.type, Const | Tuple)
            if is_weight and not aliases.roots(item).isdisjoint(aliases.written):
                raise CompileError(
                    "cannot export a function that may write to weights that share memory",
                    node.span,
                )
