"""Which of NumPy's public names the registry covers, for the documentation and the tests."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from anfjit.passes.library.registry import RULES, Rule

_INDEXERS = ("r_", "c_", "s_", "mgrid", "ogrid")
_SAME_UFUNCS: dict[Any, Any] = {np.degrees: np.rad2deg, np.radians: np.deg2rad}


@dataclass(frozen=True)
class Entry:
    """`spelling` is how code refers to it. Entries with the same `identity` are aliases."""

    name: str
    spelling: str
    target: Any
    rule: Rule

    @property
    def is_function(self) -> bool:
        """Attributes, index helpers and classes are listed, but are not counted as functions."""
        return (
            callable(self.target)
            and not isinstance(self.target, type)
            and self.name[3:] not in _INDEXERS
        )

    @property
    def identity(self) -> Any:
        if isinstance(self.target, np.ufunc):
            return _SAME_UFUNCS.get(self.target, self.target)
        owner, _, name = self.name.rpartition(".")
        twin = getattr(np, name, None) if owner == "ndarray" else None
        if twin in RULES:  # a method is another name for its function
            return twin if isinstance(twin, np.ufunc) else RULES[twin].function
        return self.rule.function


def _members(owner: Any) -> Iterator[tuple[str, Any]]:
    found = vars(owner)
    public = [name for name in sorted(found) if not name.startswith("_")]
    # An object is listed once, under the name that it knows itself by.
    for name in public:
        own = getattr(found[name], "__name__", name)
        if own == name or found.get(own) is not found[name]:
            yield name, found[name]


def numpy_entries() -> list[Entry]:
    modules = {"np.": np, "np.linalg.": np.linalg, "np.fft.": np.fft, "np.random.": np.random}
    modules["np.polynomial.chebyshev."] = np.polynomial.chebyshev
    modules["np.polynomial.polynomial."] = np.polynomial.polynomial
    modules[""] = np.lib.stride_tricks
    classes = {"ndarray": np.ndarray, "ufunc": np.ufunc, "Generator": np.random.Generator}
    classes["RandomState"] = np.random.RandomState
    classes["ndarray.flags"] = type(np.empty(0).flags)
    found = [(p + n, p + n, x) for p, module in modules.items() for n, x in _members(module)]
    found += [(f"{c}.{n}", f".{n}", x) for c, cls in classes.items() for n, x in _members(cls)]
    for name in _INDEXERS:
        found.append(
            (f"np.{name}", f"np.{name}", inspect.getattr_static(getattr(np, name), "__getitem__"))
        )
    registered = {id(target): rule for target, rule in RULES.items()}
    return [Entry(*row, registered[id(row[2])]) for row in found if id(row[2]) in registered]
