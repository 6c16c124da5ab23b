"""Sends a decorated function to another process, which may or may not have its module."""

from __future__ import annotations

import linecache
import sys
import types
from typing import Any

from anfjit.ir.source import RECEIVED
from anfjit.ir.types.markers import Wrapper

TWIN = "_twin"  # the attribute under which a decorated function keeps a copy of its original


class Sources:
    """Code that is sent by value has lost its file, so this goes with it and brings the text."""

    def __reduce__(self) -> Any:
        members = list(vars(sys.modules["__main__"]).values())
        members += [x for cls in members if isinstance(cls, type) for x in vars(cls).values()]
        functions = (x.__wrapped__ if issubclass(type(x), Wrapper) else x for x in members)
        own = (f for f in functions if type(f) is types.FunctionType and f.__module__ == "__main__")
        files = {function.__code__.co_filename for function in own}
        return _receive, (["".join(linecache.getlines(file)) for file in sorted(files)],)


def _receive(texts: list[str]) -> None:
    RECEIVED.update(dict.fromkeys(filter(None, texts)))


def named(function: Any) -> Any:
    """What stands under a function's name in its module."""
    found: Any = sys.modules.get(getattr(function, "__module__", ""))
    for part in getattr(function, "__qualname__", "").split("."):
        found = getattr(found, part, None)
    return found


def twin_of(function: types.FunctionType) -> types.FunctionType:
    """The decorator has taken the original's name, and `pickle` needs one.

    `pickle` then sends the twin by name. cloudpickle, as joblib and Dask use it, sends it by value
    if the other process cannot import its module.
    """
    parts = function.__name__, function.__defaults__, function.__closure__
    twin = types.FunctionType(function.__code__, function.__globals__, *parts)
    twin.__kwdefaults__, twin.__doc__ = function.__kwdefaults__, function.__doc__
    twin.__module__, twin.__qualname__ = function.__module__, f"{function.__qualname__}.{TWIN}"
    vars(twin)["sources"] = Sources()
    return twin


def restore(twin: types.FunctionType, name: str, maker: Any, options: tuple[Any, ...]) -> Any:
    """The decorated function itself, with its code, if this process has it."""
    own = named(types.SimpleNamespace(__module__=twin.__module__, __qualname__=name))
    return own if getattr(own, TWIN, None) is twin else maker(twin, *options)
