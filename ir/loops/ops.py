"""Constructors of expressions. They fold constants and keep i64 arithmetic in linear form.

Integer arithmetic wraps. Only `relaxed` may change a bit of a floating-point result.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from anfjit.ir.loops import linear
from anfjit.ir.loops.node import Expr, Operand, make
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import BOOL, F32, I64, PTR, REF, Type

MAX_TERMS = 10
_WHOLE = (Op.FLOOR, Op.CEIL, Op.TRUNC, Op.RINT)
_CHECKED = "checked"
RELAXED = "relaxed"


def const(value: Any, type: Type = I64) -> Expr:
    if type.kind == "f":
        with np.errstate(over="ignore"):
            return make(Op.CONST, type, value=float(np.float32(value) if type is F32 else value))
    number = int(bool(value)) if type is BOOL else type.wrap(int(value))
    return make(Op.CONST, type, value=number, bounds=(number, number))


TRUE, FALSE = const(True, BOOL), const(False, BOOL)
ZERO, ONE = const(0), const(1)
NULL, NO_REF = const(0, PTR), const(0, REF)


def like(value: Operand, other: Expr) -> Expr:
    if not isinstance(value, Expr):
        return const(value, other.type)
    assert value.type is other.type, f"{value.type} meets {other.type}"
    return value


def integer(value: Operand) -> Expr:
    return like(value, ZERO)


def _from_form(form: linear.Form) -> Expr:
    terms = {term: I64.wrap(k) for term, k in form[0].items() if I64.wrap(k)}
    constant = I64.wrap(form[1])
    if not terms:
        return const(constant)
    args = tuple(sorted(terms, key=lambda term: term.serial))
    if len(args) == 1 and terms[args[0]] == 1 and constant == 0:
        return args[0]
    value = tuple(terms[arg] for arg in args), constant
    return make(Op.SUM, I64, args, value, linear.interval((terms, constant)))


def _arithmetic(op: Op, function: Callable[[Any, Any], Any], a: Expr, b: Expr) -> Expr:
    if a.is_const and b.is_const:
        # Rounding a double result to f32 is exact for + - * /.
        with np.errstate(all="ignore"):
            x = np.float64(a.value) if a.type.kind == "f" else a.value
            return const(function(x, b.value), a.type)
    bounds = None
    if a.type.is_integer:
        corners = [function(x, y) for x in (a.lo, a.hi) for y in (b.lo, b.hi)]
        bounds = min(corners), max(corners)
    return make(op, a.type, (a, b), bounds=bounds)


def _linear(op: Op, function: Callable[[Any, Any], Any], a: Expr, b: Expr) -> Expr:
    if a.type is I64:
        form = linear.combine(linear.form_of(a), linear.form_of(b), function(0, 1))
        if len(form[0]) <= MAX_TERMS:
            return _from_form(form)
    return _arithmetic(op, function, a, b)


def add(a: Expr, b: Expr) -> Expr:
    return _linear(Op.ADD, operator.add, a, b)


def subtract(a: Expr, b: Expr) -> Expr:
    return _linear(Op.SUB, operator.sub, a, b)


def multiply(a: Expr, b: Expr) -> Expr:
    if a.type is I64:
        if a.serial > b.serial:
            a, b = b, a
        for factor, other in ((a, b), (b, a)):
            if factor.is_const:
                return _from_form(linear.combine(({}, 0), linear.form_of(other), factor.value))
    return _arithmetic(Op.MUL, operator.mul, a, b)


def divide(a: Expr, b: Expr) -> Expr:
    assert a.type.kind == "f"
    return _arithmetic(Op.DIV, operator.truediv, a, b)


def relaxed(op: Op, a: Expr, b: Expr) -> Expr:
    """A float ADD, SUB or MUL that may be regrouped with others like it, or fused with one."""
    if a.is_const and b.is_const:
        return _CONSTRUCTORS[op](a, b)
    if op is not Op.SUB and (neutral := const(-0.0 if op is Op.ADD else 1, a.type)) in (a, b):
        return b if a is neutral else a
    return make(op, a.type, (a, b), RELAXED)


def fused_product(expr: Expr) -> Expr | None:
    """The operand that a relaxed sum multiplies in the same step.

    A back end's own choice would depend on the code around, so that a value which is computed in
    two places might not equal itself.
    """
    if expr.op not in (Op.ADD, Op.SUB) or expr.value != RELAXED or expr.args[0] is expr.args[1]:
        return None
    return next((x for x in expr.args[::-1] if x.op is Op.MUL and x.value == RELAXED), None)


def negate(a: Expr) -> Expr:
    if a.type.kind != "f":
        return 0 - a
    return const(-a.value, a.type) if a.is_const else make(Op.NEG, a.type, (a,))


def quotient(a: Expr, b: Expr) -> Expr:
    """Integer division towards zero. A divisor of 0 counts as 1, and the result wraps."""
    if a.lo >= 0 and b.lo > 0:
        if a.is_const and b.is_const:
            return const(a.value // b.value, a.type)
        if b.constant == 1:
            return a
        return make(Op.QUOT, a.type, (a, b), bounds=(a.lo // b.hi, a.hi // b.lo))
    safe = make(Op.QUOT, a.type, (a, b))  # which takes a signed divisor of -1 as 1 too
    return select(b.eq(-1), -a, safe) if a.type.kind == "i" else safe


def remainder(a: Expr, b: Expr) -> Expr:
    """What `quotient` leaves; it has the sign of `a`."""
    if a.is_const and b.is_const and a.value >= 0 and b.value > 0:
        return const(a.value % b.value, a.type)
    largest = max(abs(b.lo), abs(b.hi), 1) - 1
    bounds = 0 if a.lo >= 0 else -largest, min(largest, max(a.hi, 0))
    return make(Op.REM, a.type, (a, b), bounds=bounds)


def product_remainder(a: Expr, b: Expr, modulus: Expr) -> Expr:
    """a * b % modulus on u64, with a product of 128 bits."""
    return make(Op.WIDE_REM, a.type, (a, b, maximum(modulus, 1)))


def ceiling_quotient(a: Expr, b: Operand) -> Expr:
    """For a >= 0 and b > 0."""
    return quotient(a + (integer(b) - 1), integer(b))


def bitwise(op: Op, a: Expr, b: Expr) -> Expr:
    function = {Op.AND: operator.and_, Op.OR: operator.or_, Op.XOR: operator.xor}[op]
    if a.is_const:
        a, b = b, a
    if b.is_const:
        if a.is_const:
            return const(function(a.value, b.value), a.type)
        if b.value == 0:
            return b if op is Op.AND else a
        if b.value == a.type.wrap(-1):
            return {Op.AND: a, Op.OR: b}[op] if op is not Op.XOR else invert(a)
    if a is b:
        return const(0, a.type) if op is Op.XOR else a
    if a.type is BOOL and a is invert(b):
        return const(op is not Op.AND, BOOL)
    bounds = None
    if op is Op.AND and (a.lo >= 0 or b.lo >= 0):
        bounds = 0, min(x.hi for x in (a, b) if x.lo >= 0)
    elif a.lo >= 0 and b.lo >= 0:
        bounds = 0, (1 << max(a.hi, b.hi).bit_length()) - 1
    return make(op, a.type, (a, b), bounds=bounds)


def invert(a: Expr) -> Expr:
    if a.is_const:
        return const(not a.value if a.type is BOOL else ~a.value, a.type)
    return a.args[0] if a.op is Op.NOT else make(Op.NOT, a.type, (a,))


def shift(op: Op, a: Expr, count: Expr) -> Expr:
    """A shift by `count` modulo the width; SHR keeps the sign of a signed type."""
    if count.lo < 0 or count.hi >= a.type.bits:
        count &= a.type.bits - 1
    function = operator.lshift if op is Op.SHL else operator.rshift
    return _arithmetic(op, function, a, count)


def _is_choice(a: Expr, depth: int = 3) -> bool:
    """Whether it picks one of a few integer constants, as the status of a loop's body does."""
    arms = a.args[1:] if a.op is Op.SELECT and depth and a.type.is_integer else ()
    return bool(arms) and all(arm.is_const or _is_choice(arm, depth - 1) for arm in arms)


def compare(op: Op, a: Expr, b: Expr) -> Expr:
    if a.is_const and b.is_const:
        return const(getattr(operator, op)(a.value, b.value), BOOL)
    if b.is_const and _is_choice(a):
        return select(a.args[0], *(compare(op, arm, b) for arm in a.args[1:]))
    if a.is_const and _is_choice(b):
        return select(b.args[0], *(compare(op, a, arm) for arm in b.args[1:]))
    if a.type.kind in "biu":
        if a.type is I64:
            least, most = linear.least_difference(a, b), -linear.least_difference(b, a)
        else:
            least, most = (0, 0) if a is b else (a.lo - b.hi, a.hi - b.lo)
        holds, fails = {
            Op.LT: (most < 0, least >= 0),
            Op.LE: (most <= 0, least > 0),
            Op.EQ: (least == most == 0, least > 0 or most < 0),
        }[op]
        if holds or fails:
            return const(holds, BOOL)
    elif a.type.kind == "p" and (x := base_and_offset(a))[0] is (y := base_and_offset(b))[0]:
        return compare(op, x[1], y[1])
    if op is Op.EQ and a.serial > b.serial:
        a, b = b, a
    return make(op, BOOL, (a, b))


def select(test: Expr, a: Expr, b: Operand) -> Expr:
    b = like(b, a)
    if test.is_const:
        return a if test.value else b
    if a is b:
        return a
    if test.op is Op.NOT:
        return select(test.args[0], b, a)
    if a.type is BOOL and a.is_const:
        return test | b if a.value else ~test & b
    if b is FALSE:
        return test & a
    if b is TRUE:
        return ~test | a
    if test.op in (Op.LT, Op.LE) and a.type.is_integer and {a, b} == set(test.args):
        return minimum(a, b) if a is test.args[0] else maximum(a, b)
    if a.op is Op.SELECT and a.args[0] is test:
        return select(test, a.args[1], b)
    if b.op is Op.SELECT and b.args[0] is test:
        return select(test, a, b.args[2])
    return make(Op.SELECT, a.type, (test, a, b), bounds=(min(a.lo, b.lo), max(a.hi, b.hi)))


def pick(position: Expr, choices: Sequence[Expr]) -> Expr:
    """`choices[position]`."""
    found = choices[-1]
    for own, choice in enumerate(choices[:-1]):
        found = select(position.eq(own), choice, found)
    return found


def magnitude(a: Expr) -> Expr:
    return a if a.lo >= 0 else maximum(a, -a)


def minimum(a: Expr, b: Operand) -> Expr:
    """Of two integers."""
    b = like(b, a)
    if (a <= b) is TRUE or (b <= a) is TRUE:
        return a if (a <= b) is TRUE else b
    return make(Op.MIN, a.type, (a, b), bounds=(min(a.lo, b.lo), min(a.hi, b.hi)))


def maximum(a: Expr, b: Operand) -> Expr:
    """Of two integers."""
    b = like(b, a)
    if (a >= b) is TRUE or (b >= a) is TRUE:
        return a if (a >= b) is TRUE else b
    return make(Op.MAX, a.type, (a, b), bounds=(max(a.lo, b.lo), max(a.hi, b.hi)))


def assume(a: Expr, lo: int, hi: int) -> Expr:
    """`a`, which checks have shown to lie in [lo, hi] wherever the result is used."""
    if lo <= a.lo and a.hi <= hi:
        return a
    if a.hi < lo or a.lo > hi:
        return const(lo, a.type)  # the checks always fail, so this is never used
    return make(Op.ASSUME, a.type, (a,), (lo, hi), (max(lo, a.lo), min(hi, a.hi)))


def affine(value: Expr) -> Expr:
    """Without the notes on bounds that hide its linear form."""
    if value.op is Op.ASSUME:
        return affine(value.args[0])
    return rebuild(value, tuple(map(affine, value.args))) if value.op is Op.SUM else value


def overflows(op: Op, a: Expr, b: Expr) -> Expr:
    """Whether the signed ADD, SUB or MUL wraps."""
    function = getattr(operator, op)
    corners = [function(x, y) for x in (a.lo, a.hi) for y in (b.lo, b.hi)]
    if a.type.lowest <= min(corners) and max(corners) <= a.type.highest:
        return FALSE
    return make(Op.OVERFLOWS, BOOL, (a, b), op)


def convert(a: Expr, type: Type) -> Expr:
    """A C cast. A float that an integer type cannot hold gives an arbitrary value."""
    if a.type is type:
        return a
    if type is BOOL:
        return a.ne(0)
    if a.is_const and (a.type.kind != "f" or type.kind == "f") and type.kind != "p":
        source = np.array(a.value, a.type.name if a.type is BOOL else f"{a.type.kind}8")
        with np.errstate(over="ignore"):
            return const(source.astype(f"{type.kind}{type.size}").item(), type)
    if a.op is Op.CONVERT and a.value == _CHECKED and a.args[0].type is type:
        real = a.args[0]
        return (real if real.op in _WHOLE else float_op(Op.TRUNC, real)) + 0.0  # no negative zero
    bounds = (a.lo, a.hi) if a.type.kind in "biu" and type.is_integer else None
    return make(Op.CONVERT, type, (a,), bounds=bounds)


def reinterpret(a: Expr, type: Type) -> Expr:
    """The same bits, as a number of another type of that size."""
    is_cast = a.type is type or "f" not in (a.type.kind, type.kind)
    return convert(a, type) if is_cast else make(Op.REINTERPRET, type, (a,))


def whole_number(a: Expr) -> Expr:
    """The i64 of a float that checks have shown to be in its range."""
    return make(Op.CONVERT, I64, (a,), _CHECKED)


def float_op(op: Op, *args: Expr) -> Expr:
    """An exact operation that processors have: abs, sqrt, floor, ceil, trunc, rint or copysign."""
    return make(op, args[0].type, args)


def math(name: str, *args: Expr) -> Expr:
    """An elementary function, under NumPy's name. The back end supplies it."""
    return make(Op.MATH, args[0].type, args, name)


def python_math(name: str, *args: Expr) -> Expr:
    """As `math`, but with the bits of Python's `math` unless its loop is vectorised."""
    return make(Op.PYTHON_MATH, args[0].type, args, name)


def c_name(name: str) -> str:
    """What C and Python's `math` call one of NumPy's elementary functions."""
    return "pow" if name.endswith("power") else name.replace("arc", "a")


def libm(name: str, *args: Expr, part: int | None = None) -> Expr:
    """The C library's function, for where only its very bits will do. It does not vectorise.

    With `part`, the operands are those of complex numbers, and so is the result: 0 for its real.
    """
    return make(Op.LIBM, args[0].type, args, (name, part))


def apply(function: Any, *args: Expr) -> Expr:
    """A call of a loop IR function that is pure and always returns."""
    return make(Op.APPLY, function.result, args, function)


def across_lanes(op: Op, *args: Expr) -> Expr:
    """One value from all the lanes of a vector loop, as if there were one lane elsewhere.

    ANY is whether a test holds in some lane, FIRST the value in the first, and FOLD the sum
    of its first operand and then each lane's second, in order.
    """
    return args[0] if op is not Op.FOLD and args[0].is_const else make(op, args[0].type, args)


def fold_in_any_order(op: Op, first: Expr, terms: Expr) -> Expr:
    """A FOLD of floats by ADD or MUL, whose lanes may be combined as a tree."""
    return make(Op.FOLD, first.type, (first, terms), op)


def previous(first: Expr, value: Expr) -> Expr:
    """In a vector loop, the `value` of the lane before. The first lane gets `first`."""
    return make(Op.PREVIOUS, value.type, (first, value))


def offset(pointer: Expr, amount: Operand) -> Expr:
    """The address `amount` bytes on. It keeps a reference that it is made from alive."""
    amount = integer(amount)
    if pointer.op is Op.OFFSET:
        pointer, amount = pointer.args[0], pointer.args[1] + amount
    if amount is ZERO and pointer.type is PTR:
        return pointer
    return make(Op.OFFSET, PTR, (pointer, amount))


def base_and_offset(pointer: Expr) -> tuple[Expr, Expr]:
    amount = ZERO
    while pointer.op in (Op.OFFSET, Op.ANCHOR):
        amount += pointer.args[1] if pointer.op is Op.OFFSET else ZERO
        pointer = pointer.args[0]
    return pointer, amount


def overlaps(start: Expr, stop: Expr, other_start: Expr, other_stop: Expr) -> Expr:
    """Whether two ranges of addresses meet."""
    if base_and_offset(start)[0] is base_and_offset(other_start)[0]:
        return (start < other_stop) & (other_start < stop)
    return make(Op.OVERLAPS, BOOL, (start, stop, other_start, other_stop))


def anchor(pointer: Expr, owner: Expr) -> Expr:
    """`pointer`, whose uses count as uses of the reference `owner`."""
    return pointer if owner is NO_REF else make(Op.ANCHOR, PTR, (pointer, owner))


def all_of(tests: Iterable[Expr]) -> Expr:
    return reduce(operator.and_, tests, TRUE)


def any_of(tests: Iterable[Expr]) -> Expr:
    return reduce(operator.or_, tests, FALSE)


def product(factors: Iterable[Expr]) -> Expr:
    return reduce(multiply, factors, ONE)


_CONSTRUCTORS: dict[Op, Callable[..., Expr]] = {
    Op.ADD: add,
    Op.SUB: subtract,
    Op.MUL: multiply,
    Op.DIV: divide,
    Op.NEG: negate,
    Op.NOT: invert,
    Op.SELECT: select,
    Op.MIN: minimum,
    Op.MAX: maximum,
    Op.OFFSET: offset,
    Op.OVERLAPS: overlaps,
    Op.ANCHOR: anchor,
}


def rebuild(expr: Expr, args: tuple[Expr, ...]) -> Expr:
    """The operation of `expr` on other operands."""
    rebuilt = _apply(expr, args)
    if rebuilt.origin is None and rebuilt.args:
        rebuilt.origin = expr.origin
    return rebuilt


def _apply(expr: Expr, args: tuple[Expr, ...]) -> Expr:
    match expr.op:
        case Op.SUM:
            coefficients, constant = expr.value
            return sum((a * k for a, k in zip(args, coefficients, strict=True)), const(constant))
        case Op.AND | Op.OR | Op.XOR:
            return bitwise(expr.op, *args)
        case Op.LT | Op.LE | Op.EQ:
            return compare(expr.op, *args)
        case Op.CONVERT if expr.value is None:
            return convert(args[0], expr.type)
        case Op.ASSUME:
            return assume(args[0], *expr.value)
        case Op.ADD | Op.SUB | Op.MUL if expr.value == RELAXED:
            return relaxed(expr.op, *args)
        case op if op in _CONSTRUCTORS:
            return _CONSTRUCTORS[op](*args)
    return make(expr.op, expr.type, args, expr.value)
