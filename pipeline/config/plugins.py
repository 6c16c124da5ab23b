"""Finds users' code by the names in a pipeline: `module:attribute`, or an entry point's name."""

import functools
import importlib
from typing import Any

from anfjit.ir.errors import PipelineError

GROUPS = {
    "action": "anfjit.actions",
    "pass": "anfjit.passes",
    "back end": "anfjit.backends",
    "plug-in": "anfjit.plugins",
}


def installed(kind: str) -> dict[str, str]:
    """The import path of each entry point, by name. No package is imported to find them."""
    from importlib.metadata import entry_points

    return {point.name: point.value for point in entry_points(group=GROUPS[kind])}


def is_import_path(name: str, needs_attribute: bool = True) -> bool:
    module, colon, attribute = name.partition(":")
    parts = module.split(".") + (attribute.split(".") if colon or needs_attribute else [])
    return all(part.isidentifier() for part in parts)


def names_code(kind: str, name: str) -> bool:
    return is_import_path(name, kind != "plug-in") or name in installed(kind)


def load(kind: str, name: str, origin: str) -> Any:
    """This is the only place where a user's module is imported."""
    path = name if ":" in name else installed(kind).get(name, name)
    module, _, attribute = path.partition(":")
    try:
        found = importlib.import_module(module)
        found = functools.reduce(getattr, filter(None, attribute.split(".")), found)
    except Exception as error:
        reason = f"{type(error).__name__}: {error}"
        raise PipelineError(f"{origin}: cannot import the {kind} `{name}`: {reason}") from error
    if kind != "plug-in" and not callable(found):
        raise PipelineError(f"{origin}: the {kind} `{name}` is not callable")
    return found
