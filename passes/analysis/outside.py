"""The effects that a caller can see, and what it takes to undo them for Python to redo the call.

Stores to Python's containers are not among them: native code holds those back until it ends.
"""

from __future__ import annotations

import operator
from collections.abc import Collection, Hashable, Iterator
from typing import Any

from anfjit.ir import prim
from anfjit.ir.abi.undo import READ, WRITTEN
from anfjit.ir.errors import Precaution
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, all_nodes
from anfjit.ir.primitive import Primitive, Result
from anfjit.ir.types.abstract import OBJECT, OUTSIDE, Container, has_memory, parts_of
from anfjit.ir.types.values import External, known_value
from anfjit.passes.analysis.alias import CALLER, NO_ROOTS, Aliases
from anfjit.passes.analysis.iterators import closing_handler, loop_that_replaces_keys
from anfjit.passes.analysis.ranges import Risk, risk_after
from anfjit.passes.parse import intrinsics

ITEMS = "[]"  # stands for the place of an array in any container but an instance
_PURE = (str.format, intrinsics.format_text, intrinsics.caused_by, operator.mod, type, getattr)


def input_place(node: Node) -> Hashable:
    return id(node.value) if isinstance(node, ValueNode) else node


def calls_with_effects(top: FuncGraph) -> frozenset[CNode]:
    """The calls that cannot be undone, such as `print` and the collectives."""
    calls = (node for node in all_nodes(top) if node.traits.is_irreversible)
    return frozenset(node for node in calls if not _is_pure(node))


def _is_pure(call: CNode) -> bool:
    function = getattr(call.inputs[1], "value", None) if call.callee is prim.py_call else None
    return any(function is pure for pure in _PURE)


def take_precautions(top: FuncGraph, tolerated: Risk) -> None:
    """Refuse a function that Python does better to host, though it could be compiled whole."""
    nodes = list(all_nodes(top))
    for node in nodes:
        constants = (x.value for x in node.inputs if isinstance(x, ValueNode))
        if any(isinstance(value, External) and value.is_cache for value in constants):
            raise Precaution("only Python can use what this function has cached", node.span)
    if handler := closing_handler(top):
        raise Precaution("only Python can close a generator", handler.span)
    if loop := loop_that_replaces_keys(top):
        raise Precaution("this loop may replace the keys of the dict that it goes over", loop.span)
    if not (calls := [node for node in nodes if node.callee is prim.py_call]):
        return
    inputs = (*top.parameters, *(x for node in nodes for x in node.inputs))
    if any(OBJECT in parts_of(node.type) for node in inputs if not isinstance(node, CNode)):
        for call in calls:  # which might look at a container whose proxy has changed
            if any(OBJECT in parts_of(operand.type) for operand in call.operands):
                raise Precaution("formatting this object runs its own code", call.span)
    printing = [call for call in calls if not _is_pure(call)]
    if risk_after(top, printing)[0] > tolerated:
        raise Precaution("an integer may pass 64 bits after this", printing[0].span)


class OutsideEffects:
    """Those of a function, and the risk of having to undo each kind if `undoes` allows that."""

    def __init__(self, top: FuncGraph, aliases: Aliases, undoes: bool) -> None:
        origins = Origins(top) if CALLER in aliases.written else None
        self.undoes = undoes
        self.calls = calls_with_effects(top)
        self.stores = frozenset(origins.stores if origins else ())
        self.after_stores, self.undoable = risk_after(top, self.stores if undoes else ())
        self._uses = origins.uses(self.undoable) if origins else {}
        printing = [call for call in self.calls if call.callee is prim.py_call and undoes]
        # Where it seems sure, `take_precautions` has found that to be a false alarm.
        self.after_calls = min(risk_after(top, printing)[0], Risk.IF_LARGE_INPUT)

    def to_save(self, place: Hashable) -> int:
        """The use of the arrays from a place, if saving has to know of them; else 0."""
        use = self._uses.get(place, 0) if self.after_stores else 0
        return use if use & WRITTEN or WRITTEN in self._uses.values() else 0


class Origins(Aliases):
    """Tells the caller's arrays apart by their *places*: an input, a field's name, or ITEMS."""

    _KEPT_AT_FIRST = NO_ROOTS

    def __init__(self, top: FuncGraph) -> None:
        super().__init__(top)
        self._read: set[Hashable] = set()
        self.stores: dict[CNode, set[Hashable]] = {}  # to the caller's arrays, with their places
        for node in all_nodes(top):
            if isinstance(node.callee, Primitive) and not _is_container_access(node):
                overwrites = node.callee is prim.store or node.callee is prim.assign
                for operand in node.operands[overwrites:] if node.callee.reads else ():
                    self._read |= self._places(operand)
                if node.callee.writes and (places := self._places(node.inputs[1])):
                    self.stores[node] = places

    def uses(self, stores: Collection[CNode]) -> dict[Hashable, int]:
        """Whether each place is read, and whether one of these stores writes to it."""
        written = set().union(*(self.stores[node] for node in stores))
        return {
            place: READ * (place in self._read) | WRITTEN * (place in written)
            for place in self._read | written
        }

    def _places(self, node: Node) -> set[Hashable]:
        return {root for root in self.roots(node) if not isinstance(root, CNode)}

    def _from_caller(self, node: Node) -> frozenset[Any]:
        return frozenset({input_place(node)})

    def _results(self, node: CNode) -> Iterator[Any]:
        yield from super()._results(node)
        if (
            _is_container_access(node)
            and node.callee.result is Result.CONTENTS
            and has_memory(node.type)
        ):
            if OUTSIDE in getattr(node.inputs[1].type, "sites", ()):
                is_field = node.callee is prim.field_get
                yield frozenset({known_value(node.inputs[2].type) if is_field else ITEMS})


def _is_container_access(node: CNode) -> bool:
    is_plain = isinstance(node.callee, Primitive) and not node.callee.opaque
    return is_plain and len(node.inputs) > 1 and isinstance(node.inputs[1].type, Container)
