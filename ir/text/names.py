"""Names in the text form: making them unique, and finding what a well-known one stands for."""

from __future__ import annotations

import inspect
import re
import sys
import types
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from anfjit.ir.graph import FuncGraph
from anfjit.ir.types.abstract import Abstract

MISSING: Any = object()
_MODULES = ("builtins", "math", "cmath", "operator", "numpy", "numpy.linalg", "numpy.fft")


@dataclass(frozen=True, slots=True, repr=False)
class Placeholder(Abstract):
    """Stands for a `$name`, constant or type, that the reader of the text could not supply."""

    name: str

    def __str__(self) -> str:
        return f"${self.name}"


class Namer:
    """Hands out names that can be read back, each once: `x`, `x.1`, `x.2`."""

    def __init__(self, reserved: Callable[[str], bool] = lambda name: False) -> None:
        self.reserved = reserved
        self.taken: set[str] = set()
        self.repeats: Counter[str] = Counter()

    def fresh(self, wish: str) -> str:
        name = stem = clean(wish)
        while name in self.taken or self.reserved(name):
            self.repeats[stem] += 1
            name = f"{stem}.{self.repeats[stem]}"
        self.taken.add(name)
        return name


def clean(wish: str) -> str:
    name = re.sub(r"[^\w.]+", "_", re.sub(r"<locals>\.|[<>]", "", wish))
    return name if re.match(r"[^\W\d]", name) else f"_{name}"


def look_up(name: str) -> Any:
    """What a name such as `numpy.sum` means, or MISSING.

    It reads only the dictionaries of loaded modules and their classes, so it imports nothing and
    runs no `__getattr__`.
    """
    parts = name.split(".")
    for length in (2, 1):
        module = ".".join(parts[:length])
        if module in _MODULES and module in sys.modules:
            value: Any = sys.modules[module]
            for position, part in enumerate(parts[length:]):
                if part.startswith("_") or (position and not isinstance(value, type)):
                    return MISSING
                value = vars(value).get(part, MISSING)
            return value
    return MISSING


def well_known_name(value: Any) -> str | None:
    if isinstance(value, types.ModuleType):
        candidates = [value.__name__]
    elif callable(value) and (name := own_name(value)):
        candidates = [f"{module}.{name}" for module in _MODULES]
    else:
        return None
    return next((name for name in candidates if look_up(name) is value), None)


def own_name(value: Any) -> str | None:
    names = (getattr(value, attribute, None) for attribute in ("__qualname__", "__name__"))
    return next((name for name in names if isinstance(name, str)), None)


def plain_signature(graph: FuncGraph) -> inspect.Signature | None:
    """The signature that goes without saying: each parameter by its position or its name."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    try:
        return inspect.Signature([inspect.Parameter(p.name, kind) for p in graph.parameters])
    except ValueError:  # a name that Python would not allow
        return None
