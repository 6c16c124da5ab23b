"""Names a value of the type `object` for a message. That type has no class, but the value has."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from anfjit.ir.errors import CompileError
from anfjit.ir.types import contents, records
from anfjit.ir.types.abstract import OBJECT, Container, Tuple, parts_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import abstract_of

UNNAMED = "a Python object"  # stands in a reason until the value has been seen
_MAX_SEARCHED = 10_000


def describe(value: Any) -> str:
    cls = type(value)
    if cls is np.ndarray:
        if abstract_of(np.empty(0, value.dtype)) != OBJECT:
            return f"a self-overlapping {value.dtype} array"
        return f"{'an' if value.dtype.kind == 'O' else 'a'} {value.dtype} array"
    if cls is int:
        return "an `int` of more than 64 bits"
    public = [x for x in str(cls.__module__).split(".") if x[:1] != "_" and x != "builtins"]
    return f"a `{'.'.join([*public, cls.__name__])}`"


def _opaque_parts(root: Any, name: str) -> Iterator[tuple[Any, str]]:
    """Each with an expression that gives it."""
    pending = [(root, name)]
    for value, path in itertools.islice(pending, _MAX_SEARCHED):
        if (kind := abstract_of(value)) == OBJECT:
            yield value, path
        elif OBJECT not in parts_of(kind):
            continue
        elif isinstance(kind, Tuple):
            pending += [(x, f"{path}[{at}]") for at, x in enumerate(records.fields(value))]
        elif isinstance(kind, Container) and kind.kind == Kind.INSTANCE and type(value) is not dict:
            fields = zip(kind.label.names, contents.items_of(kind, value)[0])
            pending += [(x, f"{path}.{field}") for field, x in fields]
        elif isinstance(kind, Container):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            pending += [(x, f"{path}[{key!r}]") for key, x in items]


def name_culprit(error: CompileError, root: Any, name: str, role: str, steps: str) -> None:
    """Say what the opaque part of `root` is. `steps` lead to it, as far as they are known."""
    parts = list(_opaque_parts(root, name))
    parts = [part for part in parts if part[1].endswith(steps)] or parts
    error.origin = f"it comes from the {role} `{name}`"
    if len(kinds := {describe(value) for value, _ in parts}) != 1:
        return
    what, path = kinds.pop(), parts[0][1]
    if UNNAMED not in error.reason:
        error.origin = f"`{path}` is {what}, and comes from the {role} `{name}`"
    elif path != name:
        error.origin += f", as `{path}`"
    error.reason = error.reason.replace(UNNAMED, what, 1)
    error.args = (error.reason,)
    if type(parts[0][0]) is np.ndarray:
        error.hint = "convert it first, as with `.astype(np.float32)` or `.copy()`"


def with_arguments(
    error: CompileError, names: Sequence[str], values: Sequence[Any]
) -> CompileError:
    """The error, in terms of the call's own arguments."""
    if error.culprit is None:
        return error
    (position, steps), error = error.culprit, copy.copy(error)
    error.culprit = None
    name_culprit(error, values[position], names[position], "parameter", steps)
    return error
