"""Steps of Python's semantics that have no function of their own. The parser calls these."""

from __future__ import annotations

import contextlib
import itertools
import types
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from anfjit.ir.types.abstract import UNBOUND


def check_bound(value: Any, name: str, is_local: bool = True) -> Any:
    if value is UNBOUND:
        raise unbound_error(name, is_local)
    return value


def unbound_error(name: str, is_local: bool) -> NameError:
    cls, scope = (UnboundLocalError, "local") if is_local else (NameError, "free")
    return cls(f"cannot access {scope} variable '{name}' where it is not associated with a value")


def unpack(values: Iterable[Any], count: int) -> tuple[Any, ...]:
    """The right side of `a, b = values`."""
    items = tuple(itertools.islice(values, count + 1))
    if len(items) > count:
        raise ValueError(f"too many values to unpack (expected {count})")
    if len(items) < count:
        raise ValueError(f"not enough values to unpack (expected {count}, got {len(items)})")
    return items


def format_text(template: str, *values: Any) -> str:
    """An f-string."""
    return template.format(*values)


def unpack_starred(values: Iterable[Any], before: int, after: int) -> tuple[Any, ...]:
    """The right side of `a, *b, c = values`."""
    items = list(values)
    if len(items) < before + after:
        raise ValueError(f"not enough values to unpack (expected at least {before + after})")
    stop = len(items) - after
    return *items[:before], items[before:stop], *items[stop:]


def join_tuples(*parts: tuple[Any, ...]) -> tuple[Any, ...]:
    """A tuple display with `*` in it."""
    return tuple(itertools.chain(*parts))


@dataclass(frozen=True, eq=False)
class Display:
    """A list, set or dict as it is written. Its items, or pairs, are constants and displays."""

    cls: type
    items: tuple[Any, ...]


def literal(value: Any) -> Any:
    if type(value) is Display:
        return value.cls(map(literal, value.items))
    return tuple(map(literal, value)) if type(value) is tuple else value


def in_set_display(keys: tuple[Any, ...], item: Any) -> bool:
    return item in set(keys)


def store_entry(table: dict[Any, Any], entry: tuple[Any, Any]) -> None:
    table[entry[0]] = entry[1]


def frozen_list(items: Iterable[Any]) -> tuple[Any, ...]:
    """A list that only NumPy sees, as a tuple."""
    return tuple(items)


def with_item(items: tuple[Any, ...], key: Any, value: Any) -> tuple[Any, ...]:
    """A store to a list that has become a tuple."""
    changed = list(items)
    changed[key] = value
    return tuple(changed)


def make_dict(*keys_and_values: Any) -> dict[Any, Any]:
    return dict(zip(keys_and_values[::2], keys_and_values[1::2], strict=True))


def or_default(passed: Any, default: Any) -> Any:
    return default if passed is UNBOUND else passed


def enter(manager: Any) -> Any:
    return type(manager).__enter__(manager)


def leave(manager: Any, error: BaseException | None) -> Any:
    details = (None, None, None) if error is None else (type(error), error, error.__traceback__)
    return type(manager).__exit__(manager, *details)


def caused_by(error: Any, cause: Any) -> Any:
    """What `raise error from cause` raises."""
    error, cause = (
        x() if isinstance(x, type) and issubclass(x, BaseException) else x for x in (error, cause)
    )
    if not isinstance(error, BaseException):
        raise TypeError("exceptions must derive from BaseException")
    error.__cause__ = cause
    return error


def always(_: Any) -> bool:
    return True


def is_sequence(subject: Any) -> bool:
    return isinstance(subject, Sequence) and not isinstance(subject, str | bytes | bytearray)


def is_mapping(subject: Any) -> bool:
    return isinstance(subject, Mapping)


def without_keys(mapping: Mapping[Any, Any], *keys: Any) -> dict[Any, Any]:
    return {key: value for key, value in mapping.items() if key not in keys}


def match_argument(subject: Any, cls: type, position: int) -> Any:
    """What a positional sub-pattern of a class pattern is matched against."""
    names = getattr(cls, "__match_args__", None)
    return subject if names is None else getattr(subject, names[position])


def call_spreading(function: Any, marks: tuple[str, ...], /, *given: Any, **named: Any) -> Any:
    """A call in which each argument has its mark in front of it: none, `*`, `**` or `name=`."""
    positional: list[Any] = []
    for stars, value in zip(marks, given, strict=True):
        if stars == "**" or stars.endswith("="):
            named = dict(**named, **(value if stars == "**" else {stars[:-1]: value}))
        else:
            positional.extend(value if stars else [value])
    return function(*positional, **named)


def read_cell(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        raise UnboundLocalError("a variable is read before it is assigned") from None


def write_cell(cell: types.CellType, value: Any) -> None:
    if value is not UNBOUND:
        cell.cell_contents = value
        return
    with contextlib.suppress(ValueError):
        del cell.cell_contents


@dataclass(frozen=True)
class Step:
    """A step that exists only in compiled code, so it can never be left to Python."""

    name: str

    def __repr__(self) -> str:
        return self.name


generator = Step("generator")  # generator(resume, current item)
check_resumable = Step("check_resumable")  # of a generator's state
parent = Step("super")  # parent(class, instance)
module = Step("module")  # module(name), of `sys.modules`
settled_field = Step("settled_field")  # of an f-string: (template, value), safe from later calls
options = Step("options")  # as `make_dict`, for a display that is only ever spread by `**`
# `tuple(x for ...)` gathers a tuple while its loops unroll, and a list once one does not.
unrollable, growable, extended = map(Step, ("unrollable", "growable", "extended"))
# `sum(x for ...)` carries the state of `library.python.summing`.
add_to_sum, finish_sum = Step("add_to_sum"), Step("finish_sum")
# A loop that can be paused: see `library.python.iteration`.
cursor, has_more, item_at, successor = map(Step, ("cursor", "has_more", "item_at", "successor"))
