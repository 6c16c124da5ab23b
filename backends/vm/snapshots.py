"""Copies all that a call on `vm` can reach of its caller's memory, so that it can be undone."""

from __future__ import annotations

import operator
from typing import Any

from anfjit.ir.types import bit_sources, contents, records
from anfjit.ir.types.abstract import Abstract, Array, Container, Tuple, has_memory, members_of
from anfjit.ir.types.fitting import in_family
from anfjit.ir.types.kinds import Kind


class Snapshot:
    def __init__(self) -> None:
        self._saved: dict[int, tuple[Any, Abstract, Any]] = {}

    def add(self, root: Any, abstract: Abstract) -> None:
        pending = [(root, abstract)]
        for value, whole in pending:
            kind = next((m for m in members_of(whole) if in_family(value, m)), None)
            if kind is None or not has_memory(kind) or id(value) in self._saved:
                continue
            if type(value) in bit_sources.CLASSES:
                self._saved[id(value)] = value, kind, bit_sources.state_of(value)
            elif isinstance(kind, Array) and value.flags.writeable:
                self._saved[id(value)] = value, kind, value.copy("K")
            elif isinstance(kind, Tuple) and kind.kind != Kind.STR:
                pending += zip(records.fields(value), kind.items)
            elif isinstance(kind, Container):
                link, items = contents.recursive_type_of(kind), contents.items_of(kind, value)
                self._saved[id(value)] = value, kind, items
                held = link.contents if link and link.contents else kind.item
                pending += [(item, held) for item in items] if has_memory(held) else []

    @property
    def values(self) -> list[Any]:
        return [value for value, _, _ in self._saved.values()]

    def changed_container(self) -> Any:
        """One that no longer holds the same objects, or None."""
        for value, kind, before in self._saved.values():
            if isinstance(kind, Container):
                if _differ(kind, before, contents.items_of(kind, value)):
                    return value
        return None

    def restore(self) -> None:
        for value, kind, before in reversed(self._saved.values()):
            if type(value) in bit_sources.CLASSES:
                bit_sources.set_state(value, before)
            elif not isinstance(kind, Container):
                value[...] = before
            elif _differ(kind, before, contents.items_of(kind, value)):
                contents.refill(kind, value, before)


def _differ(kind: Container, before: list[Any], after: list[Any]) -> bool:
    if kind.kind in (Kind.DICT, Kind.SET, Kind.INSTANCE):
        before, after = ([x for entry in items for x in entry] for items in (before, after))
    return len(before) != len(after) or not all(map(operator.is_, before, after))
