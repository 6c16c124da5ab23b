"""Graphs, their nodes, and the primitives that nodes apply."""

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Parameter, ValueNode
from anfjit.ir.manager import manage
from anfjit.ir.verifier import verify

__all__ = ["CNode", "FuncGraph", "Parameter", "ValueNode", "manage", "prim", "verify"]
