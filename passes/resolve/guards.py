"""What compiled code assumes of the world outside it. Checking that needs no compiler."""

from __future__ import annotations

import functools
import linecache
import operator
import re
import types
from typing import Any

from anfjit.ir.types.abstract import UNSIGNED, Abstract, Scalar, has_memory
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.markers import Wrapper
from anfjit.ir.types.models import Model
from anfjit.ir.types.origins import is_foreign
from anfjit.ir.types.typed_dicts import without_typed_dicts
from anfjit.ir.types.values import External, abstract_of
from anfjit.passes.resolve.symbols import MISSING, Fact, Symbol


class Guards:
    """Constants, facts and code are guarded by identity, and externals and defaults by type."""

    def __init__(self) -> None:
        self.constants: dict[Symbol, Any] = {}
        self.externals: dict[Symbol, External] = {}
        self.facts: dict[Fact, Any] = {}
        self.code: dict[types.FunctionType, tuple[Any, ...]] = {}
        self.defaults: dict[int, tuple[Any, Abstract]] = {}  # those that can change, by id
        self.declared: dict[Any, frozenset[str]] = {}  # by the owners of symbols
        self.assigned: set[object] = set()  # the places of the variables that compiled code assigns

    def watch(self, function: types.FunctionType) -> None:
        """Guard the function's code and defaults, which reloading tools replace in place."""
        self.code[function] = _code_of(function)
        for value in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            if has_memory(kind := abstract_of(value)) and type(value) not in (int, str):
                self.defaults.setdefault(id(value), (value, kind))

    @property
    def modes(self) -> frozenset[tuple[Symbol | Fact, bool]]:
        """Whether each cell was training, and SciPy quiet, as far as the code asked."""
        answers: Any = (*self.constants.items(), *self.facts.items())
        return frozenset((asked, bool(answer)) for asked, answer in answers if asked.is_mode)

    @property
    def looked_up(self) -> dict[type, set[str]]:
        """The attributes that each class was asked about."""
        names: dict[type, set[str]] = {}
        for symbol in self.constants:
            if isinstance(symbol.owner, type):
                names.setdefault(symbol.owner, set()).add(symbol.name)
        return names

    def hold(self, in_any_mode: bool = False) -> bool:
        """Whether everything is still as it was when it was compiled."""
        return self.change(in_any_mode) is None

    def modes_hold(self) -> bool:
        return all(bool(asked.read()) is answer for asked, answer in self.modes)

    def definitions_hold(self, in_any_mode: bool = False) -> bool:
        return self._changed_definition(in_any_mode) is None

    def change(self, in_any_mode: bool = False) -> str | None:
        """Names the first thing that is not as it was."""
        for symbol, value in self.constants.items():
            if symbol.read() is not value and not (in_any_mode and symbol.is_mode):
                return symbol.description
        for symbol, external in self.externals.items():
            # Code that assigns a variable reads it from its owner's dict, and not through us.
            is_assigned = self.assigned and symbol.place in self.assigned
            value = symbol.read() if is_assigned else symbol.read_for_type()
            if value is MISSING or not _has_type(value, external.abstract):
                return f"the type of {symbol.description}"
        if not all(_has_type(value, kind) for value, kind in self.defaults.values()):
            return "the type of a default value"
        return self._changed_definition(in_any_mode)

    def _changed_definition(self, in_any_mode: bool) -> str | None:
        for fact, answer in self.facts.items():
            if fact.read() is not answer and not (in_any_mode and fact.is_mode):
                return f"the answer of `{fact.question.__name__}`"
        for function, code in self.code.items():
            now = _code_of(function)
            if len(now) != len(code) or not all(map(operator.is_, code, now)):
                return f"the definition of `{function.__qualname__}`"
        return None

    def changed_data(self) -> frozenset[Symbol]:
        """The numbers that have been rebound, and the dicts that have other keys or strings."""
        dicts = (
            symbol
            for symbol, external in self.externals.items()
            if (value := symbol.read_for_type()) is not MISSING
            and not _has_type(value, external.abstract)
            and _has_type(value, without_typed_dicts(external.abstract))
        )
        return frozenset(dicts).union(
            symbol
            for symbol, value in self.constants.items()
            if symbol.read() is not value
            and not symbol.is_mode
            and (isinstance(kind := abstract_of(value), Scalar) or _is_number_like(kind))
        )

    def is_rebindable(self, symbol: Symbol) -> bool:
        """Whether some function of the symbol's module declares it `global` or `nonlocal`."""
        if isinstance(symbol.owner, Model | list | dict):
            return True
        return symbol.name in self.declared_around(symbol.owner)

    def declared_around(self, owner: Any) -> frozenset[str]:
        if owner not in self.declared:
            texts = ("".join(linecache.getlines(file)) for file in _files_around(owner))
            self.declared[owner] = frozenset().union(*map(_declared_in, texts))
        return self.declared[owner]


def _is_number_like(kind: Abstract) -> bool:
    return kind == UNSIGNED or (getattr(kind, "kind", "") == Kind.WRAPPED and not has_memory(kind))


def _has_type(value: Any, kind: Abstract) -> bool:
    return (found := abstract_of(value)) == kind or without_typed_dicts(found) == kind


def _code_of(function: types.FunctionType) -> tuple[Any, ...]:
    """The dict of keyword defaults can be changed in place, so its values count too."""
    keywords = function.__kwdefaults__
    return function.__code__, function.__defaults__, keywords, *(keywords or {}).values()


_DECLARATION = re.compile(
    r"(?:^|[:;])[ \t]*(?:global|nonlocal)\b((?:[\w, \t]|\\\n)+)", re.MULTILINE
)


def _files_around(owner: Any) -> set[str]:
    """The functions of a notebook share their globals, but each cell is a file."""
    if isinstance(owner, types.FunctionType):
        variables, files = owner.__globals__, {owner.__code__.co_filename}
    elif isinstance(owner, types.ModuleType) and not is_foreign(owner):
        variables, files = vars(owner), {vars(owner).get("__file__") or ""}
    else:
        return set()
    for value in list(variables.values()):
        function = value.__wrapped__ if issubclass(type(value), Wrapper) else value
        if type(function) is types.FunctionType and function.__globals__ is variables:
            files.add(function.__code__.co_filename)
    return files


@functools.lru_cache(maxsize=256)
def _declared_in(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", " ".join(_DECLARATION.findall(text))))
