"""Linear forms of i64 expressions, and what they prove about ranges."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

from anfjit.ir.loops.opcodes import Op

if TYPE_CHECKING:
    from anfjit.ir.loops.node import Expr

# Coefficients by term, and a constant.
Form: TypeAlias = "tuple[dict[Expr, int], int]"


def form_of(expr: Expr) -> Form:
    if expr.is_const:
        return {}, expr.value
    if expr.op is Op.SUM:
        coefficients, constant = expr.value
        return dict(zip(expr.args, coefficients, strict=True)), constant
    return {expr: 1}, 0


def combine(a: Form, b: Form, scale: int) -> Form:
    """a + scale * b"""
    terms = dict(a[0])
    for term, coefficient in b[0].items():
        if total := terms.get(term, 0) + scale * coefficient:
            terms[term] = total
        else:
            terms.pop(term, None)
    return terms, a[1] + scale * b[1]


def interval(form: Form) -> tuple[int, int]:
    lo = hi = form[1]
    for term, coefficient in form[0].items():
        lo += coefficient * (term.lo if coefficient > 0 else term.hi)
        hi += coefficient * (term.hi if coefficient > 0 else term.lo)
    return lo, hi


def exact_form(expr: Expr) -> Form:
    """A form that equals `expr` as a mathematical integer. A sum that may wrap is one term."""
    if expr.op is Op.SUM and expr.lo == expr.type.lowest and expr.hi == expr.type.highest:
        return {expr: 1}, 0
    return form_of(expr)


def lower_bound(form: Form, budget: int = 4) -> int:
    """A bound that also uses the limits of loop indices, and the operands of min and max."""
    best = interval(form)[0]
    if best > 0 or budget == 0:
        return best
    for term in sorted(form[0], key=lambda term: -term.serial):
        coefficient = form[0][term]
        limits: list[Form] = []
        if term.op is Op.TEMP and term.value is not None:
            start, stop = term.value
            last = combine(exact_form(stop), ({}, 1), -1)
            limits = [exact_form(start) if coefficient > 0 else last]
        elif term.op in (Op.ASSUME, Op.MAX if coefficient > 0 else Op.MIN):
            limits = [exact_form(arg) for arg in term.args]
        if limits:
            rest = combine(form, ({term: 1}, 0), -coefficient)
            found = (lower_bound(combine(rest, limit, coefficient), budget - 1) for limit in limits)
            return max(best, *found)
    return best


def least_difference(a: Expr, b: Expr) -> int:
    """A lower bound of a - b."""
    return max(a.lo - b.hi, lower_bound(combine(exact_form(a), exact_form(b), -1)))
