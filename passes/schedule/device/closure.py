"""Turns what item code takes from the host into parameters, and checks that a device can run it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from operator import or_

from anfjit.ir.kernels.device import BARRIER, CLAIM, ItemCode
from anfjit.ir.loops import linear, ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.node import Expr, leaves, postorder, temporary
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import BOOL, F32, I32, I64, PTR, Type
from anfjit.passes.schedule.dependence import MissedOptimization, allocates
from anfjit.passes.schedule.device.memory import BOOKKEEPING, Owners

MAX_PARAMETERS = 120  # words; every device takes 1,024 bytes
_HOST_ONLY = (Op.LIBM, Op.WIDE_REM)


def check_statements(body: st.Body) -> None:
    for statement in st.walk(body):
        if allocates(statement):
            raise MissedOptimization("each iteration allocates an array")
        if isinstance(statement, st.Call) and statement.callee not in (BARRIER, CLAIM):
            raise MissedOptimization("it calls a routine of the host")
        held = getattr(statement, "variable", statement.defines)
        is_pointer = (
            not isinstance(statement, st.Stack) and held is not None and held.type.kind == "p"
        )
        if is_pointer or getattr(statement, "alias_scope", 0) in BOOKKEEPING:
            raise MissedOptimization("it uses a container, or picks its arrays as it goes")


class Closure:
    """Rewrites the code. The host works out whatever is the same for all the items."""

    def __init__(self, code: ItemCode, owners: Owners) -> None:
        self.code, self.owners = code, owners
        self.arrays: dict[Expr, tuple[Expr, Expr]] = {}  # each address: its buffer and its offset
        self.values: dict[Expr, Expr] = {}  # the host's word, and the kernel's
        self.claims: dict[Expr, Expr] = {}  # the buffer of those of each claimed address
        self.written: set[Expr] = set()
        self.alignments: dict[Expr, int] = {}
        self._own = st.defined_in(code.body) | {code.item, code.group, code.failed}
        self._varies: dict[Expr, bool] = {}
        self._done: dict[Expr, Expr] = {}
        statements = list(st.walk(code.body))
        accesses = [s for s in statements if isinstance(s, st.Load | st.Store)]
        self.may_fail = any(s.address is code.failed for s in accesses)
        self.is_aligned = ops.all_of(dict.fromkeys(x for s in accesses for x in self._note(s)))
        if self.is_aligned is ops.FALSE:
            raise MissedOptimization("its elements are not aligned")
        for statement in statements:
            statement.rewrite(self._rewritten)
            if isinstance(statement, st.Call) and statement.callee == CLAIM:
                statement.arguments[0] = self._claim_of(statement.arguments[0])
        if 3 * len(self.arrays) + len(self.values) > MAX_PARAMETERS:
            raise MissedOptimization("it has too many operands")

    def _claim_of(self, address: Expr) -> Expr:
        buffer, offset = ops.base_and_offset(address)
        [pointer] = (own for own, (found, _) in self.arrays.items() if found is buffer)
        element = offset >> self.alignments[pointer].bit_length() - 1
        return ops.offset(self.claims.setdefault(pointer, temporary(PTR, 0)), element * I32.size)

    def varies(self, root: Expr) -> bool:
        for expr in postorder([root], self._varies):
            self._varies[expr] = expr in self._own or any(self._varies[x] for x in expr.args)
        return self._varies[root]

    def _note(self, access: st.Load | st.Store) -> Iterator[Expr]:
        """Yields the tests that its offsets are aligned. A device would fault on any other."""
        is_store = isinstance(access, st.Store)
        size = (access.value if isinstance(access, st.Store) else access.result).type.size
        pending = [access.address]
        for pointer in pending:
            if pointer.op is Op.OFFSET:
                yield (self._low_bits(pointer.args[1]) & (size - 1)).eq(0)
                pending.append(pointer.args[0])
            elif not self.varies(pointer):
                self.alignments[pointer] = max(self.alignments.get(pointer, 1), size)
                self.written.update([pointer] * is_store)
            elif pointer.op in (Op.ANCHOR, Op.SELECT):
                pending += pointer.args[:1] if pointer.op is Op.ANCHOR else pointer.args[1:]

    def _low_bits(self, value: Expr) -> Expr:
        """A number of the host's that ends in no more zero bits than `value` does."""
        if not self.varies(value):
            return value
        match value.op:
            case Op.SUM:
                terms, constant = linear.form_of(value)
                parts = (self._low_bits(term) * k for term, k in terms.items())
                return reduce(or_, parts, ops.const(constant))
            case Op.MUL:
                return ops.product(map(self._low_bits, value.args))
            case Op.ADD | Op.SUB | Op.MIN | Op.MAX | Op.ASSUME | Op.SELECT:
                return reduce(or_, map(self._low_bits, value.args[value.op is Op.SELECT :]))
        return ops.ONE

    def _rewritten(self, root: Expr) -> Expr:
        for expr in postorder([root], self._done):
            if self.varies(expr):
                self._done[expr] = self._operation(expr)
        return self._operand(root)

    def _operation(self, expr: Expr) -> Expr:
        if expr.op is Op.ANCHOR:
            return self._operand(expr.args[0])
        takes_pointers = any(x.type.kind == "p" for x in expr.args)
        if takes_pointers and expr.op not in (Op.OFFSET, Op.SELECT):
            raise MissedOptimization("it tests whether its arrays overlap")
        is_scratch = (x.type is PTR and x in self._own for x in leaves(expr.args))
        if takes_pointers and expr.op is Op.SELECT and any(is_scratch):
            raise MissedOptimization("it picks its arrays as it goes")
        _check_operation(expr)
        return ops.rebuild(expr, tuple(map(self._operand, expr.args))) if expr.args else expr

    def _operand(self, expr: Expr) -> Expr:
        if self.varies(expr):
            return self._done[expr]
        if expr.op is Op.OFFSET:
            return ops.offset(*map(self._operand, expr.args))
        if expr.type.kind == "p":
            if expr not in self.alignments or not self.owners.of(expr):
                raise MissedOptimization("it uses memory that is no array's")
            return ops.offset(*self.arrays.setdefault(expr, (temporary(PTR, 0), temporary(I64, 0))))
        if expr.is_const:
            return expr
        bounds = (expr.lo, expr.hi) if expr.type is I64 else None
        return _from_word(
            self.values.setdefault(_to_word(expr), temporary(I64, 0, bounds)), expr.type
        )


def _check_operation(expr: Expr) -> None:
    if expr.op in _HOST_ONLY:
        raise MissedOptimization("it needs arithmetic that only the host has")
    if expr.op is Op.APPLY:
        check_statements(expr.value.body)
        statements = list(st.walk(expr.value.body))
        for inner in postorder(x for s in statements for x in s.operands):
            _check_operation(inner)


def _to_word(value: Expr) -> Expr:
    value = ops.reinterpret(value, I32) if value.type is F32 else value
    return ops.reinterpret(value, I64) if value.type.size == 8 else ops.convert(value, I64)


def _from_word(word: Expr, kind: Type) -> Expr:
    if kind is F32:
        return ops.reinterpret(ops.convert(word, I32), kind)
    return ops.convert(word, kind) if kind is BOOL else ops.reinterpret(word, kind)
