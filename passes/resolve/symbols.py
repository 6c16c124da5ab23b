"""Names that a function takes from outside itself."""

from __future__ import annotations

import enum
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import numpy as np

from anfjit.ir.abi.ufuncs import scipy_is_quiet
from anfjit.ir.types.abstract import Marker
from anfjit.ir.types.classes import class_member
from anfjit.ir.types.markers import Wrapper
from anfjit.ir.types.models import MODE, Model, Weight

MISSING = Marker("missing")
Owner: TypeAlias = (
    types.FunctionType
    | types.ModuleType
    | type
    | Wrapper
    | Model
    | enum.Enum
    | list[Any]
    | dict[str, Any]
)


@dataclass(frozen=True, eq=False)
class Fact:
    """A question about live objects, such as `issubclass(a, b)`, or about a setting."""

    question: Callable[..., Any]
    subjects: tuple[Any, ...]

    @property
    def is_mode(self) -> bool:
        """A setting that a program turns on and off, so that the code for each is kept."""
        return self.question is scipy_is_quiet

    @property
    def _key(self) -> tuple[Any, ...]:
        return self.question, *(x if type(x) is str else id(x) for x in self.subjects)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fact) and self._key == other._key

    def read(self) -> Any:
        return self.question(*self.subjects)


@dataclass(frozen=True, eq=False)
class Symbol:
    """A global, builtin or closure variable of a function, an attribute, or an item.

    In a dict or a model, a number names the key at that position, and so can guard their count.
    """

    name: Any
    owner: Owner

    def __hash__(self) -> int:
        return hash((self.name, id(self.owner)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Symbol) and self.name == other.name and self.owner is other.owner

    @property
    def is_mode(self) -> bool:
        return self.name == MODE and isinstance(self.owner, Model)

    @property
    def label(self) -> str:
        """For people."""
        return (self.weight is not None and self.weight.name) or str(self.name)

    @property
    def description(self) -> str:
        if isinstance(self.name, int):
            return f"what a `{type(self.owner).__name__}` holds"
        is_attribute = isinstance(self.owner, Model) and self.weight is None
        return f"`{type(self.owner).__name__}.{self.name}`" if is_attribute else f"`{self.label}`"

    @property
    def is_varying(self) -> bool:
        """Whether it is meant to be changed, as a learning rate is, and holds only floats."""
        owner = self.owner
        if not isinstance(owner, Model) or self.name not in type(owner)._never_compiled_in:
            return False
        value = self.read()
        items = value if type(value) is tuple else [value]
        return all(type(item) in (float, np.float64, np.float32) for item in items)

    @property
    def weight(self) -> Weight | None:
        """The one whose array it names."""
        return self.owner if self.name == "value" and isinstance(self.owner, Weight) else None

    def read_for_type(self) -> Any:
        """As `read`, but a weight that is away stays there, so its numbers mean nothing."""
        return self.read() if (weight := self.weight) is None else weight.for_type(MISSING)

    def read(self) -> Any:
        """The value that it has now, or MISSING."""
        owner, name = self.owner, self.name
        if isinstance(owner, type):
            return class_member(owner, name, MISSING)
        if isinstance(owner, list):
            return owner[name] if name < len(owner) else MISSING
        if (weight := self.weight) is not None:
            return weight.at_home(MISSING)
        if isinstance(owner, Model | enum.Enum | dict):
            table = owner if isinstance(owner, dict) else vars(owner)
            if isinstance(name, str):
                return table.get(name, MISSING)
            return list(table)[name] if name < len(table) else MISSING
        if not isinstance(owner, types.FunctionType):
            return getattr(owner, name, MISSING)
        free = owner.__code__.co_freevars
        if name in free:
            assert owner.__closure__ is not None
            try:
                return owner.__closure__[free.index(name)].cell_contents
            except ValueError:
                return MISSING
        value = owner.__globals__.get(name, MISSING)
        builtins = cast(Any, owner).__builtins__
        return builtins.get(name, MISSING) if value is MISSING else value

    @property
    def home(self) -> Any:
        """Where a variable is kept: a dict, a cell or a list."""
        owner = self.owner
        if isinstance(owner, list | dict):
            return owner
        if not isinstance(owner, types.FunctionType):
            return vars(owner)
        cells = dict(zip(owner.__code__.co_freevars, owner.__closure__ or ()))
        return cells.get(self.name, owner.__globals__)

    @property
    def place(self) -> tuple[int, str]:
        """The same for all the symbols of one variable."""
        return id(self.owner if isinstance(self.owner, type) else self.home), self.name

    def undefined(self) -> Exception:
        if isinstance(self.owner, Model):
            return AttributeError(f"'{type(self.owner).__name__}' object has no attribute '{self}'")
        return NameError(f"name '{self.name}' is not defined")

    def load(self) -> Any:
        if (value := self.read()) is MISSING:
            raise self.undefined()
        return value

    def store(self, value: Any) -> None:
        if isinstance(home := self.home, dict):
            home[self.name] = value
        else:
            home.cell_contents = value

    def __repr__(self) -> str:
        return str(self.name)
