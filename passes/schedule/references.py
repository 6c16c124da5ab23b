"""Adds reference counting. Up to here the loop IR is written as if memory were collected.

A function owns each reference that a statement gives it, and drops it after the last statement
of that body which mentions it. A variable owns what it holds until its body ends. An exit drops
all that is owned inside the block that it leaves, so an exception leaks nothing.

Counting is atomic and so is slow. A reference that is read from a variable or a container is only
borrowed if nothing can replace it there before its last use.
"""

from __future__ import annotations

from collections import defaultdict

from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.node import Expr, postorder, temporary
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import REF

_Owner = Expr | st.Variable
_NOTHING: frozenset[Expr] = frozenset()
# The routines that take no reference out of any memory.
_HARMLESS = frozenset(
    {"memcmp", "memcpy", "memmove", "wmemcmp", "anfjit_buffer", "anfjit_list_reserve"}
    | {"anfjit_extend_text", "anfjit_decimal_length", "anfjit_write_decimal"}
    | {"anfjit_text_find", "anfjit_text_rfind", "anfjit_text_count"}
)
_MEMORY = object()


def count_references(module: st.Module) -> None:
    if not module.counted:
        for function in module.functions:
            _Counter().body(function.body)
        module.counted = True


class _Counter:
    def __init__(self) -> None:
        self.owned: list[_Owner] = []
        self.owned_at: dict[st.Label, int] = {}
        self._in_expr: dict[Expr, frozenset[Expr]] = {}
        self._in_statement: dict[st.Statement, frozenset[Expr]] = {}
        self._replaced: dict[st.Statement, frozenset[object]] = {}

    def mentions(self, statement: st.Statement) -> frozenset[Expr]:
        if statement not in self._in_statement:
            known = self._in_expr
            for expr in postorder(statement.operands, known):
                own = frozenset([expr]) if expr.op is Op.TEMP and expr.type is REF else _NOTHING
                known[expr] = own.union(*(known[arg] for arg in expr.args))
            self._in_statement[statement] = _NOTHING.union(
                *(known[expr] for expr in statement.operands),
                *(self.mentions(inner) for body in statement.bodies for inner in body),
            )
        return self._in_statement[statement]

    def replaced(self, statement: st.Statement) -> frozenset[object]:
        """The variables, and `_MEMORY`, in which it may put one reference in another's place."""
        if statement not in self._replaced:
            own: set[object] = set()
            match statement:
                case st.Set(variable=variable) if variable.type is REF:
                    own = {variable}
                case st.Load(takes=True):
                    own = {_MEMORY}
                case st.Call(callee=callee) if callee not in _HARMLESS:
                    own = {_MEMORY}
            inside = (self.replaced(inner) for body in statement.bodies for inner in body)
            self._replaced[statement] = frozenset(own.union(*inside))
        return self._replaced[statement]

    def lifetimes(self, body: st.Body) -> dict[Expr, int]:
        """Marks what is borrowed. Gives the position of the last use of each other reference."""
        last: dict[Expr, int] = {}
        for position, statement in enumerate(body):
            last.update((ref, position) for ref in self.mentions(statement) if ref in last)
            if (result := statement.defines) is not None and result.type is REF:
                last[result] = position
        next_change: dict[object, int] = {}
        for position, statement in reversed(list(enumerate(body))):
            if isinstance(statement, st.Get | st.Load) and statement.result in last:
                holders, end = self.mentions(statement), last[statement.result]
                if isinstance(statement, st.Get):
                    statement.borrows = next_change.get(statement.variable, len(body)) > end
                elif holders and not statement.takes:
                    statement.borrows = next_change.get(_MEMORY, len(body)) > end
                if statement.borrows:
                    del last[statement.result]
                    last.update((ref, max(last[ref], end)) for ref in holders if ref in last)
            next_change.update(dict.fromkeys(self.replaced(statement), position))
        return last

    def body(self, body: st.Body) -> None:
        dying: defaultdict[st.Statement, list[Expr]] = defaultdict(list)
        for ref, position in self.lifetimes(body).items():
            dying[body[position]].append(ref)

        outer, counted = len(self.owned), []
        for statement in body:
            counted += self.statement(statement)
            if isinstance(statement, st.Exit):
                break
            for ref in dying[statement]:
                self.owned.remove(ref)
                counted.append(st.Drop(ref, moves=_takes_over(counted, statement, ref)))
        else:
            counted += [st.Drop(variable) for variable in reversed(self.owned[outer:])]
        del self.owned[outer:]
        body[:] = counted

    def statement(self, statement: st.Statement) -> st.Body:
        match statement:
            case st.Declare(variable=variable) if variable.type is REF:
                self.owned.append(variable)
            case st.Set(variable=variable, value=value) if variable.type is REF:
                old = temporary(REF, 0)  # reading it without a count takes over the variable's
                retain = [st.Retain(value)] * (value is not ops.NO_REF)
                return [*retain, st.Get(old, variable), statement, st.Drop(old)]
            case st.Exit(label=label):
                statement.drops = tuple(reversed(self.owned[self.owned_at[label] :]))
            case st.Block(label=label):
                self.owned_at[label] = len(self.owned)
        for inner in statement.bodies:
            self.body(inner)
        result = statement.defines
        if result is None or result.type is not REF or getattr(statement, "borrows", False):
            return [statement]
        self.owned.append(result)
        shares = isinstance(statement, st.Get) or (
            isinstance(statement, st.Load) and not statement.takes
        )
        return [statement, st.Retain(result)] if shares else [statement]


def _takes_over(counted: st.Body, last_use: st.Statement, ref: Expr) -> bool:
    """If a reference's last use stores it, remove the `Retain` that goes with the store."""
    if not isinstance(last_use, st.Set | st.Store) or last_use.value is not ref:
        return False
    position = len(counted) - 1
    while counted[position] is not last_use:
        position -= 1
    position -= 2 if isinstance(last_use, st.Set) else 1
    before = counted[position] if position >= 0 else None
    is_retained = isinstance(before, st.Retain) and before.value is ref
    # The `Retain` right after a read is the reader's own.
    if not is_retained or (isinstance(last_use, st.Store) and counted[position - 1].defines is ref):
        return False
    del counted[position]
    return True
