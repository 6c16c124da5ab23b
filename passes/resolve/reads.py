"""The one way in which the compiler reads the user's live objects.

Each method records a guard on what it learns, an absence included. Warm calls check the guards, and
the disk cache's key is made of their values, so what is read here cannot go stale.
"""

from __future__ import annotations

import abc
import dataclasses
import enum
import functools
import inspect
import types
import typing
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from anfjit.ir.abi.ufuncs import scipy_is_quiet
from anfjit.ir.errors import CompileError
from anfjit.ir.types import classes
from anfjit.ir.types.abstract import has_memory
from anfjit.ir.types.markers import Wrapper
from anfjit.ir.types.origins import is_foreign, is_immutable
from anfjit.ir.types.typed_dicts import without_typed_dicts
from anfjit.ir.types.values import External, abstract_of
from anfjit.passes.resolve.guards import Guards
from anfjit.passes.resolve.symbols import MISSING, Fact, Symbol

_PLAIN_CHECKS = (vars(type)["__instancecheck__"], abc.ABCMeta.__instancecheck__)
_WRITTEN_IN_C = (
    *(types.WrapperDescriptorType, types.MethodDescriptorType, types.BuiltinFunctionType),
    *(types.GetSetDescriptorType, types.MemberDescriptorType),
)
_DESCRIPTOR_METHODS = ("__get__", "__set__", "__delete__")


class Reader(Guards):
    """Immutable values are compiled in. Mutable ones, and the numbers in `changing`, are read at
    every call. The keys and strings of the dicts in `changing` are data.
    """

    def __init__(self, changing: frozenset[Symbol] = frozenset()) -> None:
        super().__init__()
        self.changing = changing

    def value(self, symbol: Symbol) -> Any:
        if symbol in self.externals:
            return self.externals[symbol]
        value = symbol.read_for_type()
        abstract = abstract_of(value)
        if symbol in self.changing:
            abstract = without_typed_dicts(abstract)
        is_data = symbol in self.changing or symbol.is_varying
        if value is not MISSING and (is_data or (has_memory(abstract) and type(value) is not int)):
            self.externals[symbol] = External(symbol.label, symbol.read, abstract)
            return self.externals[symbol]
        self.constants[symbol] = value
        return value

    def constant(self, symbol: Symbol) -> Any:
        """The very object, or MISSING. What it holds is not guarded."""
        return self.constants.setdefault(symbol, symbol.read())

    def member(self, cls: type, name: str) -> Any:
        """A method or descriptor of a class, or MISSING."""
        return self.constant(Symbol(name, cls))

    def builtin_member(self, cls: type, name: str) -> Any:
        """As `member`, with no guard on a library's class."""
        return Symbol(name, cls).read() if is_foreign(cls) else self.member(cls, name)

    def class_attribute(self, cls: type, name: str) -> Any:
        """The member that `cls.name` binds; MISSING if there is none, or the metaclass's wins."""
        meta, member = type(cls), self.member(cls, name)
        above = self.builtin_member(meta, name)
        if self.descriptor_methods(above)[1] is not MISSING or type(member) is enum.property:
            member = MISSING
        hooks = ("__getattribute__", *(("__getattr__", name) if member is MISSING else ()))
        if not is_foreign(meta) and any(self._is_users(meta, hook) for hook in hooks):
            raise CompileError(f"cannot compile `{cls.__name__}.{name}`, which its metaclass gives")
        return member

    def _is_users(self, cls: type, name: str) -> bool:
        """Whether a class has the member from the user, and not from a library or a decorator."""
        member = self.member(cls, name)
        if isinstance(member, types.FunctionType):
            return not is_foreign(member) and not classes.is_generated(member)
        return member not in (MISSING, None) and not isinstance(member, _WRITTEN_IN_C)

    def _ask(self, question: Callable[..., Any], *subjects: Any) -> Any:
        fact = Fact(question, subjects)
        if (answer := fact.read()) is not fact.read():
            raise CompileError(f"cannot compile `{subjects[1]}`, which is made anew at each use")
        self.facts[fact] = answer
        return answer

    def attribute(self, owner: Any, name: str) -> Any:
        """What Python's own look-up gives, or MISSING: a class's `__name__`, say."""
        if _cannot_change(owner):
            return getattr(owner, name, MISSING)
        return self._ask(getattr, owner, name, MISSING)

    def has_attribute(self, owner: Any, name: str) -> bool:
        return hasattr(owner, name) if _cannot_change(owner) else self._ask(hasattr, owner, name)

    def scipy_is_quiet(self) -> bool:
        return self._ask(scipy_is_quiet)

    def class_of(self, instance: Any) -> type:
        """Of a cell, whose `__class__` can be assigned."""
        return self._ask(type, instance)

    def is_instance(self, cls: type, wanted: Any) -> bool:
        """What `isinstance` says of an instance of `cls`. Raises TypeError where it would."""
        for base in _alternatives(wanted):
            meta = type(base)
            if self.builtin_member(meta, "__instancecheck__") in (*_PLAIN_CHECKS, MISSING):
                is_fixed = meta is type and (is_immutable(cls) or cls is base)
                if issubclass(cls, base) if is_fixed else self._ask(issubclass, cls, base):
                    return True
            elif not _is_decided_by_class(cls, base):
                raise CompileError(f"cannot compile `isinstance` with `{base}`, which runs code")
            elif self._ask(issubclass, cls, base):
                return True
        return False

    def definer(self, cls: type, name: str, after: type | None = None) -> type | None:
        """The base from which a class has a member; with `after`, the one that `super` finds."""
        order = self.attribute(cls, "__mro__")
        for base in order[0 if after is None else order.index(after) + 1 :]:
            self.builtin_member(base, name)
            if name in vars(base):
                return base
        return None

    def descriptor_methods(self, member: Any) -> tuple[Any, ...]:
        """Its class's `__get__`, `__set__` and `__delete__`, each of which may be MISSING."""
        return tuple(self.builtin_member(type(member), name) for name in _DESCRIPTOR_METHODS)

    def is_plain(self, cls: type) -> bool:
        """Whether compiled code can make instances of the class."""
        if classes.declared_fields(cls) is None:
            return False
        if is_immutable(cls):
            return True
        is_abstract = type(cls) is not type and self.attribute(cls, "__abstractmethods__")
        hooks = self.member(cls, "__new__"), self.member(cls, "__del__")
        return hooks == (object.__new__, MISSING) and not is_abstract

    def signature(self, target: Any) -> inspect.Signature:
        """Of a function, or of a class that is plain or a named tuple."""
        if not isinstance(target, type):
            for function in (target, inspect.unwrap(target)):
                if isinstance(function, types.FunctionType):
                    self.watch(function)
            return inspect.signature(target)
        maker = self.member(target, "__new__" if issubclass(target, tuple) else "__init__")
        maker = maker.__func__ if isinstance(maker, staticmethod) else maker
        if not isinstance(maker, types.FunctionType):
            return inspect.Signature()
        whole = self.signature(maker)
        return whole.replace(parameters=list(whole.parameters.values())[1:])

    def dataclass_fields(self, cls: type, method: str = "") -> tuple[Any, ...] | None:
        """None unless it is a dataclass. A generated `method` knows only its own class's."""
        if method and method not in vars(cls):
            cls = self.definer(cls, method) or cls
        is_dataclass = self.member(cls, "__dataclass_fields__") is not MISSING
        return dataclasses.fields(cls) if is_dataclass else None

    def runs_users_code(self, values: Any, methods: tuple[str, ...]) -> bool:
        """Whether one of these special methods of a constant, or of its items, is the user's."""
        if isinstance(values, tuple | frozenset):
            if any(self.runs_users_code(item, methods) for item in values):
                return True
        if "__repr__" in methods and isinstance(values, type | enum.Enum):
            for name in ("__name__", "__qualname__"):  # Python's own text shows these
                self.attribute(values if isinstance(values, type) else type(values), name)
        return self.runs_code_of(type(values), methods)

    def runs_code_of(self, cls: type, methods: tuple[str, ...]) -> bool:
        return not is_foreign(cls) and any(self._is_users(cls, name) for name in methods)


def _cannot_change(owner: Any) -> bool:
    """Libraries' classes, and their constants such as a dtype, are taken to stay as they are."""
    if isinstance(owner, type):
        return is_foreign(owner)
    if isinstance(owner, types.FunctionType | types.ModuleType | Wrapper | np.vectorize):
        return False
    return is_foreign(type(owner)) and not isinstance(owner, functools.cached_property)


def _alternatives(wanted: Any) -> Iterator[Any]:
    if typing.get_origin(wanted) in (typing.Union, types.UnionType):
        wanted = typing.get_args(wanted)
    if isinstance(wanted, tuple):
        for item in wanted:
            yield from _alternatives(item)
    else:
        yield wanted


def _is_decided_by_class(cls: type, base: Any) -> bool:
    """For `typing`'s aliases, and for protocols that ask only for methods."""
    try:
        is_subclass = is_foreign(type(base)) and issubclass(cls, base)
    except TypeError:
        return False
    own = classes.declared_fields(cls) or ()
    return is_subclass or (is_foreign(type(base)) and set(own).isdisjoint(dir(base)))
