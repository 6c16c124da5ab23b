"""The manager's edits keep users, order and types right."""

from xml.etree import ElementTree

import networkx
import numpy as np
import pytest

import anfjit
from anfjit.ir import FuncGraph, clone, manage, prim, to_networkx, verify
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


def typed():
    return parse_typed(
        "graph f(%x: f64[2,3], %w: f64[3,4], %spare: int) "
        "{ %a = exp(%x); %b = matmul(%a, %w); %c = negative(%b); return %c }"
    )


X, W = np.ones((2, 3)), np.ones((3, 4))


@pytest.mark.parametrize("pipeline", ["vm", "native"])
def test_edits_of_every_kind_run(pipeline):
    g = typed()
    m = manage(g)
    gain = m.add_parameter(g, "gain")
    m.drop_parameter(g.parameters[2])
    [product] = m.find(prim.matmul)
    m.insert_after(product, np.cumsum, 1)
    scaled = m.insert_before(product, prim.multiply, g.parameters[1], gain)
    m.set_input(product, 2, scaled)
    m.remove(m.insert_before(product, prim.sqrt, gain))
    m.replace(*m.find(np.exp), g.parameters[0])
    found = anfjit.jit(g, pipeline, strict=True)(X, W, gain=2.0)
    np.testing.assert_array_equal(found, -np.cumsum(X @ (W * 2), 1))


def break_a_shape(m, g, a, b, c):
    m.replace(a, g.new_cnode(prim.transpose, a, (1, 0)))


def break_a_type(m, g, a, b, c):
    m.insert_after(b, prim.invert)


def make_a_cycle(m, g, a, b, c):
    m.set_input(a, 1, c)


def use_a_foreign_node(m, g, a, b, c):
    m.set_input(c, 1, typed().output)


def drop_a_used_parameter(m, g, a, b, c):
    m.drop_parameter(g.parameters[1])


def edit_a_foreign_node(m, g, a, b, c):
    m.replace(typed().output, a)


def pass_the_wrong_shape(m, g, a, b, c):
    m.insert_after(b, typed(), g.parameters[1], 0)


@pytest.mark.parametrize(
    ("edit", "culprit", "message"),
    [
        (break_a_shape, "matmul", "does not accept"),
        (break_a_type, "invert", "does not accept"),
        (make_a_cycle, "exp", "depends on itself"),
        (use_a_foreign_node, "negative", "not defined before it"),
        (drop_a_used_parameter, "parameter w", "still uses"),
        (edit_a_foreign_node, "negative", "not a node of f"),
        (pass_the_wrong_shape, "<f in", r"passes f64\[2,4\] for `x`"),
    ],
)
def test_a_bad_edit_names_its_node_and_changes_nothing(edit, culprit, message):
    g = typed()
    before, m = str(g), manage(g)
    with pytest.raises(VerifyError, match=message) as caught:
        edit(m, g, *g.order)
    assert culprit in repr(caught.value.node) and repr(caught.value.node) in str(caught.value)
    assert str(g) == before and m.users(g.order[0]) == [g.order[1]]


def test_a_transaction_is_checked_at_its_end_and_undone_whole():
    g = typed()
    before, m = str(g), manage(g)
    with pytest.raises(KeyError), m.transaction():
        m.add_parameter(g, "y")
        m.replace(g.output, g.new_cnode(prim.sqrt, g.order[1]))
        raise KeyError
    assert str(g) == before
    with m.transaction():  # neither edit would do alone
        m.insert_after(g.order[0], prim.transpose, (1, 0))
        m.set_input(*m.find(prim.matmul), 2, g.parameters[0])
    assert str(g.output.type) == "f64[3,3]"


def test_the_calls_of_a_graph_follow_its_parameters():
    g = parse_typed(
        "graph f(%x: int) { %a = @g(%x, 5); return %a } graph g(%p: int, %q: int) { return %p }"
    )
    m, inner = manage(g), g.output.callee
    with pytest.raises(VerifyError, match="needs an `argument`"):
        m.add_parameter(inner, "r")
    m.drop_parameter(inner.parameters[1])
    m.insert_after(inner.parameters[0], prim.multiply, m.add_parameter(inner, "r", argument=3))
    assert anfjit.jit(g, "vm")(7) == 21


def test_a_clone_is_edited_alone():
    g = typed()
    before, twin = str(g), clone(g)
    manage(twin).insert_after(twin.output, prim.sqrt)
    assert str(g) == before != str(twin)


def test_networkx_sees_nodes_edges_and_regions():
    g = anfjit.jit(lambda x: x * x if x > 1 else x, "vm").compile(2.0).graph
    network = to_networkx(g)
    [square] = manage(g).find(prim.multiply)
    assert sorted(network[g.parameters[0]][square]) == [1, 2]
    assert networkx.is_directed_acyclic_graph(network)
    assert networkx.has_path(network, square, g.output)
    assert network.nodes[square] == {"label": "multiply", "type": "float", "graph": "then"}


def test_a_notebook_gets_a_picture_in_which_text_stays_text():
    g = typed()
    g.parameters[0].name = "<b>&"
    texts = [item.text for item in ElementTree.fromstring(g._repr_svg_()).iter()]
    assert {"<b>&", "%b matmul", "f64[2,4]"} <= set(texts)


def test_a_replacement_runs_on_the_same_side_of_a_store():
    g = parse_typed(
        "graph f(%x: f64[1]) { %a = exp(%x); %s = store(%x, f64(9.0), 0); "
        "%b = add(%a, %x); return %b }"
    )
    new = g.new_cnode(prim.negative, g.new_cnode(prim.square, g.parameters[0]))
    manage(g).replace(g.order[0], new)
    assert anfjit.jit(g, "vm")(np.array([2.0])) == 5
