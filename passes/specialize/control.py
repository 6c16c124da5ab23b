"""Branches, loops and `try`, whose types come from a fixed point over their regions."""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable, Sequence
from functools import partial

from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import Node, ValueNode, region_of
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import INT, NEVER, NONE, OBJECT, Abstract, Const, Site, Tuple, Union
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.lattice import join, widen
from anfjit.ir.types.values import known_value
from anfjit.passes.library.python import generators, iteration, models, strings
from anfjit.passes.library.python.containers import is_short
from anfjit.passes.parse.comprehensions import FOLDED
from anfjit.passes.specialize import unions
from anfjit.passes.specialize.interpreter import Environment, Interpreter

MAX_ITERATIONS = 30


def _region(s: Interpreter, values: Environment, node: Node) -> Callable[..., Node]:
    source = known_value(node.type)
    return lambda *arguments: s.run(source, arguments, values)


def _switch(s: Interpreter, _: Environment, test: Node, yes: Node, no: Node) -> Node:
    if isinstance(test, ValueNode) and type(test.value) is bool:  # as most are in the library
        if region_of(chosen := yes if test.value else no):
            return chosen
    return s.record(Kind.SWITCH, None, test, yes, no)


def call_switch(s: Interpreter, values: Environment, switch: Node, arguments: list[Node]) -> Node:
    def enter(function: Node) -> Node:
        if region_of(function):
            return s.run(known_value(function.type), arguments, values)
        return s.call(function, *arguments)

    if region_of(switch):
        return enter(switch)
    test, yes, no = s.items(switch)
    return _choose(s, s.call(operator.truth, test), lambda: enter(yes), lambda: enter(no))


def _branch(s: Interpreter, values: Environment, test: Node, yes: Node, no: Node) -> Node:
    return _choose(s, test, _region(s, values, yes), _region(s, values, no))


def _choose(s: Interpreter, test: Node, yes: Callable[[], Node], no: Callable[[], Node]) -> Node:
    """A side that does not compile may be one that an option such as `plot=False` turns off."""
    if s.in_library or not s.strict:
        return s.branch(test, yes, no)
    try:
        return s.branch(test, yes, no)
    except CompileError as error:
        error.wants_constant = error.wants_constant or s.blame.flags_behind(test)
        raise


def _try_except(s: Interpreter, values: Environment, body: Node, handler: Node) -> Node:
    if not s.in_library:
        s.heap.sites.setdefault(generators.HANDLERS, Site()).item = NONE
    return s.try_except(_region(s, values, body), _region(s, values, handler))


def _loop(
    s: Interpreter,
    bounds: list[Node],
    body: Callable[..., Node],
    source: Node,
    initial: tuple[Node, ...],
    counts_items: bool = False,
) -> Node:
    """A `for_range` if there are bounds, and a `while_loop` if not."""
    parameters = known_value(source.type).parameters
    names = [parameter.name for parameter in parameters[len(parameters) - len(initial) :]]
    index = parameters[0].name if counts_items else "index"
    counter: list[tuple[str, Abstract]] = [(index, INT)] if bounds else []
    carried = [widen(node.type) for node in initial]
    texts: set[int] = set()  # the carried values whose strings are not kept as constants

    def settled(nodes: Sequence[Node], first: int) -> list[Node]:
        return [
            s.call(strings.stored, x) if i in texts and x.type != NEVER else x
            for i, x in enumerate(nodes, first)
        ]

    def step(*arguments: Node) -> Node:
        after = body(*arguments)
        return s.pack(*settled(s.items(after), -1)) if texts and after.type != NEVER else after

    refusal = CompileError("cannot settle the types of the variables of this loop", s.span)
    with s.budget.fixed_point(MAX_ITERATIONS, refusal) as rounds:
        rounds.observe(enumerate(carried))
        for _ in rounds:
            region = s.region("body", step, [*counter, *zip(names, carried, strict=True)])
            output = region.output.type
            go_on, *final = output.items if isinstance(output, Tuple) else (Const(True), *carried)
            widened = [join(old, widen(new)) for old, new in zip(carried, final, strict=True)]
            if widened == carried:
                result = NEVER if go_on == Const(True) and not bounds else Tuple(tuple(carried))
                loop = prim.for_range if bounds else prim.while_loop
                return s.write(result, loop, *bounds, region, *initial)
            growing = (i for i, new in enumerate(widened) if new != carried[i])
            if fresh := {i for i in growing if strings.is_unsettled(widened[i])} - texts:
                texts |= fresh
                initial = tuple(settled(initial, 0))
                widened = [
                    widen(initial[i].type) if i in fresh else x for i, x in enumerate(widened)
                ]
            carried, previous = widened, carried
            rounds.observe(enumerate(carried))
    name = next(n for n, old, new in zip(names, previous, carried, strict=True) if old != new)
    raise CompileError(f"`{name}` gets a new type in every iteration of the loop")


def _while_loop(s: Interpreter, values: Environment, body: Node, *initial: Node) -> Node:
    return _loop(s, [], _region(s, values, body), body, initial)


def _for_range(s: Interpreter, values: Environment, *operands: Node) -> Node:
    body = operands[3]
    return _loop(s, list(operands[:3]), _region(s, values, body), body, operands[4:])


def _for_each(s: Interpreter, values: Environment, items: Node, body: Node, *initial: Node) -> Node:
    run = partial(_go_through, s, values, items, body, *initial)
    is_generator = known_value(body.type).name == FOLDED
    return generators.catching_stops(s, run, generators.stop_is_an_error) if is_generator else run()


def _go_through(
    s: Interpreter, values: Environment, items: Node, body: Node, *initial: Node
) -> Node:
    step, items = _region(s, values, body), models.opened(s, items)
    match items.type:
        case Union():
            return unions.split(s, items, lambda one: _go_through(s, values, one, body, *initial))
        case Tuple(kind=Kind.RANGE) if is_short(items.type):
            site = s.site("loop", *s.path)
            if site.item != NEVER:
                return _unroll(s, list(map(ValueNode, known_value(items.type))), step, [*initial])

            def watched(index: Node, *carried: Node) -> Node:
                s.blame.short_loops[index] = site
                return step(index, *carried)

            return _loop(s, s.items(items), watched, body, initial, counts_items=True)
        case Tuple(kind=Kind.RANGE):
            return _loop(s, s.items(items), step, body, initial, counts_items=True)
        case Tuple(kind=Kind.TUPLE) if iteration.unrolled_iterations(s, items.type) is not None:
            return _unroll(s, s.items(items), step, list(initial))
        case Const(value=enum.EnumMeta() as members):
            return _unroll(s, list(map(ValueNode, members)), step, list(initial))
        case Tuple(kind=Kind.OPTIONS, label=names):
            return _unroll(s, [ValueNode(name) for name in names], step, list(initial))
    in_python = items.type == OBJECT and not (s.strict or s.in_library)
    cursor = s.call(iteration.python_items if in_python else iteration.start, items)

    if iteration.goes_through_tuples(s, items.type):
        return _unroll(s, iteration.items_of(s, cursor), step, [*initial])

    def advance(position: Node, *carried: Node) -> Node:
        return s.branch(
            s.call(iteration.has_item, cursor, position),
            lambda: step(s.call(iteration.item_at, cursor, position), *carried),
            lambda: s.pack(False, *carried),
        )

    def advance_below(limit: Node, position: Node, *carried: Node) -> Node:
        is_below = s.call(operator.lt, position, limit)
        return s.branch(
            is_below, partial(advance, position, *carried), partial(s.pack, False, *carried)
        )

    bounds = [ValueNode(0), s.call(iteration.limit, cursor), ValueNode(1)]
    if (count := iteration.unrolled_iterations(s, items.type)) is not None:
        return _unroll(
            s, list(map(ValueNode, range(count))), partial(advance_below, bounds[1]), [*initial]
        )
    return _loop(s, bounds, advance, body, initial)


def _unroll(
    s: Interpreter, items: list[Node], step: Callable[..., Node], state: list[Node]
) -> Node:
    """The items of a tuple may differ in type, so each gets its own copy of the body."""
    go_on: Node = ValueNode(True)
    outer, s.copies = s.copies, s.copies * len(items)
    try:
        for item in items:
            after = s.branch(go_on, partial(step, item, *state), partial(s.pack, False, *state))
            if after.type == NEVER:
                s.unreachable()
            go_on, *state = s.items(after)
    finally:
        s.copies = outer
    return s.pack(*state)


RULES: dict[Primitive, Callable[..., Node]] = {
    prim.switch: _switch,
    prim.branch: _branch,
    prim.try_except: _try_except,
    prim.while_loop: _while_loop,
    prim.for_range: _for_range,
    prim.for_each: _for_each,
}
