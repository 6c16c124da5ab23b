"""Makes a saved graph's constants from their descriptions. It imports nothing.

A class of the user's is found again if its module is loaded and it has not changed. Otherwise it
comes back as a stand-in, with its name and its data but none of its code.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
import json
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from anfjit.ir.abi.ufuncs import is_scipys
from anfjit.ir.errors import FormatError
from anfjit.ir.text.reader import Reader as TextReader
from anfjit.ir.text.tokens import Tokens
from anfjit.ir.types import classes, contents
from anfjit.ir.types.abstract import NEVER, Container
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.markers import PRIMITIVES
from anfjit.ir.types.values import External, Held, abstract_of
from anfjit.passes.serialize.container import Reader
from anfjit.passes.serialize.known import GENERATORS, NAMED

_MODULE = {"__module__": "saved"}
_MAX_REPEATS = 10_000_000  # tokens that constants add by standing in others more than once


class Rebuilder:
    def __init__(self, descriptions: dict[str, Any], reader: Reader) -> None:
        self._descriptions, self._reader = descriptions, reader
        self._values: dict[str, Any] = dict(NAMED)
        self._sizes: dict[str, int] = dict.fromkeys(NAMED, 1)
        self._started: set[str] = set()
        self._allowance = _MAX_REPEATS

    def named_in(self, text: str) -> dict[str, Any]:
        return {name: self._value(name) for name in _names(Tokens(text))}

    def _value(self, name: str) -> Any:
        if name in self._values:
            return self._values[name]
        if name not in self._descriptions:
            raise FormatError(f"it refers to `{name}`, which a saved graph cannot have")
        if name in self._started:
            raise FormatError(f"it is damaged: `{name}` contains itself")
        self._started.add(name)
        kind, tokens = self._descriptions[name]["kind"], Tokens(self._descriptions[name]["parts"])
        inner = _names(tokens)
        parts = TextReader(tokens, {own: self._value(own) for own in inner}).constant()
        self._sizes[name] = len(tokens.tokens) + sum(self._sizes[own] for own in inner)
        self._allowance += len(tokens.tokens)
        if self._sizes[name] > self._allowance:
            raise FormatError(f"it is damaged: `{name}` is far larger than the file")
        if kind == Kind.ARRAY:
            value = self._array(name, *parts)
        elif kind == "weight":
            value = External(name, Held(parts[0]), abstract_of(parts[0]))
        elif kind in _MAKERS:
            value = _MAKERS[kind](*parts)
        else:
            raise FormatError(f"it is damaged: `{name}` is of the unknown kind {kind!r}")
        self._values[name] = value
        return value

    def _array(
        self, name: str, dtype: Any, shape: Any, order: Any, writeable: bool, *place: int
    ) -> Any:
        stored = self._reader.array(name, dtype, [shape[axis] for axis in order], *place)
        array = stored.transpose([order.index(axis) for axis in range(len(shape))])
        array.flags.writeable = bool(writeable)
        return array


def _names(tokens: Tokens) -> list[str]:
    return [token.text[1:] for token in tokens.tokens if token.kind == "opaque"]


def _identifiers(names: Any) -> tuple[str, ...]:
    """The standard library writes source code from the names of fields."""
    if not all(type(name) is str and name.isidentifier() for name in names):
        raise FormatError(f"it is damaged: {names!r} are not names")
    return tuple(names)


def _subclass(cls: Any, base: type) -> Any:
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise FormatError(f"it is damaged: {cls!r} is no {base.__name__}")
    return cls


def _found(home: tuple[str, str]) -> Any:
    """A class, or else None. Only dictionaries are read."""
    module, name = home
    value: Any = sys.modules.get(module)
    for part in name.split("."):
        value = vars(value).get(part) if isinstance(value, type | types.ModuleType) else None
    return value if isinstance(value, type) else None


def _name(home: tuple[str, str]) -> str:
    return _identifiers([home[1].rpartition(".")[2]])[0]


def _fields(home: tuple[str, str], names: Any, is_hashed: bool) -> classes.Fields:
    if home == ("builtins", "dict"):
        return classes.Fields(dict, tuple(map(str, names)))
    names, cls = _identifiers(names), _found(home)
    declared = None if cls is None else classes.declared_fields(cls)
    if declared is not None and set(declared) <= set(names):
        if classes.is_hashed_by_fields(own := classes.Fields(cls, names)) == is_hashed:
            return own
    if is_hashed:
        cls = dataclasses.make_dataclass(_name(home), names, frozen=True)
        cls.__module__ = "saved"
    else:
        cls = type(_name(home), (), {**_MODULE, "__slots__": names})
    return classes.Fields(cls, names)


def _named_tuple_class(home: tuple[str, str], fields: Any) -> Any:
    if (cls := _found(home)) and classes.is_named_tuple(cls) and cls._fields == fields:
        return cls
    return collections.namedtuple(_name(home), _identifiers(fields), rename=True, module="saved")


def _special_function(name: str) -> Any:
    found = getattr(sys.modules.get("scipy.special._ufuncs"), "__dict__", {}).get(name)
    if not is_scipys(found):
        raise FormatError(f"it calls {name!r} of `scipy.special`, which must be imported first")
    return found


def _error_class(home: tuple[str, str], *bases: Any) -> Any:
    bases = tuple(_subclass(base, BaseException) for base in bases)
    if (cls := _found(home)) and bases and all(issubclass(cls, base) for base in bases):
        return cls
    return type(_name(home), bases, dict(_MODULE))


def _error(cls: Any, *arguments: Any) -> BaseException:
    """No constructor of the user's runs."""
    ancestors = _subclass(cls, BaseException).__mro__
    known = next(c for c in ancestors if c.__module__.partition(".")[0] in ("builtins", "numpy"))
    error = known.__new__(cls, *arguments)
    known.__init__(error, *arguments)
    return error


def _container_subclass(cls: Any, option: Any) -> contents.ContainerSubclass:
    if cls not in tuple(contents.SUBCLASSES):
        raise FormatError(f"it is damaged: {cls!r} is no container")
    return contents.ContainerSubclass(cls, option)


def _container(kind: str, label: Any, *items: Any) -> Any:
    if not isinstance(label, contents.ContainerSubclass | classes.Fields | None):
        raise FormatError(f"it is damaged: {label!r} describes no container")
    return contents.build(Container(Kind(kind), NEVER, label=label), list(items))


def _primitive(name: str) -> Any:
    if name not in PRIMITIVES:
        raise FormatError(f"it uses the primitive `{name}`; first import the plug-in that adds it")
    return PRIMITIVES[name]


def _generator(text: str) -> np.random.Generator:
    state = json.loads(text)
    source = GENERATORS[state["bit_generator"]](0)
    source.state = state
    return np.random.Generator(source)


def _enum(home: tuple[str, str], members: Any, mixed: Any) -> Any:
    if isinstance(cls := _found(home), enum.EnumType):
        if tuple((name, own.value) for name, own in cls.__members__.items()) == members:  # type: ignore[var-annotated]
            return cls
    base = {int: int, str: str, float: float, None: None}[mixed]
    return enum.Enum(_name(home), list(members), module="saved", type=base)


_MAKERS: dict[str, Callable[..., Any]] = {
    "container": _container,
    "enum": _enum,
    "error": _error,
    "error class": _error_class,
    "fields": _fields,
    "special function": _special_function,
    "generator": _generator,
    "link": lambda: contents.RecursiveType((object(),)),
    "member": lambda cls, name: _subclass(cls, enum.Enum)[name],
    "named tuple": lambda cls, *items: _subclass(cls, tuple)._make(items),
    "named tuple class": _named_tuple_class,
    "primitive": _primitive,
    "token": lambda name: type(name, (), dict(_MODULE)),
    "variety": _container_subclass,
}
