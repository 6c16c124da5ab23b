"""The invariants of the loop IR.

1. A temporary is defined once, before its uses, in their body or one around it. So is a variable.
2. An exit stands inside the block that it leaves, and inside no independent loop in that block.
3. An independent loop sets only its own variables and its reductions.
4. Values have the types that their statements need.

And once references are counted:

5. Each reference that a function owns is dropped exactly once on every path, and not used after.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from anfjit.ir.errors import VerifyError
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.node import Expr, postorder
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import BOOL, I64, PTR, REF

_Owner = Expr | st.Variable


def verify(module: st.Module) -> None:
    for function in module.functions:
        _Checker(function, module.counted).body(function.body)


@dataclass
class _Target:
    owned: frozenset[_Owner]  # what must be alive when the block is left
    independent: int


@dataclass
class _Checker:
    function: st.Function
    counted: bool
    defined: set[object] = field(default_factory=set)
    visible: set[object] = field(default_factory=set)
    owned: set[_Owner] = field(default_factory=set)
    targets: dict[st.Label, _Target] = field(default_factory=dict)
    private: list[set[st.Variable]] = field(default_factory=list)  # per open independent loop
    checked: dict[Expr, frozenset[_Owner]] = field(default_factory=dict)  # with its references
    lenders: dict[Expr, frozenset[_Owner]] = field(default_factory=dict)  # of borrowed references

    def __post_init__(self) -> None:
        self.visible.update([*self.function.parameters, self.function.output])

    def check(self, holds: bool, statement: object, problem: str) -> None:
        if not holds:
            where = f"loop IR of `{self.function.name}`: a {type(statement).__name__}"
            raise VerifyError(f"{where} {problem}")

    def body(self, body: st.Body) -> None:
        before, added, seen = set(self.owned), [], []
        for statement in body:
            for expr in list(postorder(statement.operands, self.checked)):
                is_leaf = expr.op is Op.TEMP
                self.check(
                    not is_leaf or expr in self.visible, statement, "uses an undefined value"
                )
                own = is_leaf and expr.type is REF and expr in self.defined
                inner = (self.checked[arg] for arg in expr.args)
                self.checked[expr] = self.lenders.get(expr, frozenset([expr] * own)).union(*inner)
                seen.append(expr)
            if self.counted:
                alive = all(self.checked[expr] <= self.owned for expr in statement.operands)
                self.check(alive, statement, "uses a reference that has been dropped")
            self.statement(statement)
            new = statement.variable if isinstance(statement, st.Declare) else statement.defines
            if new is not None:
                self.define(new, statement)
                added.append(new)
            if isinstance(statement, st.Exit):
                break
        else:
            self.check(not self.counted or self.owned == before, body, "of statements leaks")
        self.owned = before
        self.visible.difference_update(added)
        for expr in seen:
            del self.checked[expr]

    def define(self, new: _Owner, statement: st.Statement) -> None:
        self.check(new not in self.defined, statement, "defines a value for the second time")
        self.defined.add(new)
        self.visible.add(new)
        if isinstance(statement, st.Get) and statement.borrows:
            self.lenders[statement.result] = frozenset([statement.variable])
        elif isinstance(statement, st.Load) and statement.borrows:
            self.lenders[statement.result] = self.checked[statement.address]
        elif new.type is REF:
            self.owned.add(new)
        if isinstance(new, st.Variable):
            for variables in self.private:
                variables.add(new)

    def statement(self, statement: st.Statement) -> None:
        def check(holds: bool, problem: str) -> None:
            self.check(holds, statement, problem)

        match statement:
            case st.Get(result=value, variable=variable) | st.Set(value=value, variable=variable):
                check(variable in self.visible, "uses an undeclared variable")
                check(value.type is variable.type, "has another type than its variable")
                if isinstance(statement, st.Set):
                    check(all(variable in own for own in self.private), "is shared by iterations")
            case st.Load(address=address) | st.Store(address=address):
                check(address.type is PTR, "needs a pointer")
            case st.Call(callee=st.Function() as callee, arguments=arguments):
                wanted = [parameter.type for parameter in callee.parameters]
                check([x.type for x in arguments] == wanted, "does not match its callee")
            case st.Drop(owner=owner):
                check(owner in self.owned, "drops what is not owned")
                self.owned.remove(owner)
            case st.Exit(label=label, drops=drops):
                check(label in self.targets, "stands outside its block")
                check(
                    self.targets[label].independent == len(self.private),
                    "leaves an independent loop",
                )
                exact = len(set(drops)) == len(drops) and self.owned.issuperset(drops)
                balanced = exact and self.owned.difference(drops) == self.targets[label].owned
                check(balanced or not self.counted, "drops the wrong references")
            case st.If(test=test):
                check(test.type is BOOL, "needs a bool")
            case st.Block(label=label):
                self.targets[label] = _Target(frozenset(self.owned), len(self.private))
            case st.For(index=index, start=start, stop=stop):
                check(start.type is stop.type is I64, "needs i64 bounds")
                check(statement.independent or statement.grain is None, "is not independent")
                self.define(index, statement)
                if statement.independent:
                    self.private.append({reduction.variable for reduction in statement.reductions})
        for inner in statement.bodies:
            self.body(inner)
        if isinstance(statement, st.Block):
            del self.targets[statement.label]
        elif isinstance(statement, st.For):
            self.visible.remove(statement.index)
            if statement.independent:
                self.private.pop()
