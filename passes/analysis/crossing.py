"""What a call does with the containers that it takes from Python.

Native code works on *proxies* of them. It fetches an item into a proxy when it first touches it,
and at the end commits to Python's object just what it has stored.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, all_nodes
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import OUTSIDE, Abstract, Container, Tuple, parts_of
from anfjit.ir.types.contents import recursive_type_of
from anfjit.ir.types.fields import Globals
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.lattice import same_layout
from anfjit.ir.types.values import known_value
from anfjit.passes.analysis.order import preceding
from anfjit.passes.analysis.outside import OutsideEffects

KEYED = (prim.dict_has, prim.dict_get, prim.dict_set, prim.dict_remove)
_ONLY_STORE = (prim.append, prim.list_set, prim.dict_set, prim.field_set)
_UNTOUCHING = (prim.make_room, prim.same_object, prim.link)


@dataclass(eq=False)
class Use:
    """Of all the containers of one layout."""

    kind: Container
    number: int
    is_linked: bool = False
    is_read: bool = False
    is_written: bool = False
    is_walked: bool = False  # in order, so a table's entries must be fetched in order
    is_whole: bool = False  # something reads it past the primitives, as a key or for Python
    changes_size: bool = False
    is_unique: bool = False  # an object that is reached twice must get one proxy
    fields: set[str] = field(default_factory=set)  # those that are looked up, or known to be absent
    stored: set[str] = field(default_factory=set)


def shown(kind: Container) -> Container:
    """With the type of what it holds, even if it is linked."""
    link = recursive_type_of(kind)
    return kind if link is None or link.contents is None else replace(kind, item=link.contents)


def containers_in(abstracts: Collection[Abstract]) -> Iterator[Container]:
    pending, seen = list(abstracts), set()
    for abstract in pending:
        for part in parts_of(abstract):
            if isinstance(part, Container):
                yield part
                if (link := recursive_type_of(part)) is not None and link not in seen:
                    seen.add(link)
                    pending.append(shown(part).item)


def touched(node: CNode) -> list[int]:
    """The positions of the operands whose contents a primitive uses."""
    callee = node.callee
    if not isinstance(callee, Primitive) or callee.opaque or callee in _UNTOUCHING:
        return []
    if not (callee.reads or callee.writes or callee is prim.follow):
        return []
    count = 1 if callee.keeps or callee in KEYED else len(node.operands)
    return [i for i, x in enumerate(node.operands[:count]) if isinstance(x.type, Container)]


class Crossing:
    def __init__(
        self,
        top: FuncGraph,
        inputs: list[Abstract],
        looked_up: Mapping[type, Collection[str]],
        effects: OutsideEffects,
    ) -> None:
        """`looked_up` has the attributes that the compiler asked each class about."""
        self.uses: list[Use] = []
        self._known: dict[Container, Use | None] = {}
        for kind in containers_in(inputs):
            if OUTSIDE in kind.sites or recursive_type_of(kind):
                self._add(kind)
        for kind in filter(recursive_type_of, containers_in([top.output.type])):
            self._add(kind)
        nodes = list(all_nodes(top)) if self.uses else []
        fetches = {node for node in nodes if self._note(node)}
        for use in self.uses:
            if use.kind.kind == Kind.INSTANCE:
                label = use.kind.label  # a `Globals` has more attributes than its type shows
                use.fields.update(
                    label.names if label.cls is Globals else looked_up.get(label.cls, ())
                )
            elif isinstance(use.kind.item, Tuple) and use.kind.kind in (Kind.DICT, Kind.SET):
                self._need_whole(use.kind.item.items[0])
        compares = any(node.callee in (prim.same_object, prim.identities) for node in nodes)
        written = {use.kind.label and use.kind.label.cls for use in self.uses if use.is_written}
        self.writes_attributes = any(  # perhaps by way of a `__dict__`
            use.is_written and use.kind.kind in (Kind.INSTANCE, Kind.DICT) for use in self.uses
        )
        written.update([dict] * self.writes_attributes)
        for use in self.uses:
            is_plain = use.kind.kind == Kind.INSTANCE and not use.is_linked
            use.is_unique = not is_plain or compares or use.kind.label.cls in written
        # A fetch that meets another type gives up the call, so it must come before any effect.
        # What is saved for undoing a call must all be known at its start, too.
        self.is_lazy = bool(fetches) and not (
            effects.after_stores
            or effects.after_calls
            or preceding(top, effects.calls | effects.stores, fetches)
            or _reads_in_array_loops(top, fetches)
        )
        # To other threads, taking an item out or putting a missing one in must be one step.
        self.keeps_the_gil = any(use.is_read and use.changes_size for use in self.uses)

    def use_of(self, kind: Abstract) -> Use | None:
        if not isinstance(kind, Container) or not (
            OUTSIDE in kind.sites or recursive_type_of(kind)
        ):
            return None
        if kind not in self._known:
            alike = (use for use in self.uses if same_layout(use.kind, shown(kind)))
            self._known[kind] = next(alike, None)
        return self._known[kind]

    def _add(self, kind: Container) -> None:
        if (link := recursive_type_of(kind)) is not None and link.contents is None:
            return
        if self.use_of(kind) is None:
            self._known[kind] = use = Use(shown(kind), len(self.uses), link is not None)
            self.uses.append(use)

    def _note(self, node: CNode) -> bool:
        """Returns whether the node may have to fetch."""
        callee = node.callee
        if callee is prim.raise_ or getattr(callee, "opaque", False):
            self._need_whole(Tuple(tuple(operand.type for operand in node.operands)))
        if callee in KEYED:
            self._need_whole(node.inputs[2].type)
        fetches = False
        for position in touched(node):
            kind = node.type if callee is prim.follow else node.operands[position].type
            if (use := self.use_of(kind)) is None:
                continue
            what, writes = use.kind.kind, callee.writes and position == 0
            use.is_written |= writes
            if callee is prim.follow:
                fetches = use.is_read = True
                continue
            if callee is prim.field_get or callee is prim.field_set:
                (use.stored if writes else use.fields).add(known_value(node.inputs[2].type))
                continue
            is_table = what in (Kind.DICT, Kind.SET)
            reads = callee not in _ONLY_STORE and (callee is not prim.length or is_table)
            use.is_read |= reads or what == Kind.DEQUE
            use.is_walked |= reads and callee not in KEYED and callee is not prim.length
            moves = callee not in (prim.append, prim.list_set) or what == Kind.DEQUE
            use.changes_size |= writes and moves
            fetches |= what != Kind.DEQUE and (reads or is_table)
        return fetches

    def _need_whole(self, abstract: Abstract) -> None:
        for use in filter(None, map(self.use_of, containers_in([abstract]))):
            use.is_whole = use.is_read = use.is_walked = True
            use.fields.update(use.kind.label.names if use.kind.kind == Kind.INSTANCE else ())


def _reads_in_array_loops(top: FuncGraph, fetches: Collection[CNode]) -> bool:
    """Such a nest reads items many times, and a test at each would cost it lanes and threads."""

    def loops(graph: FuncGraph) -> list[CNode]:
        return [node for node in all_nodes(graph) if node.callee is prim.for_range]

    for outer in loops(top):
        if any(node.callee is prim.store for node in all_nodes(outer.regions[0])):
            inner = (
                node for loop in loops(outer.regions[0]) for node in all_nodes(loop.regions[0])
            )
            if any(node in fetches and node.callee is prim.list_get for node in inner):
                return True
    return False
