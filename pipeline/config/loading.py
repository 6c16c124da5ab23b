"""Turns a pipeline file, and those that it extends, into a checked list of steps."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from anfjit.pipeline.actions import ACTIONS
from anfjit.pipeline.backends import BACKENDS, NATIVE, backend_named
from anfjit.pipeline.config import plugins
from anfjit.pipeline.config.builtin import builtin_paths, looks_like_path
from anfjit.pipeline.config.document import NO_FILE, Address, Document, read_document
from anfjit.pipeline.config.passes import (
    PassEdits,
    check_passes,
    for_backend,
    read_pass,
    unknown_part,
)
from anfjit.pipeline.config.slots import Slots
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
        wanted[plugins.named_in(path, name)] = document.where(("plugins", i))
    return file.name or path.stem, steps, wanted


def step_in_code(action: str, options: dict[str, Any]) -> Step:
    """Checked as an entry of a file is."""
    return _step({action: options}, NO_FILE, ())


def changed(step: Step, given: Any, document: Document = NO_FILE, address: Address = ()) -> Step:
    """Options that are not named keep their values."""
    if step.function is not None:
        return replace(step, options={**step.options, **given})
    options = _options(step.action, given, document, address, step.options)
    return Step(step.action, options, document.where(address))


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
    steps, changes = list(base), dict(file.change or {})
    for name in [name for name in changes if name in [step.action for step in base]]:
        change = changes.pop(name), document, ("change", name)
        steps = [changed(step, *change) if step.action == name else step for step in steps]

    # The slots hold places in `steps`, whose passes are edited alongside.
    actions: Slots[int | Step] = Slots((step.action, i) for i, step in enumerate(steps))
    passes = PassEdits(steps, document)

    def is_pass(name: str, address: Address) -> bool:
        if name not in actions.names and not passes.places(name):
            raise document.error(address, unknown_part(name, steps))
        return name not in actions.names

    for name, given in changes.items():
        if is_pass(name, ("change", name)):
            options = _checked("user", {} if given is None else given, document, ("change", name))
            passes.change(name, options.root, ("change", name))
    inherited = PassEdits(base, document)
    for i, name in enumerate(file.drop or []):
        # `change` may have taken it away already, with its back end.
        if inherited.places(name) or is_pass(name, ("drop", i)):
            passes.drop(name, ("drop", i))
        for held in actions.holding(name):
            held.clear()
    for i, entry in enumerate(file.insert or []):
        insertion = _checked("insertion", entry, document, ("insert", i))
        if (insertion.action is None) == (insertion.pass_ is None):
            raise document.error(("insert", i), "give exactly one of `action` and `pass`")
        if (insertion.before is None) == (insertion.after is None):
            raise document.error(("insert", i), "give exactly one of `before` and `after`")
        side = "before" if insertion.after is None else "after"
        anchor = getattr(insertion, side)
        if is_pass(anchor, ("insert", i, side)) != (insertion.pass_ is not None):
            message = "an `action` goes beside an action, and a `pass` beside a pass"
            raise document.error(("insert", i, side), f"{message}, such as `optimize.inline`")
        if insertion.pass_ is None:
            step = _step(insertion.action, document, ("insert", i, "action"))
            actions.insert(step.action, step, side, anchor)
        else:
            passes.insert(insertion.pass_, side, anchor, ("insert", i, "pass"))
    steps = passes.steps()
    return [steps[item] if isinstance(item, int) else item for item in actions.items]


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
    options = _options(name, options, document, (*address, name), {})
    name = name if name in ACTIONS else plugins.named_in(document.path, name)
    return Step(name, options, document.where(address))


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
    if backend not in BACKENDS:
        options["backend"] = plugins.named_in(document.path, backend)
    for key in ("provider", "device"):
        takers = [name for name, own in BACKENDS.items() if own.hardware_option == key]
        is_inherited = key not in given and backend != inherited.get("backend")
        if (backend not in takers or is_inherited) and options.pop(key, None) is not None:
            if key in given:
                listed = " or ".join(f"`backend: {name}`" for name in takers)
                raise document.error((*address, key), f"only {listed} takes `{key}`")
    old, new = backend_named(inherited.get("backend", NATIVE.name)), backend_named(backend)
    address += ("passes",)
    if given.get("passes"):
        entries = enumerate(given["passes"])
        options["passes"] = [read_pass(x, document, (*address, i)) for i, x in entries]
    elif "passes" not in given and options.get("passes") is not None and old != new:
        options["passes"] = for_backend(options["passes"], old, new)
    lowers = action == "task_emit" and new.is_native
    check_passes(options.get("passes") or [], lowers, document, address)
    return options
