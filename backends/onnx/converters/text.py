"""Strings. Those that are known only at run time can be joined and compared for equality."""

from __future__ import annotations

from typing import Any

from anfjit.backends.onnx import ops, values
from anfjit.backends.onnx.converters.table import converts, fresh
from anfjit.backends.onnx.tensors import constant, equal, logical, refuse
from anfjit.ir import prim
from anfjit.ir.graph import CNode
from anfjit.ir.prim import text


@converts(*(getattr(prim, name) for name in text.__all__))
def _on_text(node: CNode, *operands: Any) -> Any:
    given = [values.read(operand) for operand in operands]
    if all(x.data is not None for x in given):
        known = (x.data if x.shape else x.data.item() for x in given)
        return fresh(node, constant(node.callee(*known)))
    if node.callee is prim.text_join and all(x.shape for x in given):
        return fresh(node, ops.concat(given, 0))
    if node.callee is not prim.text_equal:
        refuse("search or format text that is known only at run time")
    lengths = [x.shape[0] for x in given]
    starts = (ops.stretch(x, 0, 0, ops.minimum(*lengths)) for x in given)
    return fresh(node, logical("And", equal(*lengths), ops.all_of(equal(*starts))))
