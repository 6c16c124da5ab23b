"""Each kind of container as the Python object that it stands for."""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass, replace
from typing import Any

from anfjit.ir.types import classes, fields
from anfjit.ir.types.abstract import NEVER, Abstract, Const, Container, Tuple
from anfjit.ir.types.kinds import Kind

# A "sequence" is a tuple whose length is known only at run time. A cell is a list of one item.
CLASSES: dict[str, type] = {
    Kind.LIST: list,
    Kind.CELL: list,
    Kind.DEQUE: deque,
    Kind.DICT: dict,
    Kind.SET: set,
    Kind.SEQUENCE: tuple,
}


@dataclass(frozen=True)
class ContainerSubclass:
    """The label of a deque, a frozenset, or a subclass of `dict`."""

    cls: type
    option: Any  # `maxlen` or `default_factory`

    @staticmethod
    def of(container: Any) -> ContainerSubclass:
        name = "maxlen" if type(container) is deque else "default_factory"
        return ContainerSubclass(type(container), getattr(container, name, None))

    def describes(self, container: Any) -> bool:
        return ContainerSubclass.of(container) == self

    def create(self) -> Any:
        if self.option is None:
            return self.cls()
        return deque(maxlen=self.option) if self.cls is deque else self.cls(self.option)

    def __repr__(self) -> str:
        return self.cls.__name__


FROZEN = ContainerSubclass(frozenset, None)
SUBCLASSES: dict[Any, Kind] = {
    **dict.fromkeys((defaultdict, Counter, OrderedDict), Kind.DICT),
    deque: Kind.DEQUE,
    frozenset: Kind.SET,
}


@dataclass(eq=False)
class RecursiveType:
    """Stands in a type for the contents of an instance or cell that may hold its own kind."""

    key: tuple[Any, ...]
    contents: Abstract | None = None  # once the specialiser has settled them

    def __repr__(self) -> str:
        return "linked"


def recursive_type_of(abstract: Abstract) -> RecursiveType | None:
    item = abstract.item if isinstance(abstract, Container) else None
    return item.value if isinstance(item, Const) and isinstance(item.value, RecursiveType) else None


def is_back_reference(abstract: Abstract) -> bool:
    """In the type of a value from Python: an instance inside another of its own class."""
    return (
        isinstance(abstract, Container)
        and abstract.kind == Kind.INSTANCE
        and abstract.item == NEVER
    )


def class_of(kind: Container) -> type:
    return CLASSES[kind.kind] if kind.label is None else kind.label.cls


def in_declared_order(kind: Container) -> Container:
    """A file may list an instance's fields by the alphabet, which is not how values are typed."""
    label, item = kind.label, kind.item
    if not isinstance(label, classes.Fields) or list(label.names) != sorted(label.names):
        return kind
    declared = [name for name in classes.declared_fields(label.cls) or () if name in label.names]
    names = tuple(dict.fromkeys((*declared, *label.names)))
    if isinstance(item, Tuple) and len(item.items) == len(names):
        item = Tuple(tuple(item.items[label.names.index(name)] for name in names))
    return replace(kind, item=item, label=classes.Fields(label.cls, names))


def create(kind: Container) -> Any:
    if isinstance(kind.label, ContainerSubclass):
        return kind.label.create()
    cls: Any = class_of(kind)
    return cls.__new__(cls) if kind.kind == Kind.INSTANCE else cls()


def build(kind: Container, items: list[Any]) -> Any:
    if kind.kind == Kind.SEQUENCE:
        return tuple(items)
    if kind.label == FROZEN:
        return frozenset(key for (key,) in items)
    refill(kind, container := create(kind), items)
    return container


def items_of(kind: Container, container: Any) -> list[Any]:
    """A dict's items are pairs, a set's are tuples of one key, and an instance has one item."""
    match kind.kind:
        case Kind.DICT:
            return list(container.items())
        case Kind.SET:
            return [(key,) for key in container]
        case Kind.INSTANCE:
            return [tuple(fields.read_field(container, name) for name in kind.label.names)]
    return list(container)


def refill(kind: Container, container: Any, items: list[Any]) -> None:
    """The inverse of `items_of`."""
    if kind.kind == Kind.INSTANCE:
        for name, value in zip(kind.label.names, items[0], strict=True):
            fields.write_field(container, name, value)
    elif kind.kind == Kind.LIST:
        container[:] = items
    elif kind.kind == Kind.DEQUE:
        container.clear()
        container.extend(items)
    elif kind.kind == Kind.DICT:
        container.clear()
        (OrderedDict if type(container) is OrderedDict else dict).update(container, items)
    elif kind.label != FROZEN:  # the keys that stay keep their places, and so their order
        keys = [key for (key,) in items]
        container.difference_update(container.difference(keys))
        container.update(keys)
