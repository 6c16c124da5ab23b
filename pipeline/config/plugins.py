"""Finds users' code by the names in a pipeline: `module:attribute`, or an entry point's name."""

import functools
import hashlib
import importlib
import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from anfjit.ir.errors import PipelineError

GROUPS = {
    "action": "anfjit.actions",
    "pass": "anfjit.passes",
    "back end": "anfjit.backends",
    "plug-in": "anfjit.plugins",
}


class Reference(str):
    """The name of a user's code in a file. That file's folder has a module of the name."""

    folder: str

    def __repr__(self) -> str:
        return f"{str(self)!r} in {self.folder!r}"


def named_in(file: Path | None, name: str) -> str:
    if file is None or isinstance(name, Reference):
        return name
    top = name.partition(":")[0].partition(".")[0]
    if not (os.path.isdir(file.parent / top) or os.path.isfile(file.parent / f"{top}.py")):
        return name
    reference = Reference(name)
    reference.folder = os.path.abspath(file.parent)
    return reference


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
        found = _import(module, getattr(name, "folder", None))
        found = functools.reduce(getattr, filter(None, attribute.split(".")), found)
    except Exception as error:
        reason = f"{type(error).__name__}: {error}"
        raise PipelineError(f"{origin}: cannot import the {kind} `{name}`: {reason}") from error
    if kind != "plug-in" and not callable(found):
        raise PipelineError(f"{origin}: the {kind} `{name}` is not callable")
    return found


def _import(module: str, folder: str | None) -> ModuleType:
    """From where Python finds it, or else from `folder`."""
    top = module.partition(".")[0]
    beside = PathFinder.find_spec(top, [folder]) if folder else None
    if not folder or beside is None or _is_within_reach(top, beside):
        return importlib.import_module(module)
    # Each folder is a package of its own, since two may have modules of one name.
    package = f"_anfjit_folder_{hashlib.sha256(os.fsencode(folder)).hexdigest()[:12]}"
    if package not in sys.modules:
        spec = ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [folder]
        sys.modules[package] = importlib.util.module_from_spec(spec)
    sys.path.append(folder)  # for the neighbours that it imports
    try:
        return importlib.import_module(f"{package}.{module}")
    finally:
        sys.path.remove(folder)


def _is_within_reach(name: str, beside: ModuleSpec) -> bool:
    if beside.origin and getattr(sys.modules.get(name), "__file__", None) == beside.origin:
        return True
    return any(finder.find_spec(name, None) for finder in sys.meta_path)
