"""The text form prints all that a graph holds, and parses back."""

import inspect
import math
import random
import sys

import numpy as np
import pytest

from anfjit.ir import FuncGraph, prim, verify
from anfjit.ir.placement import Row
from anfjit.ir.source import Span
from anfjit.ir.text import TextError, from_text, to_text
from anfjit.ir.types.abstract import DEAD, INT, UNBOUND, Array, Const, Scalar, Tuple
from anfjit.ir.types.lattice import join
from anfjit.ir.types.values import External, abstract_of
from support.compare import assert_same_outcome
from support.passes import check_pass, parse_typed

EVERYTHING = """\
graph f(%x: f64[n], %flip: bool) ordered {
  %0: f64[n] = branch(%flip, region then() {  # model.py:3: if flip:
    %1: f64[n] = negative(%x) in 'row:1'
    return %1
  }, region else() {
    return %x
  })
  %2 = @total(%0, $table: f64[3; readonly]) after(%0)
  %3 = %2(prim.add, $numpy.sum)
  %4 = [None]($numpy.ndarray.sum)
  return %4
}

graph total(%a, %axis) library reference($numpy.sum, 'axis') signature(a, /, *, axis=(0,)) {
  %0 = @total(%a, %axis)
  %1 = $builtins.len(%0)
  return @f
}
"""


def returning(value):
    graph = FuncGraph("f")
    graph.set_output(value)
    return graph


def reread(graph):
    text = to_text(graph)
    copy = from_text(text)
    assert to_text(copy) == text
    return copy


def test_every_construct_is_read_and_prints_as_written():
    graph = from_text(EVERYTHING)
    verify(graph)
    assert to_text(graph) == EVERYTHING
    branch, call, *_ = graph.order
    assert branch.callee is prim.branch and graph.explicit_effects
    assert branch.regions[0].order[0].placement == Row(axes=1)
    assert branch.regions[1].output is graph.parameters[0]
    assert call.after == (branch,)
    total = call.callee
    assert total.order[0].callee is total and total.output.value is graph
    assert total.is_library and total.reference.function is np.sum
    assert total.signature == inspect.signature(lambda a, /, *, axis=(0,): 0)


def test_the_one_line_form_is_read():
    graph = from_text("graph f(%x: f64) { %a = negative(%x); %b = negative(%a); return %b }")
    assert to_text(graph) == (
        "graph f(%x: f64) {\n  %a = negative(%x)\n  %b = negative(%a)\n  return %b\n}\n"
    )


def test_a_graph_that_was_read_back_runs():
    from anfjit.backends.vm import compile_graph

    graph = parse_typed("""
        graph f(%x: f64[3], %flip: bool) {
          %y = branch(%flip, region then() { %n = @flipped(%x); return %n }, region else() {
            return %x })
          %z = add(%y, 0.1)
          return %z
        }
        graph flipped(%v) { %n = negative(%v); return %n }
    """)
    assert_same_outcome(
        lambda x, flip: -x + 0.1, compile_graph(reread(graph)), lambda: (np.arange(3.0), True)
    )


@pytest.mark.parametrize(
    "value",
    [
        *(None, True, ..., -3, -(7**9000), 1e22, 5e-324, -0.0, -math.inf, math.nan),
        *(complex(-0.0, math.inf), np.float32(0.1), np.uint64(2**64 - 1), np.complex64(1j)),
        *(np.True_, 'it\'s "#" \\ \n \u2028 \ud800 名', b"\xff", (), (1,), ((1.0, None), "x")),
        *(slice(None, 3, -1), range(1, 9, 2), np.dtype("f4")),
    ],
    ids=lambda value: type(value).__name__,
)
def test_literals_keep_their_type_and_bits(value):
    assert_same_outcome(lambda: value, lambda: reread(returning(value)).output.value, tuple)


@pytest.mark.parametrize(
    "value", [np.sum, np.add, np.float32, np.linalg.inv, np, math.sin, len, KeyError, DEAD, UNBOUND]
)
def test_well_known_objects_come_back_as_themselves(value):
    assert reread(returning(value)).output.value is value


@pytest.mark.parametrize(
    "abstract",
    [
        *map(abstract_of, (1, 1j, np.int8(1), "x", None, object(), (1, (2.0,)), (), range(3))),
        *map(abstract_of, (np.ones(()), np.ones((2, 3, 4)).T[::2], np.broadcast_to(1, 3), [1.0])),
        Array(np.dtype("u1"), ("n", None, "len(x) - 1"), (0, 1, 2), writeable=None),
        Scalar(INT.dtype, True, "n"),
        Tuple((Const("no"),), "exception", ValueError),
        Tuple((INT,), "text", "{} ]("),
        join(INT, Const(None)),
        Const(INT),
        Const(-0.0),
    ],
    ids=str,
)
def test_types_come_back_equal(abstract):
    graph = FuncGraph("f")
    graph.add_parameter("x", abstract)
    assert reread(graph).parameters[0].abstract == abstract


def test_other_constants_become_placeholders_unless_they_are_supplied():
    def numpy():
        pass

    table = np.ones(2)
    values = (numpy, table, table.copy(), table, External("a b", float, INT), lambda: 0)
    graph, constants = returning(values), {}
    text = to_text(graph, constants)
    assert "$ndarray, $ndarray.1, $ndarray, $a_b" in text
    assert reread(graph).output.type.items[1] == abstract_of(table)
    assert list(map(id, from_text(text, constants).output.value)) == list(map(id, values))


def test_reading_imports_nothing():
    before = set(sys.modules)
    text = "graph f() {\n  return ($this.s, $numpy.f2py.main, $builtins.int.__class__, $os)\n}\n"
    graph = from_text(text)
    assert {type(value).__name__ for value in graph.output.value} == {"Placeholder"}
    assert to_text(graph) == text and set(sys.modules) == before


def test_awkward_and_repeated_names_stay_apart():
    graph, callee = FuncGraph("f.<locals>.<lambda>"), FuncGraph("f.<locals>.<lambda>")
    parameters = [graph.add_parameter(name) for name in ("x", "x", "x.1", "0", "a b\n}")]
    graph.set_output(graph.new_cnode(callee, *parameters))
    copy = reread(graph)
    assert copy.output.operands == copy.parameters and copy.output.callee is not copy


def test_source_lines_are_comments():
    graph = FuncGraph("f")
    span = Span(__file__, inspect.currentframe().f_lineno)
    graph.new_cnode(prim.negative, 1, span=span).note = "two\nlines"
    assert f"# test_text.py:{span.line}: span = Span(" in to_text(graph)
    assert reread(graph).order[0].note.endswith(r"two\nlines")


def test_a_long_graph_needs_no_deep_stack():
    graph = FuncGraph("f")
    node = graph.add_parameter()
    for _ in range(5000):
        node = graph.new_cnode(prim.negative, node)
    graph.set_output(node)
    assert len(reread(graph).order) == 5000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1, column 1: expected `graph`, found the end"),
        ("graph f() {\n  return %y }", "line 2, column 10: `%y` is not defined"),
        ("graph f() { %a = negatve(1) }", "column 18: .*did you mean `negative`"),
        ("graph f(%x, %x) { return 1 }", "column 13: `%x` is defined twice"),
        ("graph f() { return @g }", "column 20: the graph `@g` is not defined"),
        ("graph f() { return 1 } graph f() { return 1 }", "column 30: .*defined twice"),
        ("graph f(%x: f65[3]) { return 1 }", "column 13: unknown type `f65`"),
        ("graph f(%x: f64[2,3; order(0,0)]) { return 1 }", "each axis once"),
        ("graph f() { return 'abc }", "column 20: a string is not closed"),
        ("graph f() { return u8(300) }", "column 20: not a valid constant"),
        ("graph f() { return __import__('os') }", "column 20: expected a value"),
        ("graph f(%x) { %a = add(1, 2) after(%x); return 1 }", "not an earlier node"),
        ("graph f() { %a = add(region r(%i) { return 1 }); return %i }", "`%i` is not defined"),
        ("graph f() { return " + "(" * 5000, "nested too deeply"),
    ],
    ids=lambda text: text[:50],
)
def test_an_error_gives_its_place(text, message):
    with pytest.raises(TextError, match=message):
        from_text(text)


def test_damaged_text_is_refused_or_reads_as_a_graph_that_prints():
    rng, refused = random.Random(0), 0
    for _ in range(1000):
        cut, paste = (rng.randrange(len(EVERYTHING)) for _ in range(2))
        patch = EVERYTHING[paste : paste + rng.randrange(6)]
        try:
            graph = from_text(EVERYTHING[:cut] + patch + EVERYTHING[cut + rng.randrange(6) :])
        except TextError:
            refused += 1
        else:
            reread(graph)
    assert 0 < refused < 1000


def test_check_pass_ignores_names_but_not_structure_or_types():
    before = "graph f(%x: f64, %y: f64) { %a = subtract(%x, %y); return %a }"
    renamed = "graph g(%p: f64, %q: f64) { %r: f64 = subtract(%p, %q); return %r }"
    check_pass(lambda graph: None, before, renamed)
    for other in (before.replace("(%x, %y)", "(%y, %x)"), before.replace("f64", "f32")):
        with pytest.raises(AssertionError, match="another graph"):
            check_pass(lambda graph: None, before, other)
