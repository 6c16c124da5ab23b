"""Prints the loop IR in Python's syntax. `parser.py` reads it back, all but the source places.

An expression that is used twice gets a name ahead of its first use. A statement with no syntax of
its own is a call of its class's name, with the fields that differ from their defaults.
"""

from __future__ import annotations

import ast
import dataclasses
import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

from anfjit.ir.loops import statements as st
from anfjit.ir.loops.buffers import Buffer
from anfjit.ir.loops.node import Expr, postorder, temporary
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import BOOL, F64, I64, Type
from anfjit.ir.source import Span

BINARY: dict[Op, type[ast.operator]] = {
    Op.ADD: ast.Add,
    Op.SUB: ast.Sub,
    Op.MUL: ast.Mult,
    Op.DIV: ast.Div,
    Op.AND: ast.BitAnd,
    Op.OR: ast.BitOr,
    Op.XOR: ast.BitXor,
    Op.SHL: ast.LShift,
    Op.SHR: ast.RShift,
}
COMPARISONS: dict[Op, type[ast.cmpop]] = {Op.LT: ast.Lt, Op.LE: ast.LtE, Op.EQ: ast.Eq}
UNARY: dict[Op, type[ast.unaryop]] = {Op.NEG: ast.USub, Op.NOT: ast.Invert}
UNWRITTEN = ("result", "span", "element", "index", "name")  # fields that are not arguments
_PREFIXES = {Expr: "x", st.Variable: "v", st.Label: "end", Buffer: "b"}
_DEEPEST = 4  # operations within each other on one line


Located = list[tuple[str, Span | None]]  # lines, each with the place that it comes from


def to_text(module: st.Module) -> str:
    return "\n".join(line for line, _ in located(module))


def located(module: st.Module) -> Located:
    functions = {function: f"f{number}" for number, function in enumerate(module.functions)}
    return [x for own in module.functions for x in Printer(own.body, functions).function(own)]


def usual_type(op: Op, args: tuple[Expr, ...]) -> Type:
    """That of an operation whose text names none."""
    return BOOL if op in (Op.OVERFLOWS, Op.OVERLAPS) else args[op is Op.SELECT].type


def _call(name: str, *args: ast.expr, **keywords: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(name), list(args), [ast.keyword(*item) for item in keywords.items()])


class Printer:
    def __init__(self, body: st.Body, functions: dict[st.Function, str] | None = None) -> None:
        self.lines: Located = []
        self._place: Span | None = None  # of the statement being printed
        self.names: dict[object, str] = {**(functions or {})}  # type: ignore[dict-item]
        self._numbers: Counter[str] = Counter()
        self._trees: dict[Expr, tuple[ast.expr, int]] = {}  # of those in scope, and their depths
        roots = [expr for statement in st.walk(body) for expr in statement.operands]
        self._uses = Counter([*roots, *(arg for expr in postorder(roots) for arg in expr.args)])

    def name(self, thing: object) -> str:
        if thing not in self.names:
            prefix = _PREFIXES.get(type(thing), "f")
            self.names[thing] = f"{prefix}{self._numbers[prefix]}"
            self._numbers[prefix] += 1
        return self.names[thing]

    def typed(self, thing: Expr | st.Variable) -> str:
        kind = thing.type
        bounds = (thing.lo, thing.hi) if isinstance(thing, Expr) else thing.bounds
        is_narrow = kind.kind in "biu" and bounds not in (None, (kind.lowest, kind.highest))
        return f"{self.name(thing)}: {kind}{bounds if is_narrow else ''}"

    def function(self, function: st.Function) -> Located:
        self.names[function.output] = "result"
        parameters = ", ".join(map(self.typed, function.parameters))
        self.body(function.body, "    ")
        marks = self.arguments(function, but=("parameters", "output", "body"))
        header = f"def {self.name(function)}({parameters}) -> {function.result}:"
        decorator = f"@function({function.name!r}{marks and ', '}{marks})"
        return [(decorator, None), (header, None), *self.lines, ("", None)]

    def body(self, body: st.Body, indent: str) -> None:
        outer = len(self._trees)
        for statement in body:
            place = getattr(statement, "span", None) or statement.origin or self._place
            self._place = place
            self.prepare(statement.operands, indent)
            span = statement.span if isinstance(statement, st.For) else None
            where = " ".join(f"  # {span}".splitlines()) if span else ""
            if isinstance(statement, st.Set):  # which only hands on what a line has computed
                place = statement.value.origin or place
            self.lines.append((f"{indent}{self._statement(statement)}{where}", place))
            for position, inner in enumerate(statement.bodies):
                if inner or not position:
                    self.lines += [(f"{indent}else:", place)] * position
                    self.body(inner, indent + "    ")
        self.lines += [(f"{indent}pass", None)] * (not body)
        while len(self._trees) > outer:
            self._trees.popitem()

    def prepare(self, roots: Iterable[Expr], indent: str) -> None:
        """Write the lines that name their parts."""
        for expr in list(postorder(roots, self._trees)):
            tree = self._tree(expr)
            depth = max((1 + self._trees[arg][1] for arg in expr.args), default=0)
            is_shared = self._uses[expr] > 1 and expr.op not in (Op.SUM, Op.ELEMENT)
            if expr.args and expr.op is not Op.ELEMENT and (is_shared or depth > _DEEPEST):
                line = f"{indent}{self.name(expr)} = {ast.unparse(tree)}"
                self.lines.append((line, expr.origin or self._place))
                tree, depth = ast.Name(self.name(expr)), 0
            self._trees[expr] = tree, depth

    def _inline(self, root: Expr) -> ast.expr:
        for expr in list(postorder([root], self._trees)):
            self._trees[expr] = self._tree(expr), 0
        return self._trees[root][0]

    def _tree(self, expr: Expr) -> ast.expr:
        op, args = expr.op, [self._trees[arg][0] for arg in expr.args]
        if op in BINARY and expr.value is None:
            return ast.BinOp(args[0], BINARY[op](), args[1])
        if op in COMPARISONS:
            return ast.Compare(args[0], [COMPARISONS[op]()], args[1:])
        if op in UNARY:
            return ast.UnaryOp(UNARY[op](), args[0])
        match op:
            case Op.CONST:
                return _literal(expr)
            case Op.TEMP:
                return ast.Name(self.name(expr))
            case Op.SUM:
                return _sum(args, *expr.value)
            case Op.ELEMENT:
                return ast.Subscript(
                    ast.Name(self.name(expr.value)), ast.Tuple(args) if len(args) != 1 else args[0]
                )
        details = {} if expr.value is None else {"value": self.value(expr.value)}
        if expr.type is not usual_type(op, expr.args):
            details["type"] = self.value(expr.type)
        return _call(op, *args, **details)

    def value(self, value: Any) -> ast.expr:
        match value:
            case Expr():
                return self._inline(value)
            case st.Variable() | st.Label() | st.Function():
                return ast.Name(self.name(value))
            case Type():
                return ast.Name(value.name)
            case list() | tuple():
                return ast.List(list(map(self.value, value)))
            case st.Reduction(variable=variable):
                a, b = (temporary(variable.type, 0) for _ in range(2))
                names = ast.arguments(
                    [], [ast.arg(self.name(x)) for x in (a, b)], None, [], [], None, []
                )
                combine = ast.Lambda(names, self._inline(value.combine(a, b)))
                return _call("reduction", self.value(variable), combine, self.value(value.identity))
        return ast.Constant(str(value) if isinstance(value, str) else value)

    def arguments(self, thing: Any, but: Iterable[str] = ()) -> str:
        parts = []
        for field in dataclasses.fields(thing):
            if field.name not in (*UNWRITTEN, *but):
                value = getattr(thing, field.name)
                if field.default is dataclasses.MISSING:
                    parts.append(ast.unparse(self.value(value)))
                elif isinstance(value, Expr) or value != field.default:
                    parts.append(f"{field.name}={ast.unparse(self.value(value))}")
        return ", ".join(parts)

    def _statement(self, statement: st.Statement) -> str:
        def text(value: Any) -> str:
            return ast.unparse(self.value(value))

        match statement:
            case st.Declare(variable=variable):
                return self.typed(variable)
            case st.Get(result=result, variable=variable, borrows=False):
                return f"{self.name(result)} = {self.name(variable)}"
            case st.Set(variable=variable, value=value):
                return f"{self.name(variable)} = {text(value)}"
            case st.Load(result=result, address=Expr(op=Op.ELEMENT) as element):
                return f"{self.name(result)} = {text(element)}"
            case st.Store(value=value, address=Expr(op=Op.ELEMENT) as element):
                return f"{text(element)} = {text(value)}"
            case st.If(test=test, rare=rare):
                return f"if rare({text(test)}):" if rare else f"if {text(test)}:"
            case st.Loop():
                return "while True:"
            case st.For(index=index, name=name):
                self.names.update({index: name} if name else {})
                return f"for {self.name(index)} in range({self.arguments(statement, ['body'])}):"
        call = f"{type(statement).__name__.lower()}({self.arguments(statement, ['body'])})"
        if statement.bodies:
            return f"with {call}:"
        return call if statement.defines is None else f"{self.typed(statement.defines)} = {call}"


def _literal(expr: Expr) -> ast.expr:
    value = expr.value
    if expr.type is BOOL:
        return ast.Constant(bool(value))
    if not math.isfinite(value):
        return _call(expr.type.name, ast.Constant(repr(value)))
    tree: ast.expr = ast.Constant(abs(value))
    tree = ast.UnaryOp(ast.USub(), tree) if math.copysign(1, value) < 0 else tree
    return tree if expr.type in (I64, F64) else _call(expr.type.name, tree)


def _sum(terms: list[ast.expr], coefficients: tuple[int, ...], constant: int) -> ast.expr:
    parts = [
        (k, term if abs(k) == 1 else ast.BinOp(ast.Constant(abs(k)), ast.Mult(), term))
        for term, k in zip(terms, coefficients, strict=True)
    ]
    parts += [(constant, ast.Constant(abs(constant)))] * bool(constant)
    (sign, total), *rest = sorted(parts, key=lambda part: part[0] < 0)
    total = ast.UnaryOp(ast.USub(), total) if sign < 0 else total
    for sign, part in rest:
        total = ast.BinOp(total, ast.Sub() if sign < 0 else ast.Add(), part)
    return total
