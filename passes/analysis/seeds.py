"""Where random generators are seeded, which decides whether a function can be run again."""

from __future__ import annotations

from anfjit.ir import prim
from anfjit.ir.graph import CNode
from anfjit.ir.types.abstract import NONE, Const, members_of

_SEEDINGS = Const("seed"), Const("seed_global")


def seeds(node: CNode) -> bool:
    """Whether it gives a generator a state that owes nothing to the one before."""
    return node.callee is prim.generator_state and node.operands[1].type in _SEEDINGS


def takes_entropy(node: CNode) -> bool:
    """Whether it may ask the operating system for a seed."""
    if node.callee is prim.c_call:
        return node.operands[1].type == Const("getentropy")
    is_seeding = seeds(node) or node.callee is prim.new_generator
    return is_seeding and NONE in members_of(node.operands[-1].type)
