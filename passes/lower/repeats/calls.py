"""Writes a recurring stretch as a function, and each occurrence as a call.

The caller's expressions cross one by one. So the function knows which of them are constants and
which are equal, and the caller knows the shapes of the results in terms of its own extents.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from anfjit.ir.graph import CNode, Node, Parameter, ValueNode
from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr, Substitution, leaves, temporary
from anfjit.ir.loops.numbers import Complex
from anfjit.ir.loops.types import I64, PTR
from anfjit.ir.source import Span
from anfjit.ir.types.abstract import scalar_of
from anfjit.passes.lower import values
from anfjit.passes.lower.array_values import EXTENT_BOUNDS, Memory, Registers
from anfjit.passes.lower.context import Lowering, store_value
from anfjit.passes.lower.repeats.stretches import Stretch, place_of


def _mapped(value: Any, change: Callable[[Expr], Any]) -> Any:
    """A value with other expressions. An array gets its alias scope from the node that holds it."""
    match value:
        case Expr():
            return change(value)
        case tuple() | list():
            return tuple(_mapped(item, change) for item in value)
        case Complex():
            return Complex(change(value.real), change(value.imag))
        case Memory():
            shape, strides = (list(map(change, own)) for own in (value.shape, value.strides))
            others = map(change, (value.owner, value.writeable, value.identity))
            return Memory(value.type, shape, change(value.data), strides, *others)
        case Registers():
            elements = {index: _mapped(x, change) for index, x in value.elements.items()}
            return replace(value, elements=elements)
    assert value is None, f"{value!r} cannot pass between functions"
    return None


def _form(value: Any) -> object:
    """What `_mapped` keeps of it."""
    if isinstance(value, tuple):
        return tuple(map(_form, value))
    return type(value), value.type if isinstance(value, Memory | Registers) else None


def _expressions(value: Any) -> list[Expr]:
    found: list[Expr] = []
    _mapped(value, found.append)
    return found


def _bounds(expr: Expr) -> tuple[int, int] | None:
    """Rough ones, so that few versions are needed."""
    low, high = EXTENT_BOUNDS
    return EXTENT_BOUNDS if expr.type is I64 and low <= expr.lo and expr.hi <= high else None


class _Inside(Lowering):
    """Its objects that name a place in the source are those of the call, from `first` on."""

    def __init__(self, caller: Lowering, b: Builder) -> None:
        record, self._first, self.out = b.function.parameters
        super().__init__(caller.unit, b, record, ops.ZERO)
        self.places: list[tuple[Callable[[Span | None], Any], Span | None]] = []

    def located(self, make: Callable[[Span | None], Any]) -> Expr:
        self.places.append((make, self.b.span))
        return self._first + (len(self.places) - 1)


@dataclass
class _Version:
    """A function for one pattern of constant and equal expressions among the inputs."""

    function: st.Function
    model: Stretch  # the occurrence from which it was written
    places: list[tuple[Callable[[Span | None], Any], Span | None]]
    inputs: list[Expr]  # for the distinct expressions and the numbers; it takes those it uses
    scratch: list[st.Stack]  # arrays on the stack that outlive it, and so are in the caller's frame
    given: list[Expr]  # what it leaves in memory
    results: tuple[Any, ...]  # in terms of those three


class Routine:
    """Of equal stretches. It gives each node that is `needed` of any of them."""

    def __init__(self, group: list[Stretch], needed: set[Node]) -> None:
        columns = enumerate(zip(*(stretch.nodes for stretch in group), strict=True))
        self._outputs = [place for place, nodes in columns if not needed.isdisjoint(nodes)]
        numbers = zip(*([user.inputs[at].type for user, at in own.numbers] for own in group))
        self._varying = [place for place, kinds in enumerate(numbers) if len(set(kinds)) > 1]
        self._versions: dict[object, _Version] = {}

    def _places(self, stretch: Stretch) -> list[tuple[CNode, int]]:
        return [stretch.numbers[place] for place in self._varying]

    def call(self, stretch: Stretch, c: Lowering) -> None:
        b, given = c.b, (tuple(map(c.value, stretch.inputs)), tuple(c.extents.values()))
        slots = _expressions(given)
        varying = _expressions([c.number(user.inputs[at]) for user, at in self._places(stretch)])
        numbers = {x: number for number, x in enumerate(dict.fromkeys(slots))}
        distinct = [x for x in numbers if not x.is_const]
        pattern = tuple(x if x.is_const else (numbers[x], x.type, _bounds(x)) for x in slots)
        if (key := (pattern, _form(given), tuple(c.extents))) not in self._versions:
            self._versions[key] = self._write(c, stretch, given, distinct)
        version = self._versions[key]

        known = dict(zip(version.inputs, [*distinct, *varying], strict=True))
        known.update((own.result, b.stack(own.size)) for own in version.scratch)
        out, first = b.stack(8 * len(version.given)), _add_places(c, version, stretch)
        arguments = [known[own] for own in version.function.parameters[3:]]
        status = b.call(I64, version.function, c.record, first, out, *arguments)
        b.exit_if(status.ne(0), c.handler, rare=True)
        for position, own in enumerate(version.given):
            address = ops.offset(out, 8 * position)
            known[own] = b.load(own.type, address, bounds=(own.lo, own.hi), takes=True)
        results = _mapped(version.results, Substitution(known))
        c.values.update(zip((stretch.nodes[place] for place in self._outputs), results))

    def _write(self, c: Lowering, stretch: Stretch, given: Any, distinct: list[Expr]) -> _Version:
        b = Builder("repeated", [PTR, I64, PTR], I64)
        own, function = _Inside(c, b), b.function
        c.unit.functions[function], function.is_shared = function, True
        inputs = {x: temporary(x.type, 0, _bounds(x)) for x in distinct}
        operands, extents = _mapped(given, lambda x: inputs.get(x, x))
        own.extents.update(zip(c.extents, extents, strict=True))
        for node, value in zip(stretch.inputs, operands, strict=True):
            if isinstance(node, ValueNode):
                own.captured[id(node.value)] = value
            else:
                own.values[node] = value
        variables = list(inputs.values())
        b.set(function.output, 1)
        with own.catching():
            with _as_parameters(self._places(stretch)) as parameters:
                for parameter in parameters:
                    parts = [temporary(kind, 0) for kind, _ in values.slots(parameter.type)]
                    own.values[parameter] = own.rebuild(parts, parameter.type)
                    variables += parts
                own.lower(stretch.nodes)
            results = tuple(own.values[stretch.nodes[position]] for position in self._outputs)
            made, body = _made_inside(results, set(variables)), b.bodies[-1]
            scratch = [s for s in body if isinstance(s, st.Stack) and s.result in made]
            body[:] = [s for s in body if s not in scratch]
            stored = [x for x in made if all(x is not s.result for s in scratch)]
            store_value(b, own.out, stored)
            b.set(function.output, 0)
        used = set(leaves(x for statement in st.walk(function.body) for x in statement.operands))
        function.parameters += [x for x in variables if x in used]
        function.parameters += [s.result for s in scratch]
        return _Version(function, stretch, own.places, variables, scratch, stored, results)


@contextmanager
def _as_parameters(places: list[tuple[CNode, int]]) -> Iterator[list[Node]]:
    """Meanwhile the constants at these places are run-time values."""
    constants = [user.inputs[at] for user, at in places]
    for user, at in places:
        user.inputs[at] = Parameter(user.graph, "number", scalar_of(user.inputs[at].type))
    try:
        yield [user.inputs[at] for user, at in places]
    finally:
        for (user, at), constant in zip(places, constants, strict=True):
            user.inputs[at] = constant


def _made_inside(results: Any, inputs: set[Expr]) -> dict[Expr, None]:
    """What the caller cannot work out. An address stays one within its owner's memory."""
    made: dict[Expr, None] = {}
    for expr in _expressions(results):
        if inner := [leaf for leaf in leaves([expr]) if leaf not in inputs]:
            made.update(dict.fromkeys(inner if expr.type.kind == "p" else [expr]))
    return made


def _add_places(c: Lowering, version: _Version, stretch: Stretch) -> int:
    """The position of this call's objects. Notes for `explain` where its loops were written."""
    pairs = [(x.span, y.span) for x, y in zip(version.model.inside, stretch.inside, strict=True)]
    c.unit.shared_places.update(
        (own, model) for model, own in pairs if own and place_of(own) != place_of(model)
    )
    spans = {place_of(model): own or c.b.span for model, own in pairs}
    first = len(c.unit.objects)
    c.unit.objects += [make(spans.get(place_of(span), c.b.span)) for make, span in version.places]
    return first
