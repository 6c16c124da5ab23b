"""Writes kernels as C-like source. Every name is generated, so no text of the user's gets in."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from anfjit.backends.gpu.expressions import literal, operation
from anfjit.backends.gpu.spellings import Spellings
from anfjit.ir.abi.devices import ALIGNMENT
from anfjit.ir.kernels.device import DeviceKernel
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.node import Expr, postorder
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.ops import fused_product
from anfjit.ir.loops.types import BOOL, I32, PTR, Type


class Source(NamedTuple):
    text: str
    needs_float64: bool


def write_source(kernels: Sequence[DeviceKernel], spellings: Spellings) -> Source:
    functions: dict[st.Function, tuple[str, str]] = {}
    texts = [_Writer(spellings, functions).kernel(kernel) for kernel in kernels]
    code = "\n".join([*(text for _, text in functions.values()), *texts])
    needs_float64 = re.search(r"\bf64\b", code) is not None
    types = {"f32": "float"} | ({"f64": "double"} if needs_float64 else {})
    for bits, name in ((8, "char"), (16, "short"), (32, "int"), (64, spellings.long)):
        types |= {f"i{bits}": f"signed {name}", f"u{bits}": f"unsigned {name}"}
    opening = spellings.opening + spellings.for_float64 * needs_float64
    # Views of one array may differ in dtype, which C's rule of strict aliasing forbids.
    aliasing = "__attribute__((may_alias))"
    opening += "".join(f"typedef {own} {aliasing} {name};\n" for name, own in types.items())
    return Source(f"{opening}\n{code}", needs_float64)


class _Writer:
    """An expression is written where it is first used. The device's compiler hoists it."""

    def __init__(self, spellings: Spellings, functions: dict[st.Function, tuple[str, str]]) -> None:
        self.spellings, self.functions = spellings, functions  # each one's name and text
        self.lines: list[str] = []
        self.frame: list[str] = []  # declarations that must stand at the top
        self.values: dict[Expr, str] = {}  # those in scope
        self.names: dict[object, str] = {}  # of variables and labels
        self.spaces: dict[Expr, str] = {}  # of each pointer
        self.shared: set[Expr] = set()
        self.depth, self.numbers = 1, itertools.count()

    def kernel(self, kernel: DeviceKernel) -> str:
        spellings, code, signature = self.spellings, kernel.code, kernel.signature
        self.shared = code.shared
        pointers = [*kernel.buffers, *[code.failed] * signature.may_fail]
        self.spaces |= dict.fromkeys(pointers, spellings.in_global)
        self.failed = code.failed  # all the items share it, so it is read and set atomically
        parameters = [self._typed(pointer) for pointer in pointers]
        self.values |= {word: f"words.at[{at}]" for at, word in enumerate(kernel.words)}
        self._define(code.item, spellings.item)
        self._define(code.group, spellings.group)
        self._body(code.body)
        words, head = f"{signature.name}_words", spellings.kernel.format(signature.group_size)
        where = f"Line {kernel.span.line}: " if kernel.span else ""
        return self._finish(
            f"// {where}{code.mapping}\n"
            f"typedef struct {{ i64 at[{max(len(kernel.words), 1)}]; }} {words};\n"
            f"{head} {signature.name}({', '.join([*parameters, f'{words} words'])})"
        )

    def _function(self, function: st.Function) -> str:
        if function not in self.functions:
            own = _Writer(self.spellings, self.functions)
            parameters = ", ".join(map(own._typed, function.parameters))
            own._body([st.Declare(function.output), *function.body])
            own._line(f"return {own.names[function.output]};")
            name = f"function_{len(self.functions)}"
            head = f"{self.spellings.function}{function.result} {name}({parameters})"
            self.functions[function] = name, own._finish(head)
        return self.functions[function][0]

    def _finish(self, head: str) -> str:
        return "\n".join([f"{head} {{", *(f"  {x}" for x in self.frame), *self.lines, "}", ""])

    def _line(self, text: str) -> None:
        self.lines.append("  " * self.depth + text)

    def _fresh(self, prefix: str) -> str:
        return f"{prefix}{next(self.numbers)}"

    def _typed(self, value: Expr) -> str:
        self.values[value] = name = self._fresh("x")
        return f"{self.spaces[value]}u8 *{name}" if value.type is PTR else f"{value.type} {name}"

    def _define(self, value: Expr, text: str) -> None:
        self._line(f"{self._typed(value)} = {text};")

    def _value(self, root: Expr) -> str:
        for expr in list(postorder([root], self.values)):
            if expr.is_const:
                self.values[expr] = literal(expr, self.spellings)
                continue
            if expr.type is PTR:
                self.spaces[expr] = self.spaces[expr.args[expr.op is Op.SELECT]]
            self._define(expr, self._operation(expr))
        return self.values[root]

    def _operation(self, expr: Expr) -> str:
        operands = [self.values[arg] for arg in expr.args]
        if expr.op is Op.APPLY:
            return f"{self._function(expr.value)}({', '.join(operands)})"
        if (product := fused_product(expr)) is None:
            return operation(expr, operands, self.spellings)
        leads, (a, b) = product is expr.args[0], (self.values[x] for x in product.args)
        minus = "-" * (expr.op is Op.SUB)
        return f"fma({minus * (not leads)}{a}, {b}, {minus * leads}{operands[leads]})"

    def _place(self, address: Expr, kind: Type) -> str:
        pointer = self._value(address)
        return f"*({self.spaces[address]}{'u8' if kind is BOOL else kind} *){pointer}"

    @contextmanager
    def _braces(self, head: str) -> Iterator[None]:
        known = len(self.values)
        self._line(f"{head}{{")
        self.depth += 1
        yield
        self.depth -= 1
        self._line("}")
        while len(self.values) > known:
            self.values.popitem()

    def _body(self, body: st.Body) -> None:
        for statement in body:
            self._statement(statement)

    def _statement(self, statement: st.Statement) -> None:
        value, names = self._value, self.names
        match statement:
            case st.Declare(variable=variable):
                names[variable] = self._fresh("v")
                self._line(f"{variable.type} {names[variable]} = 0;")
            case st.Get(result=result, variable=variable):
                self._define(result, names[variable])
            case st.Set(variable=variable):
                self._line(f"{names[variable]} = {value(statement.value)};")
            case st.Load(result=result, address=address) if address is self.failed:
                self._define(result, f"{self.spellings.atomic_or}(&{self._place(address, I32)}, 0)")
            case st.Store(address=address) if address is self.failed:
                self._line(f"{self.spellings.atomic_or}(&{self._place(address, I32)}, 1);")
            case st.Load(result=result, address=address):
                self._define(result, self._place(address, result.type))
            case st.Store(address=address, value=stored):
                self._line(f"{self._place(address, stored.type)} = {value(stored)};")
            case st.Stack(result=result, size=size):
                self._scratch(result, size)
            case st.Call(result=Expr() as result, arguments=[address, claimant]):
                place, own, old = self._place(address, I32), value(claimant), self._fresh("x")
                self._line(f"i32 {old} = {self.spellings.exchange}(&{place}, {own});")
                self._define(result, f"{old} == 0 || {old} == {own}")
            case st.Call():
                self._line(f"{self.spellings.barrier};")
            case st.If(test=test, then=then, otherwise=otherwise):
                with self._braces(f"if ({value(test)}) "):
                    self._body(then)
                if otherwise:
                    with self._braces("else "):
                        self._body(otherwise)
            case st.For(index=index, body=body):
                start, stop, name = value(statement.start), value(statement.stop), self._fresh("n")
                with self._braces(f"for (i64 {name} = {start}; {name} < {stop}; {name}++) "):
                    self.values[index] = name
                    self._body(body)
            case st.Loop(body=body):
                with self._braces("for (;;) "):
                    self._body(body)
            case st.Block(label=label, body=body):
                names[label] = self._fresh("end")
                with self._braces(""):
                    self._body(body)
                self._line(f"{names[label]}:;")
            case st.Exit(label=label):
                self._line(f"goto {names[label]};")
            case _:
                raise AssertionError(f"no device code for {statement}")

    def _scratch(self, result: Expr, size: int) -> None:
        spellings, is_shared = self.spellings, result in self.shared
        name = self.values[result] = self._fresh("scratch")
        self.spaces[result] = spellings.in_shared * is_shared
        aligned = spellings.aligned.format(ALIGNMENT)
        self.frame.append(
            f"{spellings.declare_shared * is_shared}{aligned} u8 {name}[{max(size, 1)}];"
        )
