"""The text form of the loop IR, for dumps. An expression is printed before its first use."""

from __future__ import annotations

import json

from anfjit.ir.loops import statements as st
from anfjit.ir.loops.node import Expr, postorder
from anfjit.ir.loops.opcodes import Op


def to_text(module: st.Module) -> str:
    return "\n".join(_Printer().function(function) for function in module.functions)


class _Printer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.names: dict[object, str] = {}
        self.visible: set[Expr] = set()

    def name(self, thing: object) -> str:
        if isinstance(thing, Expr) and thing.is_const:
            return repr(thing.value)
        sigil = "%" if isinstance(thing, Expr) else "$" if isinstance(thing, st.Variable) else "^"
        return self.names.setdefault(thing, f"{sigil}{len(self.names)}")

    def function(self, function: st.Function) -> str:
        parameters = ", ".join(f"{self.name(p)}: {p.type}" for p in function.parameters)
        output = f"{self.name(function.output)}: {function.result}"
        self.lines.append(f"function {json.dumps(function.name)}({parameters}) -> {output} {{")
        self.body(function.body, "  ")
        return "\n".join([*self.lines, "}", ""])

    def body(self, body: st.Body, indent: str) -> None:
        shown: list[Expr] = []
        for statement in body:
            for expr in list(postorder(statement.operands, self.visible)):
                if expr.op not in (Op.CONST, Op.TEMP):
                    self.lines.append(f"{indent}{self.name(expr)}: {expr.type} = {self.expr(expr)}")
                self.visible.add(expr)
                shown.append(expr)
            head, result = self.statement(statement), statement.defines
            if result is not None:
                head = f"{self.name(result)}: {result.type} = {head}"
            nested = [b for position, b in enumerate(statement.bodies) if b or not position]
            where = (
                f"  # {statement.span}" if isinstance(statement, st.For) and statement.span else ""
            )
            self.lines.append(
                indent + head + (" {" if nested else "") + " ".join(where.splitlines())
            )
            for position, inner in enumerate(nested, 1):
                self.body(inner, indent + "  ")
                self.lines.append(indent + ("} else {" if position < len(nested) else "}"))
        self.visible.difference_update(shown)

    def expr(self, expr: Expr) -> str:
        args = [self.name(arg) for arg in expr.args]
        if expr.op is Op.SUM:
            terms = [a if k == 1 else f"{k}*{a}" for a, k in zip(args, expr.value[0], strict=True)]
            return " + ".join(terms + [str(expr.value[1])] * bool(expr.value[1]))
        shown = expr.value.name if expr.op is Op.APPLY else expr.value
        detail = "" if shown is None else f"[{shown}]"
        return f"{expr.op}{detail}({', '.join(args)})"

    def statement(self, statement: st.Statement) -> str:
        name, mask = self.name, getattr(statement, "mask", None)
        masked = "" if mask is None else f" if {name(mask)}"
        borrowed = " borrowed" * getattr(statement, "borrows", False)
        match statement:
            case st.Declare(variable=variable):
                return f"var {name(variable)}: {variable.type}"
            case st.Get(variable=variable):
                return f"get {name(variable)}{borrowed}"
            case st.Set(variable=variable, value=value):
                return f"set {name(variable)}, {name(value)}"
            case st.Load(address=address, alias_scope=alias_scope, takes=takes):
                verb = "take" if takes else "load"
                return f"{verb} {name(address)} scope {alias_scope}{masked}{borrowed}"
            case st.Store(address=address, value=value, alias_scope=alias_scope):
                return f"store {name(address)}, {name(value)} scope {alias_scope}{masked}"
            case st.Stack(size=size):
                return f"stack {size}"
            case st.Call(callee=callee, arguments=arguments):
                target = callee if isinstance(callee, str) else json.dumps(callee.name)
                return f"call {target}({', '.join(map(name, arguments))})"
            case st.Drop(owner=owner, moves=moves):
                return f"{'move' if moves else 'drop'} {name(owner)}"
            case st.If(test=test, rare=rare):
                return f"if {name(test)}{' rare' * rare}"
            case st.For():
                return self.loop(statement)
            case st.Block(label=label):
                return f"block {name(label)}"
            case st.Exit(label=label, drops=drops):
                return " ".join(["exit", name(label), *(f"drop {name(owner)}" for owner in drops)])
        return " ".join([type(statement).__name__.lower(), *map(name, statement.operands)])

    def loop(self, loop: st.For) -> str:
        name = self.name
        words = [f"for {name(loop.index)} in {name(loop.start)}..{name(loop.stop)}"]
        words += ["independent"] * loop.independent + ["dependence_free"] * loop.is_dependence_free
        words += [f"reduce({name(reduction.variable)})" for reduction in loop.reductions]
        words += [] if loop.grain is None else [f"threads(grain {name(loop.grain)})"]
        words += [] if loop.simd is None else [f"simd(if {name(loop.simd)})"]
        return " ".join(words)
