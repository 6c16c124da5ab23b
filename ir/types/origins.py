"""Tells the user's code from a library's by where its file is: a user's `wave.py` is the user's."""

from __future__ import annotations

import functools
import os
import sys
import types
from pathlib import PurePath
from typing import Any

import numpy as np

# Like the standard library, these are built on machinery that only Python can run.
_LIBRARIES = frozenset(
    {"scipy", "pandas", "matplotlib", "sklearn", "torch", "jax", "numba", "_pytest", "tqdm", "rich"}
)
_INSTALLED = ("site-packages", "dist-packages")
_IMMUTABLE_TYPE = 1 << 8


def is_immutable(cls: type) -> bool:
    """Whether no attribute of the class can be set, as for most that are written in C."""
    return bool(cls.__flags__ & _IMMUTABLE_TYPE)


def is_foreign(thing: Any) -> bool:
    """Whether a module, class or function is Python's, a large library's or anfjit's own."""
    if isinstance(thing, types.ModuleType):
        return _has_foreign_file(vars(thing))
    if isinstance(thing, type) and is_immutable(thing):
        return True
    module = sys.modules.get(str(getattr(thing, "__module__", "")))
    if not isinstance(module, types.ModuleType) or not is_foreign(module):
        return False
    # `__module__` is only a claim: `functools.wraps` copies it, and two modules may share a name.
    if isinstance(thing, types.FunctionType):
        return _has_foreign_file(thing.__globals__)
    if not isinstance(thing, type) or vars(module).get(thing.__name__) is thing:
        return True
    return any(getattr(own, "__globals__", None) is vars(module) for own in _methods(thing))


def is_installed(thing: type | types.FunctionType) -> bool:
    """Whether a class or function is from some package, large or small."""
    file = getattr(sys.modules.get(thing.__module__), "__file__", None)
    return is_foreign(thing) or _is_in_a_package(file or "")


def is_installed_file(file: str) -> bool:
    return file.startswith("<frozen ") or _is_foreign_file(file) or _is_in_a_package(file)


def _is_in_a_package(file: str) -> bool:
    return not set(_INSTALLED).isdisjoint(PurePath(file).parts)


def _methods(cls: type) -> list[types.FunctionType]:
    return [member for member in vars(cls).values() if type(member) is types.FunctionType]


def _has_foreign_file(variables: dict[str, Any]) -> bool:
    if isinstance(file := variables.get("__file__"), str):
        return _is_foreign_file(file)
    return getattr(variables.get("__spec__"), "origin", None) in ("built-in", "frozen")


@functools.lru_cache(maxsize=1024)
def _is_foreign_file(file: str) -> bool:
    path, root = PurePath(file), PurePath(__file__).parents[2]
    ours: list[Any] = [root / name for name in ("ir", "passes", "pipeline", "backends")]
    if any(path.is_relative_to(x) for x in (*ours, *sys.modules["anfjit"].__path__, *np.__path__)):
        return True
    packages = [name for above, name in zip(path.parts, path.parts[1:]) if above in _INSTALLED]
    if packages:
        return packages[-1] in _LIBRARIES
    return path.is_relative_to(os.path.dirname(os.__file__))
