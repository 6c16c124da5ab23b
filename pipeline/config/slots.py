"""A list of named items, edited by name."""

from collections.abc import Iterable
from typing import Generic, TypeVar

T = TypeVar("T")


class Slots(Generic[T]):
    """A dropped item leaves its slot, so that another can be inserted in its place."""

    def __init__(self, named: Iterable[tuple[str, T]]) -> None:
        self._slots = [(name, [item]) for name, item in named]
        self._inserted_after: dict[str, str] = {}

    @property
    def names(self) -> list[str]:
        return [name for name, _ in self._slots]

    @property
    def items(self) -> list[T]:
        return [item for _, held in self._slots for item in held]

    def holding(self, name: str) -> list[list[T]]:
        """The slots of that name, each a list of one item or none, to be edited in place."""
        return [held for own, held in self._slots if own == name]

    def insert(self, name: str, item: T, side: str, anchor: str) -> None:
        """Before the first slot of a name, or after the last."""
        names = self.names
        places = [place for place, own in enumerate(names) if own == anchor]
        place = places[0] if side == "before" else places[-1] + 1
        if side == "after":  # several after one slot keep the order in which they are written
            while place < len(names) and self._inserted_after.get(names[place]) == anchor:
                place += 1
            self._inserted_after[name] = anchor
        self._slots.insert(place, (name, [item]))
