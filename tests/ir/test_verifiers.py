"""Both verifiers catch broken invariants."""

import pytest

from anfjit.ir import verify
from anfjit.ir.errors import VerifyError
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import temporary
from anfjit.ir.loops.types import I64, REF
from anfjit.ir.loops.verify import verify as verify_loops
from anfjit.ir.types.abstract import BOOL
from support.passes import parse_typed

GRAPH_FAULTS = {
    "stands twice": lambda g: g.order.append(g.order[0]),
    "not defined before": lambda g: g.order.reverse(),
    "ordered after": lambda g: setattr(g.order[0], "after", (g.order[1],)),
    "has no type": lambda g: setattr(g.output, "abstract", None),
    "does not fit": lambda g: setattr(g.output, "abstract", BOOL),
}


@pytest.mark.parametrize("complaint", GRAPH_FAULTS)
def test_a_broken_graph_is_caught(complaint):
    graph = parse_typed("graph f(%x: f64) { %a = negative(%x); %b = negative(%a); return %b }")
    GRAPH_FAULTS[complaint](graph)
    with pytest.raises(VerifyError, match=complaint):
        verify(graph, typed=True)


def leave_independent_loop(b):
    with b.block() as done, b.count(0, 9, independent=True):
        b.exit(done)


def share_variable(b):
    with b.count(0, 9, independent=True) as index:
        b.set(b.function.output, index)


def use_after_drop(b):
    ref = b.call(REF, "make")
    b.emit(st.Drop(ref))
    b.run("use", ref)


LOOP_FAULTS = {
    "undefined value": lambda b: b.run("use", temporary(I64, 0)),
    "outside its block": lambda b: b.exit(st.Label()),
    "leaves an independent loop": leave_independent_loop,
    "shared by iterations": share_variable,
    "needs a pointer": lambda b: b.load(I64, b.call(I64, "number")),
    "leaks": lambda b: b.call(REF, "make"),
    "has been dropped": use_after_drop,
}


@pytest.mark.parametrize("complaint", LOOP_FAULTS)
def test_broken_loop_ir_is_caught(complaint):
    b = Builder("f", [], I64)
    LOOP_FAULTS[complaint](b)
    with pytest.raises(VerifyError, match=complaint):
        verify_loops(st.Module([b.function], [], [], counted=True))
