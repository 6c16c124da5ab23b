"""Reads the text form of the loop IR. Python's parser gives its tree, and nothing in it is run."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from anfjit.ir.loops import ops, types
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.builder import Builder, loop_index
from anfjit.ir.loops.node import Expr, Substitution, temporary
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.text import BINARY, COMPARISONS, UNARY, UNWRITTEN, usual_type
from anfjit.ir.loops.types import BOOL, F64, I64, Type
from anfjit.ir.text.tokens import TextError

TYPES = {kind.name: kind for kind in vars(types).values() if isinstance(kind, Type)}
_STATEMENTS = {kind.__name__.lower(): kind for kind in st.Statement.__subclasses__()}
_OPERATORS = {tree: op for table in (BINARY, COMPARISONS, UNARY) for op, tree in table.items()}  # type: ignore[attr-defined]


def functions_from_text(text: str) -> list[st.Function]:
    trees = definitions(text)
    functions = {
        tree.name: st.Function("", [], st.Variable(TYPES.get(getattr(tree.returns, "id", ""), I64)))
        for tree in trees
    }
    for tree in trees:
        Parser(functions).function(tree, functions[tree.name])
    return list(functions.values())


def definitions(text: str) -> list[ast.FunctionDef]:
    try:
        trees = ast.parse(text).body
    except SyntaxError as error:
        raise TextError(f"line {error.lineno}: {error.msg}") from None
    for tree in trees:
        if not isinstance(tree, ast.FunctionDef):
            raise TextError(f"line {tree.lineno}: expected a `def`")
    return trees  # type: ignore[return-value]


@contextmanager
def reading(tree: ast.stmt) -> Iterator[None]:
    """A tree of the wrong shape or types fails somewhere in the constructors."""
    try:
        yield
    except TextError:
        raise
    except (AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
        line = ast.unparse(tree).splitlines()[0]
        raise TextError(f"line {tree.lineno}: cannot read `{line}`: {error!r}") from None


class Parser:
    def __init__(self, names: dict[str, Any]) -> None:
        self.names: dict[str, Any] = {**TYPES, **names}
        self.b = Builder.scratch()

    def function(self, tree: ast.FunctionDef, function: st.Function) -> None:
        with reading(tree):
            self.names["result"] = function.output
            function.parameters = [self.leaf(arg.arg, arg.annotation) for arg in tree.args.args]
            function.body = self.body(tree.body)
            [marks] = tree.decorator_list
            assert isinstance(marks, ast.Call)
            function.name = ast.literal_eval(marks.args[0])
            given = {str(keyword.arg): self.value(keyword.value) for keyword in marks.keywords}
            vars(function).update(vars(dataclasses.replace(function, **given)))

    def kind(self, tree: ast.expr | None) -> tuple[Type, Any]:
        """A type, and its bounds if it has any."""
        if isinstance(tree, ast.Call):
            return self.kind(tree.func)[0], tuple(map(ast.literal_eval, tree.args))
        assert isinstance(tree, ast.Name), "expected a type"
        return TYPES[tree.id], None

    def leaf(self, name: str, annotation: ast.expr | None) -> Expr:
        kind, bounds = self.kind(annotation)
        self.names[name] = found = temporary(kind, 0, bounds)
        return found

    def body(self, trees: list[ast.stmt]) -> st.Body:
        with self.b.nested() as body:
            for tree in trees:
                with reading(tree):
                    self.statement(tree)
        return body

    def statement(self, tree: ast.stmt) -> None:
        b, names = self.b, self.names
        match tree:
            case ast.Pass():
                pass
            case ast.AnnAssign(target=ast.Name(id=name), annotation=kind, value=None):
                names[name] = b.variable(*self.kind(kind))
            case ast.AnnAssign(target=ast.Name(id=name), annotation=kind, value=ast.Call() as call):
                b.emit(self._built(call, result=self.leaf(name, kind)))
            case ast.Assign(targets=[ast.Subscript() as target], value=value):
                element = self._element(target)
                b.store(element, self.expr(value, element.value.type))
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                if isinstance(variable := names.get(name), st.Variable):
                    b.set(variable, self.expr(value, variable.type))
                else:
                    names[name] = self.expr(value)
            case ast.If(test=ast.Call(func=ast.Name(id="rare"), args=[test])):
                b.emit(st.If(self.expr(test), self.body(tree.body), self.body(tree.orelse), True))
            case ast.If(test=test):
                b.emit(st.If(self.expr(test), self.body(tree.body), self.body(tree.orelse)))
            case ast.While(test=ast.Constant(value=True)):
                b.emit(st.Loop(self.body(tree.body)))
            case ast.For(target=ast.Name(id=name), iter=ast.Call() as call):
                loop = self._built(call, st.For, index=None, body=[], name=name)
                loop.index = names[name] = loop_index(loop.start, loop.stop, b.depth + 1)
                loop.body = self.body(tree.body)
                b.emit(loop)
            case ast.With(items=[ast.withitem(context_expr=ast.Call() as call)]):
                b.emit(self._built(call, body=self.body(tree.body)))
            case ast.Expr(value=ast.Call() as call):
                b.emit(self._built(call))
            case _:
                raise ValueError("no such statement")

    def _built(self, call: ast.Call, kind: Any = None, **known: Any) -> Any:
        kind = kind or _STATEMENTS[ast.unparse(call.func)]
        fields = [field.name for field in dataclasses.fields(kind)]
        order = [name for name in fields if name not in (*UNWRITTEN, "body")]
        given = [*zip(order, call.args), *((str(own.arg), own.value) for own in call.keywords)]
        known |= {"result": known.get("result")} if "result" in fields else {}
        for name, tree in given:
            if name not in kind.USES:
                known[name] = self.value(tree)
            else:
                is_list = isinstance(tree, ast.List)
                known[name] = list(map(self.expr, tree.elts)) if is_list else self.expr(tree)  # type: ignore[attr-defined]
        return kind(**known)

    def value(self, tree: ast.expr) -> Any:
        """A field that is not an operand. A name that is new is a label."""
        match tree:
            case ast.Name(id=name):
                return self.names.setdefault(name, st.Label())
            case ast.List(elts=items):
                return tuple(map(self.value, items))
            case ast.Call(args=[held, ast.Lambda(args=given, body=formula), identity]):
                variable = self.value(held)
                pair = [self.leaf(arg.arg, ast.Name(variable.type.name)) for arg in given.args]
                combined = self.expr(formula)
                return st.Reduction(
                    variable,
                    lambda *terms: Substitution(dict(zip(pair, terms)))(combined),
                    self.expr(identity),
                )
        return ast.literal_eval(tree)

    def _element(self, tree: ast.Subscript) -> Expr:
        buffer = self.value(tree.value)
        subscripts = tree.slice.elts if isinstance(tree.slice, ast.Tuple) else [tree.slice]
        assert len(subscripts) == buffer.rotates + len(buffer.shape), "wrong number of subscripts"
        return buffer.element(list(map(self.expr, subscripts)))

    def expr(self, tree: ast.expr, like: Type | None = None) -> Expr:
        """A bare number has the type `like`. Naming a variable or an element reads it."""
        match tree:
            case ast.Constant() | ast.UnaryOp(op=ast.USub(), operand=ast.Constant()):
                value = ast.literal_eval(tree)
                return ops.const(value, like or {bool: BOOL, int: I64, float: F64}[type(value)])
            case ast.Name(id=name):
                found = self.names[name]
                return self.b.get(found) if isinstance(found, st.Variable) else found
            case ast.Subscript():
                element = self._element(tree)
                return self.b.load(element.value.type, element)
            case ast.Call(func=ast.Name(id=name), args=[given]) if name in TYPES:
                return ops.const(ast.literal_eval(given), TYPES[name])
            case ast.Call(func=ast.Name(id=name), args=args, keywords=keywords):
                details = {str(own.arg): self.value(own.value) for own in keywords}
                return _operation(Op(name), tuple(map(self.expr, args)), **details)
            case ast.UnaryOp(op=op, operand=operand):
                return _operation(_OPERATORS[type(op)], (self.expr(operand),))
            case ast.BinOp(left=a, op=op, right=b) | ast.Compare(left=a, ops=[op], comparators=[b]):
                return _operation(_OPERATORS[type(op)], self._pair(a, b))
        raise ValueError("no such expression")

    def _pair(self, a: ast.expr, b: ast.expr) -> tuple[Expr, Expr]:
        if isinstance(a, ast.Constant):
            return self.expr(a, (right := self.expr(b)).type), right
        left = self.expr(a)
        right = self.expr(b, left.type)
        assert left.type is right.type, f"{left.type} meets {right.type}"
        return left, right


def _operation(op: Op, args: tuple[Expr, ...], value: Any = None, type: Type | None = None) -> Expr:
    value = Op(value) if op is Op.OVERFLOWS else value
    return ops.rebuild(Expr(op, type or usual_type(op, args), args, value), args)
