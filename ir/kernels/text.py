"""The text form of a kernel and its schedule: that of the loop IR, with buffers and subscripts."""

from __future__ import annotations

import ast
import typing

from anfjit.ir.kernels.kernel import Kernel, buffers_in
from anfjit.ir.kernels.schedule import Step
from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.buffers import Buffer
from anfjit.ir.loops.node import Expr, leaves, temporary
from anfjit.ir.loops.parser import Parser, definitions, reading
from anfjit.ir.loops.text import Located, Printer
from anfjit.ir.loops.types import PTR, REF
from anfjit.ir.text.tokens import TextError

_STEPS = {step.__name__: step for step in typing.get_args(Step)}


def to_text(kernel: Kernel) -> str:
    return "\n".join(line for line, _ in located(kernel))


def located(kernel: Kernel) -> Located:
    printer, statements = Printer(kernel.body), list(st.walk(kernel.body))
    buffers = buffers_in(kernel.body)
    used = [x for own in buffers for x in (*own.data, *own.shape, *own.strides)]
    used += [*kernel.temporaries.values(), *(x for s in statements for x in s.operands)]
    own = st.defined_in(kernel.body) | set(kernel.temporaries)
    parameters = [printer.typed(leaf) for leaf in leaves(used) if leaf not in own]
    declared = {s.variable for s in statements if isinstance(s, st.Declare)}
    for variable in dict.fromkeys(s.variable for s in statements if isinstance(s, st.Get | st.Set)):
        if variable not in declared:
            parameters.append(f"{printer.name(variable)}: variable({variable.type})")
    head = [*(f"@{step}" for step in kernel.schedule), f"def kernel({', '.join(parameters)}):"]
    for owner, size in kernel.temporaries.items():
        head.append(f"    {printer.name(owner)} = temporary({ast.unparse(printer.value(size))})")
    head += [f"    {printer.name(own)} = buffer({printer.arguments(own)})" for own in buffers]
    printer.body(kernel.body, "    ")
    return [*((line, kernel.span) for line in head), *printer.lines, ("", None)]


def from_text(text: str) -> Kernel:
    """A parameter such as `a: f64[n, m]` is short for a dense buffer."""
    trees = definitions(text)
    if len(trees) != 1:
        raise TextError("expected one kernel")
    with reading(tree := trees[0]):
        parser = _KernelParser()
        for arg in tree.args.args:
            parser.parameter(arg.arg, arg.annotation)
        steps = list(map(_step, tree.decorator_list))
        return Kernel(parser.body(tree.body), steps, parser.temporaries)


def _step(tree: ast.expr) -> Step:
    assert isinstance(tree, ast.Call), "expected a step of a schedule"
    keywords = {str(own.arg): ast.literal_eval(own.value) for own in tree.keywords}
    return _STEPS[ast.unparse(tree.func)](*map(ast.literal_eval, tree.args), **keywords)


class _KernelParser(Parser):
    def __init__(self) -> None:
        super().__init__({})
        self.temporaries: dict[Expr, Expr] = {}

    def parameter(self, name: str, annotation: ast.expr | None) -> None:
        match annotation:
            case ast.Call(func=ast.Name(id="variable"), args=[kind]):
                self.names[name] = st.Variable(*self.kind(kind))
            case ast.Subscript(value=kind, slice=extents):
                item = self.kind(kind)[0]
                shape = tuple(map(self.expr, getattr(extents, "elts", [extents])))
                strides = (ops.product(shape[axis + 1 :]) * item.size for axis in range(len(shape)))
                self.names[name] = Buffer(item, (temporary(PTR, 0),), shape, tuple(strides))
            case _:
                self.leaf(name, annotation)

    def statement(self, tree: ast.stmt) -> None:
        match tree:
            case ast.Assign([ast.Name(id=name)], ast.Call(ast.Name(id="temporary"), [size])):
                self.names[name] = owner = temporary(REF, 0)
                self.temporaries[owner] = self.expr(size)
            case ast.Assign([ast.Name(id=name)], ast.Call(ast.Name(id="buffer"), [kind, *lists])):
                parts = (tuple(map(self.expr, own.elts)) for own in lists)  # type: ignore[attr-defined]
                self.names[name] = Buffer(self.kind(kind)[0], *parts)
            case _:
                super().statement(tree)
