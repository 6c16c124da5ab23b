"""Lowers a typed graph to a module of the loop IR, with an entry that CPython can call."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

from anfjit.ir.abi import cpython
from anfjit.ir.errors import TypeMismatch
from anfjit.ir.graph import FuncGraph, ValueNode, all_graphs, all_nodes, recursive_graphs
from anfjit.ir.loops import ops
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.statements import Call, For, Loop, Module, walk
from anfjit.ir.loops.types import BOOL, I32, I64, PTR
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import Tuple
from anfjit.ir.types.values import External, Held
from anfjit.passes.loading import load_modules
from anfjit.passes.lower import control, device, interrupts, kernels, locks, objects, values
from anfjit.passes.lower.boundary import committing, costs, fetching, gil, journal, ledger, touching
from anfjit.passes.lower.context import (
    BOXED_VIEWS,
    CROSSING,
    FAILED_CALL,
    HAS_CALLED_PYTHON,
    HAS_HAD_EFFECT,
    HAS_LARGE_INPUT,
    LAST_VIEW,
    NO_MEMORY,
    OBJECTS,
    POLL_SCOPE,
    SAVED,
    SITE,
    STACK_LIMIT,
    THREAD,
    Lowering,
    Unit,
    rule_for,
)
from anfjit.passes.lower.exceptions import take_exception
from anfjit.passes.lower.objects import containers
from anfjit.passes.lower.objects.boxing import Boxer, error_is_set
from anfjit.passes.lower.objects.inputs import unbox_inputs
from anfjit.passes.lower.repeats.weights import may_repeat

load_modules(kernels, objects)


def supports(primitive: Primitive) -> bool:
    return rule_for(primitive) is not None


def lower(
    top: FuncGraph,
    looked_up: Mapping[type, Collection[str]] | None = None,
    checked: Collection[ValueNode] = (),
    undoes: bool = False,
    fastmath: bool = False,
    for_device: bool = False,
    shares_repeats: bool = True,
) -> Module:
    """`looked_up` has the attributes that each class was asked about, and `checked` the constants
    whose types must hold even if no code is left that uses them. With `undoes`, a call that gives
    way to Python leaves no trace."""
    unit = Unit(top, looked_up or {}, checked, undoes, fastmath)
    unit.proxy_of = fetching.proxy_of
    unit.before_touch = touching.before if unit.crossing.uses else None
    if for_device:
        device.link(unit)
    elif shares_repeats and any(map(may_repeat, all_graphs(top))):
        from anfjit.passes.lower.repeats.planning import plan_repeats

        plan_repeats(top, unit)
    b = Builder(top.name, [PTR, PTR, I64], PTR)
    own, arguments, count = b.function.parameters
    record = b.stack(unit.record_size)
    calls = any(isinstance(node.callee, FuncGraph) for node in all_nodes(top))
    budget = ops.convert(b.call(I32, "Py_GetRecursionLimit"), I64) if calls else ops.ZERO
    c = Lowering(unit, b, record, budget)
    c.is_entry, b.span = True, top.span
    interrupts.prepare(c)
    locks.prepare(c)
    device.prepare(c)
    b.store(c.field(OBJECTS), ops.offset(own, cpython.TUPLE_ITEMS))
    if calls:
        b.store(c.field(STACK_LIMIT), b.call(PTR, "anfjit_stack_limit"))
    for field in (
        NO_MEMORY,
        HAS_HAD_EFFECT,
        THREAD,
        CROSSING,
        HAS_CALLED_PYTHON,
        HAS_LARGE_INPUT,
        SAVED,
    ):
        b.store(c.field(field), ops.ZERO)
    if unit.numbered_views:
        b.store(c.field(LAST_VIEW), ops.ZERO, POLL_SCOPE)
        b.store(c.field(BOXED_VIEWS), views := b.call(PTR, "PyDict_New"))
    b.store(c.field(FAILED_CALL), ops.const(unit.position(None)))
    c.has_had_effect = b.variable_of(ops.ZERO)
    b.set(b.function.output, ops.NULL)

    with b.block() as done:
        with c.catching():
            if unit.numbered_views:
                c.fail_if(views.eq(ops.NULL), MemoryError())
            containers.open_registry(c, top)
            ledger.begin(c)
            journal.begin(c)
            with b.block() as mismatch:
                b.exit_if(count.ne(len(unit.inputs)), mismatch, rare=True)
                given = unbox_inputs(c, arguments, mismatch)
                journal.save(c, is_recursive=calls and bool(recursive_graphs(top)))
                c.store_captures(given[len(top.parameters) :], shared=calls)
                _run_and_box(c, top, given[: len(top.parameters)])
                b.exit(done)
            wanted = Tuple(tuple(parameter.type for parameter in top.parameters))
            c.fail(TypeMismatch(f"`{top.name}` was compiled for arguments of the types {wanted}"))
        error = take_exception(c)  # nothing has run yet
        _raise(c, error, can_redo=ops.const(undoes, BOOL) & _is_fatal(c))
    if unit.numbered_views:
        b.run("Py_DecRef", views)
    if unit.is_charged:
        b.call(I64, "anfjit_add_crossing", b.load(I64, c.field(CROSSING), POLL_SCOPE))
    externals = [_reader(node) for node, _ in unit.captures.values()]
    module = Module([b.function, *unit.functions.values()], unit.objects, externals)
    module.has_handlers, module.private_scopes = unit.has_handlers, unit.private_scopes
    module.crossings, module.device = list(costs.describe(unit)), unit.device
    module.shared_places = unit.shared_places
    return module


def _reader(node: ValueNode) -> Callable[[], Any]:
    return node.value.read if isinstance(node.value, External) else Held(node.value)


def _is_fatal(c: Lowering) -> Expr:
    return (c.b.load(I64, c.field(SITE)) & 1).ne(0)


def _raise(c: Lowering, error: Expr, can_redo: Expr) -> None:
    b = c.b
    with b.when(can_redo):
        b.call(I32, "PyObject_SetAttr", error, c.object("can_redo"), c.object(True))
    b.run("PyErr_SetObject", b.load(PTR, ops.offset(error, cpython.OBJECT_TYPE)), error)
    b.run("Py_DecRef", error)


def _run_and_box(c: Lowering, top: FuncGraph, arguments: list[Any]) -> None:
    b, kind = c.b, top.output.type
    with b.block() as finished:
        with c.catching():
            device.begin(c)
            start = len(b.bodies[-1])
            if top in recursive_graphs(top):
                signature = Tuple(tuple(parameter.type for parameter in top.parameters))
                result = control.call(c, top, values.flatten(arguments, signature, signature))
            else:
                result = c.run(top, arguments)
            # Other threads may run meanwhile, unless the work is less than the switch would cost.
            is_long = any(map(_may_take_long, walk(b.bodies[-1][start:])))
            if is_long and not c.unit.crossing.keeps_the_gil:
                with b.nested() as release, b.when(~journal.has_copies(c)):
                    gil.release(c)
                b.bodies[-1][start:start] = release
            device.finish(c, has_failed=False)
            _end(c)
            boxed = Boxer(c).box(result, kind)
            committing.commit(c)
            b.set(b.function.output, boxed)
            with b.when(error_is_set(c), rare=True):
                b.run("Py_DecRef", boxed)
                b.set(b.function.output, ops.NULL)
            b.exit(finished)
        device.finish(c, has_failed=True)
        _end(c)
        _fail(c)


def _end(c: Lowering) -> None:
    gil.acquire(c)
    locks.release_all(c)


def _fail(c: Lowering) -> None:
    """An exception leaves what was stored before it. Giving way to Python leaves nothing."""
    b, error = c.b, take_exception(c)
    can_redo = _is_fatal(c) & journal.can_undo(c) if c.unit.effects.undoes else ops.FALSE
    is_void = can_redo
    if c.unit.crossing.is_lazy:
        is_void |= b.call(I32, "PyErr_GivenExceptionMatches", error, c.object(TypeMismatch)).ne(0)
    with b.nested() as undo:
        journal.restore(c)
    with b.nested() as keep:
        committing.commit(c)
    b.branch(is_void, undo, keep)
    b.run("PyErr_Clear")
    _raise(c, error, can_redo)


_BRIEF_WORK = 1 << 14  # operations


def _may_take_long(statement: object) -> bool:
    if isinstance(statement, Call):
        callee = statement.callee
        if isinstance(callee, str):
            is_heavy = statement.work is not None and statement.work.hi > _BRIEF_WORK
            return is_heavy or callee.startswith("anfjit_ge")
        return not (callee.is_crossing or callee.draws or callee.is_cold)
    return isinstance(statement, For | Loop)
