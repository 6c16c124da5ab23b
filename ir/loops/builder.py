"""Writes loop IR statements in order."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.node import Expr, Operand, temporary
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.statements import Body, Function, Label, Variable
from anfjit.ir.loops.types import I64, PTR, Type
from anfjit.ir.source import Span

Bounds = tuple[int, int] | None


class Builder:
    """Appends to the innermost open body.

    A nested statement joins its parent only when it closes. Until then, whatever is appended to
    an outer body (see `at_depth`) lands in front of it.
    """

    def __init__(self, name: str, parameters: list[Type], result: Type) -> None:
        self.function = Function(name, [temporary(t, 0) for t in parameters], Variable(result))
        self.bodies: list[Body] = [self.function.body]
        self.span: Span | None = None

    @staticmethod
    def scratch() -> Builder:
        """For statements that the caller takes from `function.body`."""
        return Builder("", [], I64)

    @property
    def depth(self) -> int:
        return len(self.bodies) - 1

    def emit(self, statement: st.Statement) -> None:
        statement.origin = statement.origin or self.span
        self.bodies[-1].append(statement)

    @contextmanager
    def nested(self, body: Body | None = None) -> Iterator[Body]:
        """Write into a body that the caller will place."""
        self.bodies.append([] if body is None else body)
        try:
            yield self.bodies[-1]
        finally:
            self.bodies.pop()

    @contextmanager
    def at_depth(self, depth: int) -> Iterator[None]:
        """Write into an outer body, ahead of the open statements inside it."""
        saved = self.bodies
        self.bodies = saved[: depth + 1]
        try:
            yield
        finally:
            self.bodies = saved

    def variable(self, type: Type, bounds: Bounds = None) -> Variable:
        variable = Variable(type, bounds)
        self.emit(st.Declare(variable))
        return variable

    def variable_of(self, initial: Expr, bounds: Bounds = None) -> Variable:
        variable = self.variable(initial.type, bounds)
        self.set(variable, initial)
        return variable

    def get(self, variable: Variable) -> Expr:
        result = temporary(variable.type, self.depth, variable.bounds)
        self.emit(st.Get(result, variable))
        return result

    def set(self, variable: Variable, value: Operand) -> None:
        if not isinstance(value, Expr):
            value = ops.const(value, variable.type)
        self.emit(st.Set(variable, value))

    def load(
        self,
        type: Type,
        address: Expr,
        alias_scope: int = 0,
        bounds: Bounds = None,
        takes: bool = False,
        element: Any = None,
    ) -> Expr:
        result = temporary(type, self.depth, bounds)
        self.emit(st.Load(result, address, alias_scope, takes, element=element))
        return result

    def store(self, address: Expr, value: Expr, alias_scope: int = 0, element: Any = None) -> None:
        self.emit(st.Store(address, value, alias_scope, element=element))

    def stack(self, size: int) -> Expr:
        result = temporary(PTR, self.depth)
        self.emit(st.Stack(result, size))
        return result

    def words(self, values: list[Expr]) -> Expr:
        """The address of a scratch copy of `values`, 8 bytes apart."""
        address = self.stack(8 * len(values))
        for position, value in enumerate(values):
            self.store(ops.offset(address, 8 * position), value)
        return address

    def call(
        self, type: Type, callee: Function | str, *arguments: Operand, work: Expr | None = None
    ) -> Expr:
        result = temporary(type, self.depth)
        self.emit(st.Call(result, callee, _operands(arguments), work, self.span))
        return result

    def run(self, callee: Function | str, *arguments: Operand) -> None:
        """Call a C function that returns nothing."""
        self.emit(st.Call(None, callee, _operands(arguments), span=self.span))

    def exit(self, label: Label) -> None:
        self.emit(st.Exit(label))

    def exit_if(self, test: Expr, label: Label, rare: bool = False) -> None:
        with self.when(test, rare):
            self.exit(label)

    def branch(self, test: Expr, then: Body, otherwise: Body, rare: bool = False) -> None:
        if test is ops.FALSE:
            test, then, otherwise = ops.TRUE, otherwise, then
        if test is ops.TRUE:
            self.bodies[-1].extend(then)
        elif then or otherwise:
            self.emit(st.If(test, then, otherwise, rare))

    @contextmanager
    def when(self, test: Expr, rare: bool = False) -> Iterator[None]:
        with self.nested() as body:
            yield
        self.branch(test, body, [], rare)

    @contextmanager
    def block(self, catches: bool = False) -> Iterator[Label]:
        label = Label()
        with self.nested() as body:
            yield label
        self.emit(st.Block(label, body, catches))

    @contextmanager
    def cold_block(self, is_poll: bool) -> Iterator[None]:
        with self.nested() as body:
            yield
        self.emit(st.ColdBlock(body, is_poll))

    @contextmanager
    def loop(self) -> Iterator[Label]:
        """Repeat until the label is left."""
        with self.block() as label:
            with self.nested() as body:
                yield label
            self.emit(st.Loop(body))

    @contextmanager
    def count(
        self,
        start: Operand,
        stop: Operand,
        independent: bool = False,
        reductions: tuple[st.Reduction, ...] = (),
        **marks: Any,
    ) -> Iterator[Expr]:
        start, stop = ops.integer(start), ops.integer(stop)
        index = loop_index(start, stop, self.depth + 1)
        with self.nested() as body:
            yield index
        self.emit(
            st.For(index, start, stop, body, independent, reductions, span=self.span, **marks)
        )


def loop_index(start: Expr, stop: Expr, depth: int) -> Expr:
    index = temporary(I64, depth, (start.lo, max(start.lo, stop.hi - 1)))
    # While the body runs, a stop of max(n, start) is n.
    if stop.op is Op.MAX and (stop.args[1] <= start) is ops.TRUE:
        stop = stop.args[0]
    index.value = start, stop
    return index


def _operands(values: tuple[Operand, ...]) -> list[Expr]:
    return [value if isinstance(value, Expr) else ops.const(value) for value in values]
