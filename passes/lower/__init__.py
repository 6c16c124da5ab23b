"""Lowers a typed graph to a module of the loop IR, with an entry that CPython can call."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from anfjit.ir import cpython
from anfjit.ir.abstract import Tuple
from anfjit.ir.graph import FuncGraph, ValueNode, all_nodes, recursive_graphs
from anfjit.ir.loops import ops
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.statements import Call, For, Loop, Module, walk
from anfjit.ir.loops.types import I32, I64, PTR
from anfjit.ir.primitive import Primitive
from anfjit.ir.values import External, Held
from anfjit.passes.loading import load_modules
from anfjit.passes.lower import control, interrupts, kernels, locks, objects, values
from anfjit.passes.lower.context import (
    HAS_HAD_EFFECT,
    NO_MEMORY,
    OBJECTS,
    SITE,
    STACK_LIMIT,
    Lowering,
    Unit,
    rule_for,
)
from anfjit.passes.lower.objects import containers, python
from anfjit.passes.lower.objects.boxing import Boxer, error_is_set
from anfjit.passes.lower.objects.census import Census
from anfjit.passes.lower.objects.unboxing import Unboxer

load_modules(kernels, objects)


def supports(primitive: Primitive) -> bool:
    return rule_for(primitive) is not None


def lower(top: FuncGraph) -> Module:
    unit = Unit(top)
    b = Builder(top.name, [PTR, PTR, I64], PTR)
    own, arguments, count = b.function.parameters
    record = b.stack(unit.record_size)
    calls = any(isinstance(node.callee, FuncGraph) for node in all_nodes(top))
    budget = ops.convert(b.call(I32, "Py_GetRecursionLimit"), I64) if calls else ops.ZERO
    c = Lowering(unit, b, record, budget)
    c.is_entry, b.span = True, top.span
    interrupts.prepare(c)
    locks.prepare(c)
    b.store(c.field(OBJECTS), ops.offset(own, cpython.TUPLE_ITEMS))
    if calls:
        b.store(c.field(STACK_LIMIT), b.call(PTR, "anfjit_stack_limit"))
    b.store(c.field(NO_MEMORY), ops.ZERO)
    b.store(c.field(HAS_HAD_EFFECT), ops.ZERO)
    c.has_had_effect = b.variable_of(ops.ZERO)
    b.set(b.function.output, ops.NULL)

    inputs = [*top.parameters, *(node for node, _ in unit.captures.values())]
    with b.block() as done:
        with c.catching():
            containers.open_registry(c, top)
            census = Census(c, top, [node.type for node in inputs])
            with b.block() as mismatch:
                b.exit_if(count.ne(len(inputs)), mismatch, rare=True)
                passed = [b.load(PTR, ops.offset(arguments, 8 * i)) for i in range(len(inputs))]
                unboxer = Unboxer(c, mismatch, borrowed=True, census=census)
                given = [unboxer.unbox(obj, node.type) for obj, node in zip(passed, inputs)]
                c.store_captures(given[len(top.parameters) :], shared=calls)
                _run_and_box(c, top, given[: len(top.parameters)], census)
                b.exit(done)
            wanted = Tuple(tuple(parameter.type for parameter in top.parameters))
            c.fail(TypeError(f"`{top.name}` was compiled for arguments of the types {wanted}"))
        error = python.take_exception(c)
        effects = b.get(c.has_had_effect) | b.load(I64, c.field(HAS_HAD_EFFECT))
        with b.when((b.load(I64, c.field(SITE)) & 1).ne(0) & effects.eq(0)):
            b.call(I32, "PyObject_SetAttr", error, c.object("can_redo"), c.object(True))
        b.run("PyErr_SetObject", b.load(PTR, ops.offset(error, cpython.OBJECT_TYPE)), error)
        b.run("Py_DecRef", error)
    externals = [_reader(node) for node, _ in unit.captures.values()]
    module = Module([b.function, *unit.functions.values()], unit.objects, externals)
    module.has_handlers, module.private_zones = unit.has_handlers, unit.private_zones
    return module


def _reader(node: ValueNode) -> Callable[[], Any]:
    return node.value.read if isinstance(node.value, External) else Held(node.value)


def _run_and_box(c: Lowering, top: FuncGraph, arguments: list[Any], census: Census) -> None:
    b, kind = c.b, top.output.type
    with b.block() as finished:
        thread = b.variable(PTR)
        with c.catching():
            start = len(b.bodies[-1])
            if top in recursive_graphs(top):
                signature = Tuple(tuple(parameter.type for parameter in top.parameters))
                result = control.call(c, top, values.flatten(arguments, signature, signature))
            else:
                result = c.run(top, arguments)
            # Other threads may run meanwhile, unless the work is less than the switch would cost.
            releases = any(map(_may_take_long, walk(b.bodies[-1][start:])))
            if releases:
                with b.nested() as release:
                    b.set(thread, b.call(PTR, "PyEval_SaveThread"))
                b.bodies[-1][start:start] = release
                b.run("PyEval_RestoreThread", b.get(thread))
            locks.release_all(c)
            census.write_back()
            boxed = Boxer(c).box(result, kind)
            b.set(b.function.output, boxed)
            with b.when(error_is_set(c), rare=True):
                b.run("Py_DecRef", boxed)
                b.set(b.function.output, ops.NULL)
            b.exit(finished)
        if releases:
            b.run("PyEval_RestoreThread", b.get(thread))
        locks.release_all(c)
        if census.written:
            census.write_back()
            b.run("PyErr_Clear")
        b.exit(c.handler)


def _may_take_long(statement: object) -> bool:
    if isinstance(statement, Call):
        return not isinstance(statement.callee, str) or statement.callee.startswith("anfjit_ge")
    return isinstance(statement, For | Loop)
