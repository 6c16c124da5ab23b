"""How the lower layers know cells and parameters.

Each is a constant in compiled code, as a module is, and its attributes are read under guards. So
is a list or dict that holds them.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar

import numpy as np

MODE = "training"  # the attribute of a cell whose values are separate phases
AWAY = "_residence"  # what a weight has in place of its `value` while on a device, or sharded
_LOOKED_AT = 8  # items, and levels of nesting


class Model:
    """The base of `Cell` and of `Parameter`."""

    __slots__ = ("__dict__", "__weakref__")
    _never_compiled_in: ClassVar[tuple[str, ...]] = ()  # attributes, while they hold floats


class Weight(Model):
    """It stands for the array in its `value`."""

    __slots__ = ()
    value: Any
    name: str
    trainable: bool

    def at_home(self, default: Any = None) -> Any:
        """Its array, with the present numbers in it."""
        if (residence := vars(self).get(AWAY)) is not None:
            residence.recall(self)
        return vars(self).get("value", default)

    def for_type(self, default: Any = None) -> Any:
        """An array of its type. If it is away it stays there, so the numbers mean nothing."""
        residence = vars(self).get(AWAY)
        return vars(self).get("value", default if residence is None else residence.array)

    def overwrite(self, numbers: Any) -> None:
        """As `value[...] = numbers`. Nothing else sees an array that is away, so it is replaced."""
        if "value" not in vars(self):
            self.value = np.empty_like(self.for_type())
        self.value[...] = numbers

    def numbers(self) -> Any:
        """Its present numbers, to be read at once. Shards stay as they are."""
        residence = vars(self).get(AWAY)
        return self.value if residence is None or "value" in vars(self) else residence.numbers()


def holds_models(value: Any, depth: int = _LOOKED_AT) -> bool:
    """Judged by the first items, since every call asks this of every list that it is given."""
    kind = type(value)
    if kind is dict and all(type(key) is str for key in itertools.islice(value, _LOOKED_AT)):
        value = value.values()
    elif kind is not list and kind is not tuple:
        return isinstance(value, Model)
    items = itertools.islice(value, depth)
    return any(holds_models(item, depth // 2) for item in items)


def members(owner: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(owner, Model):
        return () if isinstance(owner, Weight) else vars(owner).items()
    if isinstance(owner, dict):
        return owner.items()
    return enumerate(owner) if isinstance(owner, list | tuple) else ()


def walk(root: Any, notice: Callable[[Any], None] | None = None) -> Iterator[tuple[str, Model]]:
    """Each cell and parameter once, with its first dotted name, in the order of definition.

    `notice` is told of all that is looked into.
    """
    pending, seen = [("", root)], set()
    while pending:
        name, owner = pending.pop()
        if id(owner) in seen:
            continue
        seen.add(id(owner))
        if isinstance(owner, Model):
            yield name, owner
        if notice is not None:
            notice(owner)
        inside = [pair for pair in members(owner) if isinstance(pair[1], _WALKED)]
        pending += [(f"{name}.{key}" if name else str(key), item) for key, item in inside[::-1]]


_WALKED = Model, list, tuple, dict


def weights_of(root: Any, notice: Callable[[Any], None] | None = None) -> dict[str, Weight]:
    """All the parameters. Each takes the name that the outermost cell so far has given it."""
    found = {name: own for name, own in walk(root, notice) if isinstance(own, Weight)}
    for name, weight in found.items():
        if not weight.name or name.endswith(f".{weight.name}"):
            weight.name = name
    return found
