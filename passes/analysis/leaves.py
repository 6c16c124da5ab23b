"""Values as sets of leaves: the floats, arrays, containers and objects in their records and unions.

A leaf is named by a path of families and positions, which a value keeps when its type widens.
Packing and unpacking records therefore moves leaves about, and makes no new ones.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, TypeAlias

from anfjit.ir.graph import CNode, Node
from anfjit.ir.types.abstract import (
    NEVER,
    Abstract,
    Array,
    Container,
    Object,
    Scalar,
    Tuple,
    Union,
    members_of,
)
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.lattice import family
from anfjit.passes.analysis.cache import cached_by_type

Path: TypeAlias = tuple[Hashable, ...]
KEY = ("key",)  # in place of a field's name: the keys of a dict or set
ITEM = ("item",)  # the items of a list, or the values of a dict


@cached_by_type
def leaf_types(abstract: Abstract) -> dict[Path, Abstract]:
    found: dict[Path, Abstract] = {}
    for member in members_of(abstract):
        if isinstance(member, Tuple):
            for position, item in enumerate(member.items):
                prefix = family(member), position
                found |= {prefix + path: leaf for path, leaf in leaf_types(item).items()}
        elif isinstance(member, Array | Container | Object) or is_inexact(member):
            found[family(member),] = member
    return found


def is_inexact(abstract: Abstract) -> bool:
    return isinstance(abstract, Array | Scalar) and abstract.dtype.kind in "fc"


def is_certain(abstract: Abstract, path: Path) -> bool:
    """Whether every value of the type has this leaf."""
    while len(path) > 1 and isinstance(abstract, Tuple):
        abstract, path = abstract.items[path[1]], path[2:]  # type: ignore[call-overload]
    return not isinstance(abstract, Union)


def compartments(container: Container) -> dict[Hashable, Abstract]:
    """What a container holds: by field name, or under KEY and ITEM."""
    item = container.item
    if container.kind not in (Kind.INSTANCE, Kind.DICT, Kind.SET):
        return {ITEM: item}
    names = container.label.names if container.kind == Kind.INSTANCE else (KEY, ITEM)
    return dict(zip(names, item.items if isinstance(item, Tuple) else [NEVER] * len(names)))


def content_types(container: Container) -> dict[Path, Abstract]:
    """The leaves in a container. Each path starts with the name of a compartment."""
    return {
        (name, *path): leaf
        for name, held in compartments(container).items()
        for path, leaf in leaf_types(held).items()
    }


class Mark(Enum):
    """What happens to the leaves of a group."""

    STORED = auto()  # in a container
    PASSED = auto()  # to a function
    JOINED = auto()  # by a branch or loop
    OPTIONAL = auto()  # in a union
    DEAD = auto()  # on some path
    INDEXED = auto()  # in a loop
    RESTRIDED = auto()  # after which the elements of a view may coincide


class Group:
    """Leaves that may be the same memory, or the same place in a container."""

    def __init__(self) -> None:
        self._parent = self
        self.contents: dict[Path, Group] = {}
        self.origins: list[Node] = []  # where its memory is allocated, or comes in
        self.writers: list[CNode] = []
        self.marks: set[Mark] = set()

    @property
    def root(self) -> Group:
        while self._parent is not self:
            self._parent = self._parent._parent
            self = self._parent
        return self

    def content(self, path: Path) -> Group:
        contents = self.root.contents
        if path not in contents:
            contents[path] = Group()
            contents[path].marks.add(Mark.STORED)
        return contents[path].root

    def with_contents(self) -> list[Group]:
        found = [self.root]
        for group in found:
            found += {inner.root for inner in group.contents.values()}.difference(found)
        return found

    def merge(self, other: Group) -> None:
        pending = [(self, other)]
        for a, b in pending:
            a, b = a.root, b.root
            if a is not b:
                b._parent = a
                a.origins += b.origins
                a.writers += b.writers
                a.marks |= b.marks
                for path, inner in b.contents.items():
                    pending.append((a.contents.setdefault(path, inner), inner))


@dataclass(eq=False)
class Leaf:
    """The part of `node` at `path`."""

    node: Node
    path: Path
    type: Any
    _group: Group = field(default_factory=Group)

    @property
    def group(self) -> Group:
        return self._group.root

    @property
    def has_memory(self) -> bool:
        return isinstance(self.type, Array | Container)


Leaves: TypeAlias = dict[Path, Leaf]


def under(leaves: dict[Path, Any], *prefix: Hashable) -> dict[Path, Any]:
    count = len(prefix)
    return {path[count:]: leaf for path, leaf in leaves.items() if path[:count] == prefix}
