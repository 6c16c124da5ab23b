"""An entry of a list of passes: a name or a function, alone or as `{name: options}`."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from anfjit.pipeline.config import numerals, plugins

Code = str | Callable[..., object]
Entry = Code | dict[Code, Mapping[str, Any]]


def split(entry: Entry) -> tuple[Code, Mapping[str, Any]]:
    return next(iter(entry.items())) if isinstance(entry, dict) else (entry, {})


def name_of(entry: Entry) -> str:
    code = split(entry)[0]
    return code if isinstance(code, str) else getattr(code, "__name__", type(code).__name__)


def users_pass(entry: Entry) -> Callable[[Any], object]:
    """The function, with its options."""
    code, options = split(entry)
    run = plugins.load("pass", code, "passes") if isinstance(code, str) else code
    return functools.partial(run, **numerals.arguments(run, options))
