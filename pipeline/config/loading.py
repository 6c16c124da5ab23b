"""Turns a pipeline file, and those that it extends, into a checked list of steps."""

import os
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from anfjit.pipeline.actions import ACTIONS
from anfjit.pipeline.backends import BACKENDS, NATIVE, backend_named
from anfjit.pipeline.config import plugins
from anfjit.pipeline.config.builtin import builtin_paths, looks_like_path
from anfjit.pipeline.config.document import Address, Document, read_document
from anfjit.pipeline.config.steps import Step, check_order, unknown

VERSION = 1
MAX_EXTENDS = 32
_EDITS = ("drop", "insert", "change")


def read_config(
    path: Path, extended_by: tuple[Path, ...] = ()
) -> tuple[str, list[Step], dict[str, str]]:
    """The name and the steps of the pipeline in a file, and its plug-ins with their lines."""
    document = read_document(path)
    _check_version(document)
    file = _checked("file", document.data, document, ())
    edits = [key for key in _EDITS if getattr(file, key)]
    wanted: dict[str, str] = {}
    if file.extends is not None:
        if file.actions is not None:
            raise document.error(("actions",), "give either `actions` or `extends`, not both")
        chain = (*extended_by, path)
        _, base, wanted = read_config(_find_base(file.extends, document, chain), chain)
        steps = _edit(base, file, document)
        check_order(steps, document.where(tuple(edits[:1]) or ("extends",)))
    elif edits:
        raise document.error((edits[0],), f"`{edits[0]}` needs `extends`, to say what it edits")
    elif file.actions is None:
        raise document.error((), "a pipeline needs `actions` or `extends`")
    else:
        steps = [_step(entry, document, ("actions", i)) for i, entry in enumerate(file.actions)]
        check_order(steps, document.where(("actions",)))
    for i, name in enumerate(file.plugins or []):
        if not plugins.names_code("plug-in", name):
            raise document.error(("plugins", i), f"`{name}` is neither a module nor an entry point")
        wanted[name] = document.where(("plugins", i))
    return file.name or path.stem, steps, wanted


def step_in_code(action: str, options: dict[str, Any]) -> Step:
    """Checked as an entry of a file is."""
    return _step({action: options}, Document(None, None, {}), ())


class _Unchecked(SimpleNamespace):
    def __getattr__(self, key: str) -> None:
        return None


def _checked(section: str, value: Any, document: Document, address: Address) -> Any:
    """Loading pydantic would be a quarter of a first call, so tests check the built-in files."""
    if document.path in builtin_paths().values():
        return _Unchecked(**value)
    from anfjit.pipeline.config import schema

    return schema.checked(schema.MODELS.get(section, schema.Section), value, document, address)


def _check_version(document: Document) -> None:
    """Comes before the other checks, since a newer file may have keys that they do not know."""
    if document.data is None:
        raise document.error((), "the file is empty; a pipeline needs `actions` or `extends`")
    version = document.data.get("version") if isinstance(document.data, dict) else None
    if isinstance(version, int) and version != VERSION:
        advice = "upgrade anfjit" if version > VERSION else "there is no such version"
        message = f"this file is version {version}, but anfjit reads version {VERSION}"
        raise document.error(("version",), f"{message}; {advice}")


def _find_base(name: str, document: Document, chain: tuple[Path, ...]) -> Path:
    builtin = builtin_paths()
    assert document.path is not None
    path = builtin.get(name) or document.path.parent / name
    if not os.path.isfile(path):
        missing = f"cannot find {path}" if looks_like_path(name) else None
        raise document.error(("extends",), missing or unknown("pipeline", name, builtin))
    if any(path.samefile(earlier) for earlier in chain):
        cycle = " -> ".join(link.name for link in (*chain, path))
        raise document.error(("extends",), f"`extends` makes a cycle: {cycle}")
    if len(chain) >= MAX_EXTENDS:
        raise document.error(("extends",), f"a chain of `extends` over {MAX_EXTENDS} files long")
    return path


def _edit(base: list[Step], file: Any, document: Document) -> list[Step]:
    names = [step.action for step in base]
    dropped = file.drop or []
    for i, name in enumerate(dropped):
        if name not in names:
            raise document.error(("drop", i), unknown("action", name, names))

    steps = list(base)
    for name, options in (file.change or {}).items():
        address = ("change", name)
        if name not in names:
            raise document.error(address, unknown("action", name, names))
        for i, step in enumerate(steps):
            if step.action == name:
                changed = _options(name, options, document, address, step.options)
                steps[i] = Step(name, changed, document.where(address))

    # A dropped action leaves its slot, so that another can be inserted in its place.
    slots = [(step.action, [] if step.action in dropped else [step]) for step in steps]
    inserted_after: dict[str, str] = {}
    for i, entry in enumerate(file.insert or []):
        insertion = _checked("insertion", entry, document, ("insert", i))
        if (insertion.before is None) == (insertion.after is None):
            raise document.error(("insert", i), "give exactly one of `before` and `after`")
        side = "before" if insertion.after is None else "after"
        anchor = getattr(insertion, side)
        step = _step(insertion.action, document, ("insert", i, "action"))
        places = [place for place, (name, _) in enumerate(slots) if name == anchor]
        if not places:
            raise document.error(("insert", i, side), unknown("action", anchor, dict(slots)))
        place = places[0] if side == "before" else places[-1] + 1
        if side == "after":  # several after one action keep the order in which they are written
            while place < len(slots) and inserted_after.get(slots[place][0]) == anchor:
                place += 1
            inserted_after[step.action] = anchor
        slots.insert(place, (step.action, [step]))
    return [step for _, slot in slots for step in slot]


def _step(entry: Any, document: Document, address: Address) -> Step:
    name, options = entry, None
    if isinstance(entry, dict) and len(entry) == 1:
        [(name, options)] = entry.items()
    if not isinstance(name, str):
        raise document.error(
            address, "an action is a name, or `name: {option: value}` with its options indented"
        )
    if name not in ACTIONS and not plugins.names_code("action", name):
        message = unknown("action", name, [*ACTIONS, *plugins.installed("action")])
        raise document.error(address, f"{message}; write your own as `module:function`")
    return Step(
        name, _options(name, options, document, (*address, name), {}), document.where(address)
    )


def _options(
    action: str, given: Any, document: Document, address: Address, inherited: Mapping[str, Any]
) -> dict[str, Any]:
    given = {} if given is None else given
    if action not in ACTIONS:
        return {**inherited, **_checked("user", given, document, address).root}
    _checked(action, given, document, address)
    options = {**inherited, **given}
    backend = options.get("backend", NATIVE.name)
    if backend not in BACKENDS and not plugins.names_code("back end", backend):
        valid = [*BACKENDS, *plugins.installed("back end")]
        raise document.error((*address, "backend"), unknown("back end", backend, valid))
    for key in ("provider", "device"):
        takers = [name for name, own in BACKENDS.items() if own.hardware_option == key]
        is_inherited = key not in given and backend != inherited.get("backend")
        if (backend not in takers or is_inherited) and options.pop(key, None) is not None:
            if key in given:
                listed = " or ".join(f"`backend: {name}`" for name in takers)
                raise document.error((*address, key), f"only {listed} takes `{key}`")
    lowers = action == "task_emit" and backend_named(backend).is_native
    _check_passes(options.get("passes") or [], lowers, document, (*address, "passes"))
    return options


def _check_passes(names: list[str], lowers: bool, document: Document, address: Address) -> None:
    if not names:
        return
    from anfjit.passes.catalog import GRAPH_PASSES, KERNEL_PASSES, LOOP_PASSES, PASS_NAMES

    for i, name in enumerate(names):
        level = "graph" if name in GRAPH_PASSES else "loop" if name in LOOP_PASSES else "kernel"
        has_kernels = "find_kernels" in names[:i]
        if name not in PASS_NAMES:
            level = "kernel" if has_kernels else "graph"
        if name not in PASS_NAMES and not plugins.names_code("pass", name):
            valid = [*(PASS_NAMES if lowers else GRAPH_PASSES), *plugins.installed("pass")]
            problem = unknown("pass", name, valid)
        elif level != "graph" and not lowers:
            problem = (
                f"`{name}` is a {level} pass: only `task_emit` with `backend: native` runs those"
            )
        elif level != "loop" and i and names[i - 1] in LOOP_PASSES:
            problem = f"the {level} pass `{name}` must come before the loop pass `{names[i - 1]}`"
        elif level == "graph" and has_kernels:
            problem = f"the graph pass `{name}` must come before `find_kernels`"
        elif name in KERNEL_PASSES and (name == "find_kernels") == has_kernels:
            problem = "`find_kernels` must come once, before the other kernel passes"
        else:
            continue
        raise document.error((*address, i), problem)
