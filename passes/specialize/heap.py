"""What containers hold, which is learnt over several rounds from the stores to them.

The type of an instance or cell that holds its own kind, as in a tree, would have no end. So the
next attempt gives them all one site, and a type that only names it (`contents.RecursiveType`).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from anfjit.ir.errors import CompileError
from anfjit.ir.graph import FuncGraph, Node, ValueNode, all_nodes
from anfjit.ir.source import Span
from anfjit.ir.types.abstract import (
    NONE,
    OBJECT,
    OUTSIDE,
    UNBOUND,
    Abstract,
    Const,
    Container,
    Site,
    Tuple,
    Union,
    has_containers,
    has_memory,
    parts_of,
)
from anfjit.ir.types.classes import Fields, declared_fields
from anfjit.ir.types.contents import RecursiveType, is_back_reference, recursive_type_of
from anfjit.ir.types.fields import is_behind_descriptor
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.lattice import HoldsItself, join, join_all, widen
from anfjit.ir.types.typed_dicts import Keys, as_plain, is_typed_dict, without_typed_dicts
from anfjit.ir.types.values import External, Held, abstract_of
from anfjit.passes.resolve.reads import Reader
from anfjit.passes.resolve.symbols import MISSING

# Of the body of a loop over a typed dict. Many are made only if a plain dict will not do.
_FEW_COPIES, _MOST_COPIES = 32, 512


@dataclass
class Choices:
    """How containers are held. An attempt that finds a choice wanting changes it for the next."""

    has_typed_dicts: bool
    plain_dicts: set[Keys] = field(default_factory=set)  # by their keys
    # The keys of the sites whose containers must be Python's own objects, and why.
    shared: dict[object, CompileError] = field(default_factory=dict)
    links: dict[object, RecursiveType] = field(default_factory=dict)
    added_fields: dict[type, tuple[str, ...]] = field(default_factory=dict)
    is_dict_in_question: bool = False  # whether `has_typed_dicts` has decided anything
    unrolls_more: bool = False
    is_unrolling_in_question: bool = False
    aliased_dicts: set[Keys] = field(default_factory=set)  # see `Heap.aliased_dicts`

    def alternatives(self) -> Iterator[Choices]:
        """What to start from next, if these have led to a refusal."""
        if self.is_unrolling_in_question:
            yield Choices(self.has_typed_dicts, unrolls_more=True)
        if self.is_dict_in_question:
            yield Choices(not self.has_typed_dicts, unrolls_more=not self.has_typed_dicts)

    def allows_copies(self, count: int) -> bool:
        self.is_unrolling_in_question |= _FEW_COPIES < count <= _MOST_COPIES
        return count <= (_MOST_COPIES if self.unrolls_more else _FEW_COPIES)

    def field_names(self, cls: type, known: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*known, *self.added_fields.get(cls, ()))))

    def allows_typed_dict(self, keys: Keys) -> bool:
        """A dict that is to be plain is so from its first key on."""
        self.is_dict_in_question = True
        return self.has_typed_dicts and all(own[: len(keys)] != keys for own in self.plain_dicts)


class Heap:
    """One round's view. `sites` lasts for an attempt."""

    def __init__(self, reader: Reader, sites: dict[object, Site], choices: Choices) -> None:
        self._reader, self.sites, self.choices = reader, sites, choices
        self.shared, self.links = choices.shared, choices.links
        self.assumed_items: dict[Site, Abstract] = {}
        self._outside: dict[int, tuple[Any, Node]] = {}

    @property
    def is_settled(self) -> bool:
        return all(site.item == item for site, item in self.assumed_items.items())

    def site(self, *key: object) -> Site:
        site = self.sites.setdefault(key, Site())
        self.assumed_items.setdefault(site, site.item)
        return site

    def adopt(self, abstract: Abstract) -> Abstract:
        """Give sites to the containers in a value from Python, so that they can widen too.

        Two of one type share a site, since they may be one object.
        """
        match abstract := self._with_added_fields(abstract):
            case Tuple(items=items):
                guard_iteration(self._reader, abstract.kind, abstract.label)
                return replace(abstract, items=tuple(map(self.adopt, items)))
            case Union(members=members):
                return join_all(map(self.adopt, members))
            case Container(kind=kind) if OUTSIDE in self.shared and kind != Kind.SEQUENCE:
                return OBJECT
            case Container(label=label) if is_typed_dict(abstract) and self._is_data(abstract):
                return self.adopt(as_plain(abstract, deep=not self.choices.has_typed_dicts))
            case Container(kind=kind, label=label) if recursion_key((kind, label)) in self.links:
                return self._adopt_linked(abstract)
            case Container() if is_back_reference(abstract):
                raise HoldsItself(abstract)
            case Container(item=item, sites=sites) if sites == {OUTSIDE}:
                site, adopted = self.sites.setdefault(abstract, Site()), self.adopt(item)
                site.item = join(site.item, adopted)
                self.assumed_items.setdefault(site, site.item)
                return replace(abstract, item=site.item, sites=frozenset({site, OUTSIDE}))
        return abstract

    def _with_added_fields(self, abstract: Abstract) -> Abstract:
        """Until it is assigned, such a field shows what the class has under its name."""
        if not (isinstance(abstract, Container) and isinstance(label := abstract.label, Fields)):
            return abstract
        names, item = self.choices.field_names(label.cls, label.names), abstract.item
        if isinstance(item, Tuple):
            added = names[len(label.names) :]
            item = Tuple((*item.items, *(self._class_value(label.cls, name) for name in added)))
        return replace(abstract, item=item, label=Fields(label.cls, names))

    def _class_value(self, cls: type, name: str) -> Abstract:
        member = self._reader.member(cls, name)
        is_hidden = member is MISSING or is_behind_descriptor(cls, name)
        return Const(UNBOUND) if is_hidden else abstract_of(member)

    def aliased_dicts(self, graph: FuncGraph) -> set[Keys]:
        """The caller's typed dicts that may also be reached as plain ones, if either is changed.

        So it is with `f(graph["a"], graph)`. Native code gives up a call in which that happens.
        """
        given = {kind: site for kind, site in self.sites.items() if isinstance(kind, Container)}
        pairs = [
            (typed.label.names, {given[typed], given[plain]})
            for plain in given
            if plain.kind == Kind.DICT
            for typed in filter(is_typed_dict, given)
            if without_typed_dicts(typed) == without_typed_dicts(plain)
        ]
        nodes = all_nodes(graph) if pairs else ()
        targets = (x.type for node in nodes if node.traits.writes for x in node.operands[:1])
        written = {site for kind in targets for site in getattr(kind, "sites", ())}
        return {keys for keys, sites in pairs if sites & written}

    def _is_data(self, typed: Container) -> bool:
        return typed.sites == {OUTSIDE} and not self.choices.allows_typed_dict(typed.label.names)

    def _adopt_linked(self, instance: Container) -> Abstract:
        link, label = self.links[recursion_key((Kind.INSTANCE, instance.label))], instance.label
        own = self.choices.field_names(label.cls, declared_fields(label.cls) or ())
        if link.key in self.shared or label.names != own:
            return OBJECT
        if recursive_type_of(instance) is None:
            site = self.site(*link.key)
            site.item = join(site.item, widen(self.adopt(instance.item)))
        self.site("outside", *link.key).item = NONE
        return replace(instance, item=Const(link), sites=frozenset({OUTSIDE}))

    def outside(self, node: ValueNode) -> Node:
        if not has_memory(node.type):
            return node
        value = node.value
        if id(value) not in self._outside:
            key, read = (
                (value.key, value.read) if isinstance(value, External) else ("", Held(value))
            )
            adopted = self.adopt(node.type)
            twin = node if adopted == node.type else ValueNode(External(key, read, adopted))
            self._outside[id(value)] = value, twin
        return self._outside[id(value)][1]

    def outside_containers(self) -> list[ValueNode]:
        """The constants with containers that this round has met, whether or not code uses them."""
        nodes = (node for _, node in self._outside.values() if isinstance(node, ValueNode))
        return [x for x in nodes if has_containers(x.type)]

    def refresh(self, node: Node) -> None:
        """Let a container's node catch up with its sites, so that this round gets further."""
        known = node.abstract
        if isinstance(known, Container) and not isinstance(node, ValueNode):
            learnt = [site.item for site in known.sites if site is not OUTSIDE]
            node.abstract = replace(known, item=join_all([known.item, *learnt]))

    def break_cycle(self, found: HoldsItself, span: Span | None) -> None:
        """Add links, or refuse if there is no instance or cell on the way round."""
        cycle = (
            part
            for part in parts_of(found.container)
            if isinstance(part, Container) and found.container.is_among(parts_of(part))
        )
        sites = {
            site for part in cycle if part.kind in (Kind.INSTANCE, Kind.CELL) for site in part.sites
        }
        keys = [key for key, site in self.sites.items() if site in sites]
        keys += [found.container] * is_back_reference(found.container)
        # The site of a container from Python goes by its type.
        made: list[Any] = [
            (key.kind, key.label) if isinstance(key, Container) else key for key in keys
        ]
        fresh = {recursion_key(key) for key in made} - self.links.keys()
        if not fresh:
            kind = found.container.kind
            raise CompileError(
                f"cannot compile a {kind} that holds its own kind, to any depth", span
            )
        self.links.update({key: RecursiveType(key) for key in fresh})


def recursion_key(key: tuple[Any, ...]) -> tuple[Any, ...]:
    """The sites that become one if any is linked: a class's, or those of one variable's cell."""
    kind, label, *path = key
    cls = getattr(label, "cls", label)
    return (kind, label if cls is dict else cls, *(path[-1:] if kind == Kind.CELL else ()))


def guard_iteration(reader: Reader, kind: Kind, label: Any) -> None:
    """A named tuple's other special methods are looked up, and so guarded, at each use."""
    if kind == Kind.TUPLE and isinstance(label, type):
        reader.builtin_member(label, "__iter__")
