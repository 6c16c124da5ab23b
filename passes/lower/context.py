"""The state of lowering one function, and the table of each primitive's lowering rule."""

from __future__ import annotations

import functools
import random
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from anfjit.ir import prim
from anfjit.ir.abi.failures import Failure, Template
from anfjit.ir.abi.libraries import SAMPLER_PREFIX
from anfjit.ir.errors import LeavesNativeRange
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, all_graphs, all_nodes, local_graphs
from anfjit.ir.loops import ops
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr, credit
from anfjit.ir.loops.numbers import Number
from anfjit.ir.loops.statements import Function, Label, Retain, Variable
from anfjit.ir.loops.types import I64, PTR, REF
from anfjit.ir.prim.elementwise import Elementwise
from anfjit.ir.primitive import Primitive
from anfjit.ir.source import Span
from anfjit.ir.types.abstract import NEVER, Abstract, Array, scalar_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import GENERATOR_TYPES, SOURCE, known_value
from anfjit.passes.analysis.alias import Aliases
from anfjit.passes.analysis.cache import analysis
from anfjit.passes.analysis.crossing import Crossing, Use
from anfjit.passes.analysis.identity import views_handed_out
from anfjit.passes.analysis.outside import OutsideEffects
from anfjit.passes.lower import values
from anfjit.passes.lower.array_values import Memory
from anfjit.passes.lower.objects.lookups import repeated_lookups

if TYPE_CHECKING:
    from anfjit.ir.kernels.device import Offloading

# The call record, which every function of one call shares.
OBJECTS, SITE, PAYLOAD, EXCEPTION, STACK_LIMIT, NO_MEMORY = 0, 8, 16, 40, 48, 56
LAST_SIGNAL_CHECK, COUNTDOWN, HAS_HAD_EFFECT, REGISTRY = 64, 72, 96, 104
# Of the boundary with Python: see `boundary/`.
THREAD, CROSSING, HAS_CALLED_PYTHON, HAS_LARGE_INPUT, SAVED, JOURNAL, LEDGER = range(112, 168, 8)
LAST_VIEW, BOXED_VIEWS = 168, 176
FAILED_CALL = 184  # which of the objects is the span of the call of a routine that has failed
CAPTURES = 192
RAISED_IN_PYTHON = -2  # a value of SITE; any other is 2 * the index of a `Failure` + is_fatal
UNDOABLE, LASTING = 1, 2  # HAS_HAD_EFFECT: whether saving covers the latest store

HEADER_SCOPE, ITEM_SCOPE, TABLE_SCOPE, POLL_SCOPE, _FIRST_ARRAY_SCOPE = 1, 2, 3, 4, 5
RANDOM_SCOPE = -1  # the state of generators, and what the call knows of their locks

Rule = Callable[..., Any]  # (lowering, node, *operand values) -> value
RULES: dict[Any, Rule] = {}
Plan: TypeAlias = "list[CNode | Callable[[Lowering], None]]"  # nodes, and calls in place of others


def lowers(*keys: Any) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(keys, rule))
        return rule

    return register


def rule_for(callee: Primitive | FuncGraph) -> Rule | None:
    return RULES.get(callee) or RULES.get(type(callee))


class Unit:
    """What all the functions of one module share."""

    def __init__(
        self,
        top: FuncGraph,
        looked_up: Mapping[type, Collection[str]],
        checked: Collection[ValueNode],
        undoes: bool,
        fastmath: bool,
    ) -> None:
        self.fastmath = fastmath
        self.device: Offloading | None = None
        self.objects: list[Any] = []
        self._positions: dict[int, int] = {}
        self.functions: dict[object, Function] = {}
        self.plans: dict[FuncGraph, Plan] = {}  # of the graphs that have `repeats`
        self.shared_places: dict[Span, Span | None] = {}
        # Arrays and objects that the graph holds or refers to, and their places in the record.
        self.captures: dict[int, tuple[ValueNode, int]] = {}
        self.record_size = CAPTURES
        for node in _by_type([*_captured(all_graphs(top)), *checked]):
            if id(node.value) not in self.captures:
                self.captures[id(node.value)] = node, self.record_size
                self.record_size += 8 * len(values.slots(node.type))
        aliases = analysis(Aliases, top)
        self.alias_scopes = _alias_scopes(top, aliases)
        self.has_handlers = any(node.callee is prim.try_except for node in all_nodes(top))
        seen = {
            alias_scope
            for node, alias_scope in self.alias_scopes.items()
            if aliases.roots(node) & aliases.kept
        }
        self.private_scopes = frozenset(
            () if self.has_handlers else set(self.alias_scopes.values()) - seen
        )
        self.inputs = [*top.parameters, *(node for node, _ in self.captures.values())]
        self.effects = OutsideEffects(top, aliases, undoes)
        self.crossing = Crossing(top, [node.type for node in self.inputs], looked_up, self.effects)
        self.numbered_views = views_handed_out(top)
        self.before_touch: Callable[[Lowering, CNode], None] | None = None
        self.proxy_of: Callable[[Lowering, Use, Expr], Expr]
        self.is_charged = False  # whether any code counts time as crossing
        self.local_cells = _local_cells(top)
        self.repeated_lookups = repeated_lookups(top)
        drawn = [n.inputs[1].type for n in all_nodes(top) if n.traits.draws or calls_sampler(n)]
        self.draws_under_the_gil = GENERATOR_TYPES[random.Random] in drawn
        self.locks: int | None = None  # where the record has the fields of `locks.py`
        if any(kind != GENERATOR_TYPES[random.Random] for kind in drawn):
            self.locks, self.record_size = self.record_size, self.record_size + 24

    def position(self, constant: Any) -> int:
        if id(constant) not in self._positions:
            self._positions[id(constant)] = len(self.objects)
            self.objects.append(constant)
        return self._positions[id(constant)]


def _captured(graphs: list[FuncGraph]) -> list[ValueNode]:
    used = [graph.output for graph in graphs]
    used += [item for graph in graphs for node in graph.order for item in node.inputs]
    return [node for node in used if isinstance(node, ValueNode) and values.slots(node.type)]


def _by_type(nodes: list[ValueNode]) -> list[ValueNode]:
    """Those of one type come together, so that one loop can check them."""
    numbers: dict[Abstract, int] = {}
    return sorted(nodes, key=lambda node: numbers.setdefault(node.type, len(numbers)))


def calls_sampler(node: CNode) -> bool:
    """One of NumPy's, on a generator that other threads may have too."""
    if node.callee is not prim.c_call:
        return False
    given, name = node.operand_types[:2]
    is_sampler = known_value(name).startswith(SAMPLER_PREFIX)
    return is_sampler and getattr(given.items[0], "dtype", None) == SOURCE.dtype  # type: ignore[attr-defined]


def _local_cells(top: FuncGraph) -> set[Node]:
    graphs = all_graphs(top)
    nodes = [node for graph in graphs for node in graph.order]
    made = {n for n in nodes if n.callee is prim.new_container and n.type.kind == Kind.CELL}  # type: ignore[attr-defined]
    passed = {graph.output for graph in graphs}
    for node in nodes:
        accesses = node.callee in (prim.append, prim.list_get, prim.list_set)
        passed.update(node.operands[accesses:])
    return made - passed  # type: ignore[return-value]


def _alias_scopes(top: FuncGraph, aliases: Aliases) -> dict[Node, int]:
    """Number the arrays so that two which may overlap have the same number."""
    arrays = [
        node
        for graph in all_graphs(top)
        for node in (*graph.parameters, *graph.order, *(x for n in graph.order for x in n.inputs))
        if isinstance(node.type, Array) and aliases.roots(node)
    ]
    groups: dict[object, set[object]] = {}
    for roots in {aliases.roots(node) for node in arrays}:
        merged = set().union(*(groups.get(root, {root}) for root in roots))
        groups.update(dict.fromkeys(merged, merged))
    numbers: dict[int, int] = {}
    return {
        node: numbers.setdefault(
            id(groups[next(iter(aliases.roots(node)))]), _FIRST_ARRAY_SCOPE + len(numbers)
        )
        for node in arrays
    }


class Lowering:
    def __init__(self, unit: Unit, b: Builder, record: Expr, budget: Expr) -> None:
        self.unit = unit
        self.b = b
        self.record = b.function.record = record
        self.budget = budget  # how many more calls may nest
        self.is_entry = False
        self.unrolled: FuncGraph | None = None  # the function, if its own calls are to be inlined
        self.loop_depth = 0  # of the body of the innermost of the user's loops
        self.has_had_effect: Variable | None = None  # the entry's; others use the call record
        self.handler = Label()  # where an exception goes
        self.values: dict[Node, Any] = {}
        self.lookups: dict[Node, tuple[Variable, Expr]] = {}  # each key's position, and its hash
        self.captured: dict[int, Any] = {}
        self.extents: values.Extents = {}
        self.waiting: dict[object, list[Any]] = {}  # the stages of each sweep that has yet to run
        self.has_running_scans = False
        self._memory_flagged = False

    def run(self, graph: FuncGraph, arguments: Sequence[Any]) -> Any:
        """Lower a graph in place, and return the value of its output."""
        self.values.update(zip(graph.parameters, arguments, strict=True))
        self.lower(self.unit.plans.get(graph, graph.order))
        return self.value(graph.output)

    def lower(self, plan: Sequence[CNode | Callable[[Lowering], None]]) -> None:
        outer = self.b.span
        for node in plan:
            if not isinstance(node, CNode):
                self.b.span = outer
                node(self)
                continue
            self.b.span = node.span or outer
            rule = rule_for(node.callee)
            assert rule is not None, f"{node!r} has no lowering"
            if self.unit.effects.undoes:
                self._note_effect(node)
            if any(x.type == NEVER for x in node.operands) and _needs_operands(node):
                self.values[node] = self.blank(node.type)
            else:
                if self.unit.before_touch is not None:
                    self.unit.before_touch(self, node)
                self.values[node] = value = rule(self, node, *map(self.value, node.operands))
                for part in value if isinstance(value, tuple) else (value,):
                    if isinstance(part, Expr):
                        credit(part, node.span or outer)
            if node in self.unit.numbered_views:
                number = self.b.load(I64, self.field(LAST_VIEW), POLL_SCOPE) + 1
                self.b.store(self.field(LAST_VIEW), number, POLL_SCOPE)
                self.values[node] = replace(self.values[node], identity=number)
            if self._memory_flagged:
                self._memory_flagged = False
                flag = self.b.load(I64, self.field(NO_MEMORY))
                self.b.store(self.field(NO_MEMORY), ops.ZERO)
                self.fail_if(flag.ne(0), MemoryError("cannot allocate working memory"))
            if node.type == NEVER and node.callee not in (prim.tuple_get, prim.raise_):
                self.fail(SystemError("anfjit reached code that it had found unreachable"))
        self.b.span = outer

    def _note_effect(self, node: CNode) -> None:
        if node in self.unit.effects.calls:
            self.b.store(self.field(HAS_CALLED_PYTHON), ops.ONE, POLL_SCOPE)
        if node not in self.unit.effects.stores:
            return
        effect = ops.const(UNDOABLE if node in self.unit.effects.undoable else LASTING)
        with self.b.cold_block(is_poll=False):
            if self.has_had_effect is None:
                self.b.store(self.field(HAS_HAD_EFFECT), effect, POLL_SCOPE)
            else:  # only the way out reads the variable, so a hot loop pays no store
                self.b.set(self.has_had_effect, effect)

    def store_captures(self, given: list[Any], shared: bool) -> None:
        """Other functions borrow these from the entry, which must then keep them to its end."""
        for value, (key, (node, offset)) in zip(given, self.unit.captures.items(), strict=True):
            self.captured[key] = value
            parts = values.flatten(value, node.type, node.type) if shared else []
            for position, part in enumerate(parts):
                self.b.store(self.field(offset + 8 * position), part)
                if part.type is REF:
                    self.b.variable_of(part)

    def load_captures(self, graph: FuncGraph) -> None:
        for key in dict.fromkeys(id(node.value) for node in _captured(local_graphs(graph))):
            node, offset = self.unit.captures[key]
            self.captured[key] = self.load_value(self.field(offset), node.type)

    def value(self, node: Node) -> Any:
        if not isinstance(node, ValueNode):
            found = self.values[node]
        elif values.slots(node.type):
            found = self.captured[id(node.value)]
        else:
            return values.constant(node.type)
        if isinstance(found, Memory) and found.alias_scope != (
            alias_scope := self.unit.alias_scopes.get(node, 0)
        ):
            found = replace(found, alias_scope=alias_scope)
            if not isinstance(node, ValueNode):
                self.values[node] = found
        return found

    def number(self, node: Node) -> Number:
        scalar = scalar_of(node.type)
        assert scalar is not None, node.type
        return values.number(self.value(node), node.type, scalar)

    def integer(self, node: Node) -> Expr:
        return as_index(self.number(node))

    def blank(self, abstract: Abstract) -> Any:
        return self.rebuild(values.blank(abstract), abstract)

    def rebuild(self, parts: Sequence[Expr], abstract: Abstract) -> Any:
        return values.rebuild(iter(parts), abstract, self.extents)

    def flatten(self, node: Node, target: Abstract) -> list[Expr]:
        return values.flatten(self.value(node), node.type, target)

    def variables(self, abstract: Abstract) -> list[Variable]:
        return [self.b.variable(kind, bounds) for kind, bounds in values.slots(abstract)]

    def assign(self, variables: list[Variable], parts: list[Expr]) -> None:
        for variable, part in zip(variables, parts, strict=True):
            self.b.set(variable, part)

    def take(self, variable: Variable) -> Expr:
        """Read a variable for the last time, so that it no longer keeps an array alive."""
        value = self.b.get(variable)
        if variable.type is REF:
            self.b.set(variable, ops.NO_REF)
        return value

    def read(self, variables: list[Variable], abstract: Abstract) -> Any:
        return self.rebuild([self.b.get(variable) for variable in variables], abstract)

    def load_value(
        self, address: Expr, abstract: Abstract, alias_scope: int = 0, takes: bool = False
    ) -> Any:
        parts = [
            self.b.load(kind, ops.offset(address, 8 * position), alias_scope, bounds, takes)
            for position, (kind, bounds) in enumerate(values.slots(abstract))
        ]
        return self.rebuild(parts, abstract)

    def field(self, offset: int) -> Expr:
        return ops.offset(self.record, offset)

    def object(self, constant: Any) -> Expr:
        """A borrowed pointer to a Python object."""
        return self.object_at(ops.const(self.unit.position(constant)))

    def name(self, text: str) -> Expr:
        """Of an attribute. CPython finds it soonest if it is interned."""
        return self.object(sys.intern(text))

    def located(self, make: Callable[[Span | None], Any]) -> Expr:
        """The position among the objects of one that names the present place in the source."""
        return ops.const(self.unit.position(make(self.b.span)))

    def object_at(self, position: Expr) -> Expr:
        items = self.b.load(PTR, self.field(OBJECTS))
        return self.b.load(PTR, ops.offset(items, position * 8))

    def fail(self, error: BaseException, *payload: Expr) -> None:
        """Raise `error`. The payload fills the `{}` in its message."""
        self.fail_with(
            Template(error, len(payload)),
            payload,
            isinstance(error, LeavesNativeRange),
        )

    def fail_with(
        self, build: Callable[..., BaseException], payload: Sequence[Expr], is_fatal: bool
    ) -> None:
        position = self.located(functools.partial(Failure, build))
        self.b.store(self.field(SITE), 2 * position + int(is_fatal))
        for place, part in enumerate(payload):
            self.b.store(self.field(PAYLOAD + 8 * place), ops.convert(part, I64))
        self.b.exit(self.handler)

    def fail_if(self, test: Expr, error: BaseException, *payload: Expr) -> None:
        if test is not ops.FALSE:
            with self.b.when(test, rare=True):
                self.fail(error, *payload)

    def flag_no_memory(self) -> None:
        """From inside an independent loop: raise MemoryError once the current node is done."""
        self.b.store(self.field(NO_MEMORY), ops.ONE)
        self._memory_flagged = True

    @contextmanager
    def catching(self) -> Iterator[None]:
        """An exception raised inside goes on after the `with`."""
        outer = self.handler
        with self.b.block(catches=True) as self.handler:
            yield
        self.handler = outer


def store_value(b: Builder, address: Expr, parts: list[Expr], alias_scope: int = 0) -> None:
    """Store slots in memory that then owns their references."""
    for position, part in enumerate(parts):
        if part.type is REF and part is not ops.NO_REF:
            b.emit(Retain(part))
        b.store(ops.offset(address, 8 * position), part, alias_scope)


def as_index(value: Number) -> Expr:
    """Any integer as an i64. An unsigned one that is too large stays too large."""
    assert isinstance(value, Expr)
    return ops.convert(ops.minimum(value, I64.highest) if value.hi > I64.highest else value, I64)


def _needs_operands(node: CNode) -> bool:
    """Inlining can leave a dead value as the operand of a node that is never reached."""
    callee = node.callee
    return isinstance(callee, Elementwise) or (isinstance(callee, Primitive) and callee.reads)
