"""The manager's edits keep users, order and types right."""

import pytest

import anfjit
from anfjit.ir import FuncGraph, manage, prim, verify
from anfjit.ir.errors import VerifyError
from support.passes import parse_typed


@pytest.mark.parametrize("pipeline", ["vm", "native"])
def test_a_replaced_output_runs(pipeline):
    g = FuncGraph()
    x = g.add_parameter()
    g.set_output(g.new_cnode(prim.add, x, 1))
    manage(g).replace(g.output, g.new_cnode(prim.subtract, x, 1))
    assert anfjit.jit(g, pipeline=pipeline)(5) == 4


def test_replacing_in_a_typed_graph_infers_new_nodes_and_their_users():
    g = parse_typed("graph f(%x: int) { %a = add(%x, 1); %b = negative(%a); return %b }")
    manage(g).replace(g.order[0], g.new_cnode(prim.divide, g.parameters[0], 2))
    verify(g, typed=True)
    assert [str(node.type) for node in g.order] == ["float", "float"]


def test_a_node_in_use_cannot_be_removed():
    g = parse_typed("graph f(%x: int) { %a = add(%x, 1); return %a }")
    with pytest.raises(VerifyError, match="still uses"):
        manage(g).remove(g.output)
