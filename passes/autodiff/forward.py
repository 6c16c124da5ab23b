"""Forward mode: every active value is shadowed by its tangent."""

from __future__ import annotations

from anfjit.ir import prim
from anfjit.ir.graph import CNode, Node, ValueNode
from anfjit.ir.prim.elementwise import Elementwise, element_type
from anfjit.ir.types.abstract import Array, Scalar
from anfjit.passes.analysis.leaves import Group, Leaf
from anfjit.passes.autodiff import partials
from anfjit.passes.autodiff.activity import is_opaque
from anfjit.passes.autodiff.shadows import Shadowing
from anfjit.passes.library.autodiff.derivatives import IDENTITIES
from anfjit.passes.library.registry import owner_of
from anfjit.passes.specialize.writer import derivative_type


class Forward(Shadowing):
    def shadows_array(self, group: Group) -> bool:
        return True

    def shadows_number(self, group: Group) -> bool:
        return True

    def number_shadow_type(self, kind: Scalar) -> Scalar:
        return derivative_type(kind)

    def into_container(self, leaf: Leaf) -> Node:
        return self.shadows.get(leaf) or self.absent(leaf.type)

    def out_of_container(self, leaf: Leaf, held: Node) -> None:
        self.shadows[leaf] = held

    def tangent(self, node: Node) -> Node | None:
        leaf = self.activity.leaf(node)
        return None if leaf is None else self.shadows.get(leaf)

    def compute(self, node: CNode) -> None:
        w, callee, operands = self.w, node.callee, node.operands
        leaf = self.activity.leaf(node)
        if callee is prim.tangent:
            found = self.tangent(operands[0]) or w.filled(node.inputs[1], 0)
            self.replaced[node] = self._own(found, operands[0], copies=True)
        elif callee in (prim.store, prim.assign):
            if (target := self.tangent(operands[0])) is not None:
                value = self.tangent(operands[1]) or ValueNode(0.0)
                dtype = element_type(target.type).dtype
                w.emit(callee, target, w.cast(value, dtype), *operands[2:])
        elif (
            leaf is None
            or leaf.group not in self.activity.active
            or not (terms := self._terms(node))
        ):
            self.give_blanks(node)
        else:
            first, is_known = (
                len(w.graph.order),
                callee is not prim.track and not isinstance(callee, Elementwise),
            )
            several = sum(isinstance(x.type, Array) for x in operands) > 1
            total = w.spread(w.add(terms), node, may_be_smaller=several and not is_known)
            is_borrowed = total not in w.graph.order[first:] and (
                callee is prim.track or any(total is self.tangent(x) for x in operands)
            )
            changes = self.activity.changes_after
            is_shared = is_borrowed and any(changes(x, node) for x in (node, *operands))
            self.shadows[leaf] = self._own(total, node, is_shared)

    def _own(self, tangent: Node, like: Node, copies: bool) -> Node:
        """A tangent lies in memory as its array does, so that the same views suit both."""
        found = self.w.laid_out(tangent, like, derivative_type(like.type))
        must_copy = copies and found is tangent and isinstance(found.type, Array)
        return self.w.copy(found) if must_copy else found

    def _terms(self, node: CNode) -> list[Node]:
        w, callee, operands = self.w, node.callee, node.operands
        tangents = {i: t for i, x in enumerate(operands) if (t := self.tangent(x)) is not None}
        if callee is prim.track:
            return [operands[0]]
        if not tangents:
            return []
        if isinstance(callee, Elementwise):
            return [
                partials.scale(w, tangent, partials.slope(w, node, position, [*operands, node]))
                for position, tangent in tangents.items()
                if partials.has_slope(node, position)
            ]
        if callee is prim.pack:
            zero = ValueNode(element_type(node.type).dtype.type(0))
            return [
                w.emit(
                    callee, operands[0], *(tangents.get(i, zero) for i in range(1, len(operands)))
                )
            ]
        if is_opaque(callee):  # no rule has replaced it, so it is linear in what changes
            changed = [tangents.get(position, x) for position, x in enumerate(operands)]
            return [w.call(owner_of(callee.derivative), *changed)]
        linear = node.traits.linear_in(node.operand_types)
        return [
            tangent
            if callee in IDENTITIES
            else w.emit(callee, *operands[:position], tangent, *operands[position + 1 :])
            for position, tangent in tangents.items()
            if position in linear
        ]
