"""Names that a function takes from outside itself."""

from __future__ import annotations

import types
from dataclasses import dataclass
from typing import Any, cast

from anfjit.ir.abstract import Marker
from anfjit.ir.classes import class_member
from anfjit.ir.markers import Wrapper

MISSING = Marker("missing")


@dataclass(frozen=True)
class Symbol:
    """A global, builtin or closure variable of a function, or an attribute."""

    name: str
    owner: types.FunctionType | types.ModuleType | type | Wrapper

    def read(self) -> Any:
        """The value that it has now, or MISSING."""
        owner, name = self.owner, self.name
        if isinstance(owner, type):
            return class_member(owner, name, MISSING)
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
    def home(self) -> dict[str, Any] | types.CellType:
        """Where a variable is kept."""
        owner = self.owner
        if not isinstance(owner, types.FunctionType):
            return vars(owner)
        cells = dict(zip(owner.__code__.co_freevars, owner.__closure__ or ()))
        return cells.get(self.name, owner.__globals__)

    @property
    def place(self) -> tuple[int, str]:
        """The same for all the symbols of one variable."""
        return id(self.owner if isinstance(self.owner, type) else self.home), self.name

    def undefined(self) -> NameError:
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
        return self.name
