"""Lowers records, unions, branches, loops and calls."""

from __future__ import annotations

from typing import Any

from anfjit.ir import prim
from anfjit.ir.errors import LeavesNativeRange
from anfjit.ir.graph import CNode, FuncGraph, is_call, local_graphs, loop_parts
from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr, cost_of
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import I64, PTR, U64
from anfjit.ir.types.abstract import BOOL, NEVER, Abstract, Scalar, Tuple, Union
from anfjit.ir.types.lattice import family
from anfjit.ir.types.values import known_value
from anfjit.passes.lower import interrupts, values
from anfjit.passes.lower.context import FAILED_CALL, STACK_LIMIT, Lowering, lowers, store_value

_TOO_DEEP = RecursionError("maximum recursion depth exceeded")
_SPECULATED_NODES = 48  # in both arms of a branch, which are then computed on both paths
_UNROLLED_NODES = 80  # that the inlined calls of a function may add to it


@lowers(prim.make_tuple)
def _make_tuple(c: Lowering, node: CNode, *items: Any) -> Any:
    found = Tuple(tuple(operand.type for operand in node.operands))
    return values.convert(items, found, node.type, c.extents)


@lowers(prim.make_record)
def _make_record(c: Lowering, node: CNode, _kind: None, _label: None, *items: Any) -> Any:
    assert isinstance(node.type, Tuple)
    found = Tuple(tuple(x.type for x in node.inputs[3:]), node.type.kind, node.type.label)
    return values.convert(items, found, node.type, c.extents)


@lowers(prim.tuple_get)
def _tuple_get(c: Lowering, node: CNode, record: Any, _: None) -> Any:
    kind, position = node.inputs[1].type, known_value(node.inputs[2].type)
    if not isinstance(kind, Tuple):
        return c.blank(node.type)
    return values.convert(record[position], kind.items[position], node.type, c.extents)


@lowers(prim.is_member)
def _is_member(c: Lowering, node: CNode, value: Any, _: None) -> Expr:
    wanted = family(known_value(node.inputs[2].type))
    options = values.cases(value, node.inputs[1].type)
    return ops.any_of(test for test, _, member in options if family(member) == wanted)


@lowers(prim.narrow)
def _narrow(c: Lowering, node: CNode, value: Any, _: None) -> Any:
    return values.convert(value, node.inputs[1].type, node.type, c.extents)


@lowers(prim.mapped, prim.parallel)
def _marked(c: Lowering, node: CNode, _: Any) -> Expr:
    return c.integer(node.inputs[1])


@lowers(prim.branch)
def _branch(c: Lowering, node: CNode, *_: Any) -> Any:
    b, test = c.b, c.number(node.inputs[1])
    assert isinstance(test, Expr)
    if test.is_const:
        taken = node.regions[0 if test.value else 1]
        return values.convert(c.run(taken, []), taken.output.type, node.type, c.extents)
    arms: list[tuple[st.Body, list[Expr] | None]] = []
    for region in node.regions:
        with b.nested() as body:
            result, kind = c.run(region, []), region.output.type
            arms.append((body, None if kind == NEVER else values.flatten(result, kind, node.type)))
    (then, yes), (otherwise, no) = arms
    if yes is None or no is None:
        # One side only raises, so the other needs no branch around it.
        b.branch(test if yes is None else ~test, then if yes is None else otherwise, [], rare=True)
        b.bodies[-1].extend(otherwise if yes is None else then)
        return c.rebuild(yes or no or values.blank(node.type), node.type)
    parts: list[Expr | st.Variable] = []
    sizes = (len(graph.order) for region in node.regions for graph in local_graphs(region))
    is_pure = not then and not otherwise and sum(sizes) <= _SPECULATED_NODES
    for x, y in zip(yes, no, strict=True):
        if x is y or (x.is_const and y.is_const) or (is_pure and _is_cheap(x) and _is_cheap(y)):
            parts.append(ops.select(test, x, y))
        else:
            parts.append(variable := b.variable(x.type, (min(x.lo, y.lo), max(x.hi, y.hi))))
            then.append(st.Set(variable, x))
            otherwise.append(st.Set(variable, y))
    b.branch(test, then, otherwise)
    return c.rebuild([x if isinstance(x, Expr) else c.take(x) for x in parts], node.type)


def _is_cheap(expr: Expr) -> bool:
    """Whether to compute it on both paths. Only its top is judged: the rest is mostly shared."""
    top = [expr, *expr.args, *(leaf for arg in expr.args for leaf in arg.args)]
    return all(cost_of([part]) <= 1 for part in top)


@lowers(prim.while_loop)
def _while_loop(c: Lowering, node: CNode, *_: Any) -> Any:
    state = _LoopState.initial(c, node)
    with c.b.loop() as done:
        state.step([], done)
        interrupts.poll_in_loop(c, None)
    return state.result()


@lowers(prim.for_range)
def _for_range(c: Lowering, node: CNode, *_: Any) -> Any:
    start, stop, step = map(c.integer, node.inputs[1:4])
    state = _LoopState.initial(c, node)
    marks: Any = {"is_user_loop": True, "is_prange": is_call(node.inputs[2], prim.parallel)}
    if step is ops.ONE and c.unit.fastmath and (settled := state.settled_type()) != state.type:
        # After its first iteration, a sum that starts as `0` has one type, and can be regrouped.
        with c.b.block() as done, c.b.when(start < stop):
            state.step([start], done)
            rest = _LoopState(c, node, settled, state.parts(settled))
            rest.count(start + 1, stop, marks)
            c.assign(state.variables, rest.parts(state.type))
        return state.result()
    if step is ops.ONE:
        state.count(start, stop, marks)
        return state.result()
    up = step > 0
    low, high = ops.select(up, start, stop), ops.select(up, stop, start)
    if ops.overflows(Op.SUB, high, low) is ops.FALSE and step.constant == -1:
        count = high - low
    else:
        distance, stride = (
            ops.convert(high - low, U64),
            ops.convert(ops.select(up, step, -step), U64),
        )
        iterations = ops.minimum(ops.quotient(distance - 1, stride), I64.highest - 1) + 1
        count = ops.select(low < high, ops.convert(iterations, I64), 0)
    with c.b.block() as done, c.b.count(0, count, **marks) as number:
        index = ops.assume(
            start + number * step, min(start.lo, stop.lo + 1), max(start.hi, stop.hi - 1)
        )
        state.step([index], done)
        interrupts.poll_in_loop(c, count)
    return state.result()


class _LoopState:
    """`type` is that of the carried parameters, or a narrower one."""

    def __init__(self, c: Lowering, node: CNode, type: Tuple, parts: list[Expr]) -> None:
        self.c, self.node, self.type = c, node, type
        self.body, carried, _ = loop_parts(node)
        self.declared = Tuple(tuple(parameter.type for parameter in carried))
        self.variables = c.variables(type)
        c.assign(self.variables, parts)

    @staticmethod
    def initial(c: Lowering, node: CNode) -> _LoopState:
        _, carried, initial = loop_parts(node)
        kind = Tuple(tuple(parameter.type for parameter in carried))
        groups = map(c.flatten, initial, kind.items)
        return _LoopState(c, node, kind, [part for group in groups for part in group])

    def settled_type(self) -> Tuple:
        """With a float in place of each union for which an iteration always gives that float."""
        if not isinstance(given := self.body.output.type, Tuple):
            return self.type
        return Tuple(
            tuple(
                new if isinstance(old, Union) and new in old.members and _is_float(new) else old
                for old, new in zip(self.type.items, given.items[1:], strict=True)
            )
        )

    def parts(self, kind: Tuple) -> list[Expr]:
        return values.flatten(self.c.read(self.variables, self.type), self.type, kind)

    def count(self, start: Expr, stop: Expr, marks: dict[str, Any]) -> None:
        with self.c.b.block() as done, self.c.b.count(start, stop, **marks) as index:
            self.step([index], done)
            interrupts.poll_in_loop(self.c, stop - start)

    def step(self, counter: list[Expr], done: st.Label) -> None:
        c = self.c
        outer, c.loop_depth = c.loop_depth, c.b.depth
        state = c.read(self.variables, self.type)
        state = values.convert(state, self.type, self.declared, c.extents)
        result = c.run(self.body, [*counter, *state])
        c.loop_depth = outer
        if self.body.output.type != NEVER:
            wanted = Tuple((BOOL, *self.type.items))
            go_on, *parts = values.flatten(result, self.body.output.type, wanted)
            c.assign(self.variables, parts)
            c.b.exit_if(~go_on, done)

    def result(self) -> Any:
        final = self.c.rebuild(list(map(self.c.take, self.variables)), self.type)
        return values.convert(final, self.type, self.node.type, self.c.extents)


def _is_float(kind: Abstract) -> bool:
    return isinstance(kind, Scalar) and kind.dtype.kind == "f"


@lowers(FuncGraph)
def _call(c: Lowering, node: CNode, *_: Any) -> Any:
    callee: FuncGraph = node.callee
    groups = map(c.flatten, node.operands, (parameter.type for parameter in callee.parameters))
    enter = _inline_call if callee is c.unrolled else call
    result = enter(c, callee, [part for group in groups for part in group])
    return values.convert(result, callee.output.type, node.type, c.extents)


def call(c: Lowering, callee: FuncGraph, arguments: list[Expr]) -> Any:
    """A function returns 0 and its result in memory, or 1 with an exception in the record."""
    b, result = c.b, callee.output.type
    out = b.stack(8 * len(values.slots(result)))
    status = b.call(I64, _function(c, callee), c.record, c.budget - 1, out, *arguments)
    with b.when(status.ne(0), rare=True):
        if callee.is_library and b.span is not None:  # its own code has no place in the source
            b.store(c.field(FAILED_CALL), ops.const(c.unit.position(b.span)))
        b.exit(c.handler)
    return c.load_value(out, result, takes=True)


def _inline_call(caller: Lowering, graph: FuncGraph, arguments: list[Expr]) -> Any:
    """One level of a recursion, in the frame of the level above, which has checked the stack."""
    c = Lowering(caller.unit, caller.b, caller.record, caller.budget - 1)
    c.handler, c.captured = caller.handler, caller.captured
    c.fail_if(c.budget <= 0, _TOO_DEEP)
    signature = Tuple(tuple(parameter.type for parameter in graph.parameters))
    result, kind = c.run(graph, c.rebuild(arguments, signature)), graph.output.type
    return caller.rebuild(values.flatten(result, kind, kind), kind)


def _is_worth_unrolling(graph: FuncGraph) -> bool:
    """A small recursion on numbers spends much of its time on its calls."""
    nodes = [node for own in local_graphs(graph) for node in own.order]
    calls = sum(node.callee is graph for node in nodes)
    return len(nodes) * calls <= _UNROLLED_NODES


def _function(caller: Lowering, graph: FuncGraph) -> st.Function:
    unit = caller.unit
    if graph in unit.functions:
        return unit.functions[graph]
    signature: Abstract = Tuple(tuple(parameter.type for parameter in graph.parameters))
    b = Builder(graph.name, [PTR, I64, PTR, *(kind for kind, _ in values.slots(signature))], I64)
    unit.functions[graph] = b.function
    record, budget, out, *given = b.function.parameters
    c = Lowering(unit, b, record, budget)
    b.span, b.function.polls = None if graph.is_library else graph.span, True
    c.unrolled = graph if _is_worth_unrolling(graph) else None
    b.set(b.function.output, 1)
    with c.catching():
        c.fail_if(budget <= 0, _TOO_DEEP)
        too_deep = out < b.load(PTR, c.field(STACK_LIMIT))
        c.fail_if(too_deep, LeavesNativeRange("the recursion is too deep for the native stack"))
        interrupts.poll(c)
        c.load_captures(graph)
        result = c.run(graph, c.rebuild(given, signature))
        store_value(b, out, values.flatten(result, graph.output.type, graph.output.type))
        b.set(b.function.output, 0)
    return b.function
