"""What alias analysis, `auto_monad`, `schedule` and `fuse` decide."""

import pytest

from anfjit.passes.analysis.alias import CALLER, Aliases
from anfjit.passes.analysis.effects import order_effects
from anfjit.passes.fusion.fuse import fuse
from anfjit.passes.optimize.schedule import schedule
from support.passes import parse_typed


def graph_of(body):
    return parse_typed(f"graph f(%x: f64, %a: f64[900], %b: f64[900]) {{ {body} }}")


def test_a_view_points_where_its_source_does():
    graph = graph_of("%t = transpose(%a, (0,)); %n = negative(%t); return %n")
    view, fresh = graph.order
    assert Aliases(graph).roots(view) == {CALLER}
    assert Aliases(graph).roots(fresh) == {fresh}


def test_only_nodes_that_may_share_memory_get_edges():
    graph = graph_of("%p = load(%a, 0); %y = negative(%x); %s = store(%b, %x, 0); return %p")
    order_effects(graph)
    assert [node.after for node in graph.order] == [(), (), (graph.order[0],)]


def test_schedule_moves_a_value_down_to_its_user():
    graph = graph_of("%y = negative(%x); %s = store(%b, %x, 0); %r = add(%y, %x); return %r")
    order_effects(graph)
    value, store, user = graph.order
    schedule(graph)
    assert graph.order == [store, value, user]


@pytest.mark.parametrize(
    ("between", "placement"), [("", "inline"), ("%s = store(%a, %x, 0);", None)]
)
def test_a_producer_fuses_unless_its_operand_is_written_first(between, placement):
    graph = graph_of(f"%n = negative(%a); {between} %r = add(%n, %b); return %r")
    fuse(graph)
    assert (graph.order[0].placement, graph.order[-1].placement) == (placement, None)
