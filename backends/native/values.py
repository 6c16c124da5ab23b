"""Writes loop IR expressions as LLVM instructions, for one lane or for many.

An expression is written on its first use, but ahead of every loop that it does not depend on.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from anfjit.backends.native import places
from anfjit.backends.native.llvm_text import (
    Builder,
    constant,
    float_literal,
    integers,
    vector,
    vector_suffix,
)
from anfjit.backends.native.module import ModuleWriter
from anfjit.backends.native.wide_tests import WideTests
from anfjit.ir.loops.lanes import Lanes
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.opcodes import ACROSS_LANES, Op
from anfjit.ir.loops.ops import c_name, fused_product
from anfjit.ir.loops.types import BOOL, F32, F64, I32, I64, Type, number_type
from anfjit.ir.source import Span

_Key = tuple[Expr, int]  # an expression, and in how many lanes

_BINARY = {  # for floats, signed and unsigned integers
    Op.ADD: ("fadd", "add", "add"),
    Op.SUB: ("fsub", "sub", "sub"),
    Op.MUL: ("fmul", "mul", "mul"),
    Op.DIV: ("fdiv", "", ""),
    Op.QUOT: ("", "sdiv", "udiv"),
    Op.REM: ("", "srem", "urem"),
    Op.AND: ("", "and", "and"),
    Op.OR: ("", "or", "or"),
    Op.XOR: ("", "xor", "xor"),
    Op.SHL: ("", "shl", "shl"),
    Op.SHR: ("", "ashr", "lshr"),
    Op.LT: ("fcmp olt", "icmp slt", "icmp ult"),
    Op.LE: ("fcmp ole", "icmp sle", "icmp ule"),
    Op.EQ: ("fcmp oeq", "icmp eq", "icmp eq"),
}
_INTRINSICS = {
    Op.ABS: ("fabs", "", ""),
    Op.RINT: ("roundeven", "", ""),
    **{op: (str(op), "", "") for op in (Op.SQRT, Op.FLOOR, Op.CEIL, Op.TRUNC, Op.COPYSIGN)},
    Op.MIN: ("", "smin", "umin"),
    Op.MAX: ("", "smax", "umax"),
}


def llvm_type(kind: Type, lanes: int = 1) -> str:
    if kind.kind == "f":
        name = "float" if kind is F32 else "double"
    else:
        name = "ptr" if kind.kind == "p" else "i1" if kind is BOOL else f"i{kind.bits}"
    return vector(name, lanes)


def suffix(kind: Type, lanes: int = 1) -> str:
    """A type as it is spelled in the name of an intrinsic."""
    name = kind.name if kind.kind == "f" else "p0" if kind.kind == "p" else llvm_type(kind)
    return vector_suffix(name, lanes)


def _literal(expr: Expr) -> str:
    if expr.type.kind == "f":
        return float_literal(expr.value)
    if expr.type.kind == "p":
        return "null"
    return ("true" if expr.value else "false") if expr.type is BOOL else str(expr.value)


def _fits_i32(expr: Expr) -> bool:
    return expr.type is I64 and I32.lowest <= expr.lo and expr.hi <= I32.highest


def _operands_of(expr: Expr) -> tuple[Expr, ...]:
    if expr.value is None or (product := fused_product(expr)) is None:
        return expr.args
    return *product.args, expr.args[expr.args[0] is product]


@dataclass
class _Scope:
    repeats: bool
    lines: list[str] = field(default_factory=list)
    keys: list[_Key] = field(default_factory=list)
    place: Span | None = None  # that of its last line


class ValueWriter(Builder):
    """A nested scope joins its parent when it closes, so the parent's end stays in front of it."""

    def __init__(self, module: ModuleWriter) -> None:
        super().__init__()
        self.module = module
        self.scopes = [_Scope(False, self.lines)]
        self.lanes: Lanes | None = None  # set inside a vector loop
        self.width = 1  # of that loop
        self.mask: str | None = None  # its lanes that are in use, if not all are
        self.tests: WideTests | None = None  # set if that loop keeps its tests as integers
        self.place: Span | None = None  # of the statement being written
        self._known: dict[_Key, tuple[str, int]] = {}  # the operand, and its scope

    def mark(self, place: Span | None) -> None:
        """Say where in the source the next lines come from."""
        if place is not None and place is not self.scopes[-1].place:
            self.scopes[-1].place = place
            self.line(self.module.mark(place))

    def _write_in(self, scopes: list[_Scope]) -> None:
        self.scopes, self.lines = scopes, scopes[-1].lines

    @contextmanager
    def scope(self, repeats: bool = False, is_rare: bool = False) -> Iterator[None]:
        self._write_in([*self.scopes, _Scope(repeats)])
        place = self.place
        self.line(places.LOOP if repeats else places.RARE if is_rare else places.BLOCK)
        self.mark(place)
        yield
        closed = self.scopes[-1]
        self._write_in(self.scopes[:-1])
        self.lines += closed.lines
        self.line(places.END)
        self.place = place
        self.mark(place)
        for key in closed.keys:
            self._known.pop(key, None)

    def define(self, expr: Expr, operand: str, width: int = 1, level: int | None = None) -> None:
        level = len(self.scopes) - 1 if level is None else level
        self._known[expr, width] = operand, level
        self.scopes[level].keys.append((expr, width))

    def typed(self, expr: Expr, width: int = 1) -> str:
        return f"{llvm_type(expr.type, width)} {self.value(expr, width)}"

    def value(self, root: Expr, width: int = 1) -> str:
        """The operand for `root`. In a vector loop, a width of 1 gives the first lane."""
        known, pending = self._known, [(root, width)]
        while pending:
            key = expr, lanes = pending[-1]
            if key in known:
                pending.pop()
                continue
            is_splat = lanes > 1 and self.lanes is not None and not self.lanes.varies(expr)
            if expr.is_const:
                known[key] = constant(llvm_type(expr.type), _literal(expr), lanes), 0
                continue
            if (
                not is_splat
                and self.tests
                and (twin := self.tests.in_place_of(expr, lanes)) is not None
            ):
                if (twin, lanes) in known:
                    self.define(expr, known[twin, lanes][0], lanes, known[twin, lanes][1])
                else:
                    pending.append((twin, lanes))
                continue
            assert expr.op is not Op.TEMP or is_splat, f"{expr!r} is used where it is not defined"
            needs = [(expr, 1)] if is_splat else [(arg, lanes) for arg in _operands_of(expr)]
            if not is_splat and self._spans_lanes(expr):
                needs[-1] = expr.args[-1], self.width
            if missing := [need for need in needs if need not in known]:
                pending += missing
                continue
            level = self._outside_loops(max([0, *(known[need][1] for need in needs)]))
            level = len(self.scopes) - 1 if expr.op is Op.FOLD else level
            saved, operands = self.scopes, [known[need][0] for need in needs]
            self._write_in(saved[: level + 1])
            self.mark(expr.origin or self.place)
            if is_splat:
                self.define(expr, self.splat(llvm_type(expr.type), lanes, *operands), lanes)
            else:
                self.define(expr, self._operation(expr, lanes, *operands), lanes)
            self._write_in(saved)
        self.mark(self.place)
        return known[root, width][0]

    def _spans_lanes(self, expr: Expr) -> bool:
        is_any = expr.op is Op.ANY and self.lanes is not None and self.lanes.varies(expr.args[0])
        return is_any or (expr.op is Op.FOLD and self.lanes is not None)

    def _across_lanes(self, expr: Expr, *operands: str) -> str:
        emit, kind, terms = self.instruction, llvm_type(expr.type), operands[-1]
        is_float = expr.type.kind == "f"
        step, neutral = ("fmul", "1.0") if expr.value == Op.MUL else ("fadd", "-0.0")
        if not self._spans_lanes(expr):
            add = f"{step if is_float else 'add'} {kind} {', '.join(operands)}"
            return emit(add) if expr.op is Op.FOLD else terms
        item = expr.args[-1].type
        wide, name = llvm_type(item, self.width), suffix(item, self.width)
        if self.mask is not None:
            nothing = f"splat ({kind} {neutral})" if is_float else "zeroinitializer"
            used = f"{llvm_type(BOOL, self.width)} {self.mask}"
            terms = emit(f"select {used}, {wide} {terms}, {wide} {nothing}")
        if expr.op is Op.ANY and item is not BOOL:
            return self._any_sign(item, terms)
        if expr.op is Op.ANY:
            return self.any_lane(self.width, terms)
        if is_float:
            reduce = f"{'reassoc ' * bool(expr.value)}{kind} @llvm.vector.reduce.{step}.{name}"
            return emit(f"call {reduce}({kind} {operands[0]}, {wide} {terms})")
        total = emit(f"call {kind} @llvm.vector.reduce.add.{name}({wide} {terms})")
        return emit(f"add {kind} {operands[0]}, {total}")

    def _any_sign(self, item: Type, masks: str) -> str:
        emit, lanes = self.instruction, self.width
        while lanes * item.size > self.module.target.vector_bytes:
            low, high = self.halves(llvm_type(item), lanes, masks)
            lanes //= 2
            masks = emit(f"or {llvm_type(item, lanes)} {low}, {high}")
        return self.any_lane(
            lanes, emit(f"icmp slt {llvm_type(item, lanes)} {masks}, zeroinitializer")
        )

    def _spread(self, item: Type, lanes: int, test: str) -> str:
        """The fence keeps LLVM from turning the integers back into bits."""
        emit, wide = self.instruction, llvm_type(item, lanes)
        spread = emit(f"sext {test} to {wide}")
        if lanes == 1:
            return spread
        floating = number_type("f", item.size)
        floats = llvm_type(floating, lanes)
        fence = f"call {floats} @llvm.arithmetic.fence.{suffix(floating, lanes)}"
        held = emit(f"{fence}({floats} {emit(f'bitcast {wide} {spread} to {floats}')})")
        return emit(f"bitcast {floats} {held} to {wide}")

    def _outside_loops(self, level: int) -> int:
        for deeper in range(level + 1, len(self.scopes)):
            if self.scopes[deeper].repeats:
                return deeper - 1
        return len(self.scopes) - 1

    def _operation(self, expr: Expr, lanes: int, *operands: str) -> str:
        op, emit, result = expr.op, self.instruction, llvm_type(expr.type, lanes)
        if op in ACROSS_LANES:
            return self._across_lanes(expr, *operands)
        if (product := fused_product(expr)) is not None:
            return self._multiply_add(expr, lanes, list(operands), product is expr.args[0])
        typed = [f"{llvm_type(arg.type, lanes)} {x}" for arg, x in zip(expr.args, operands)]
        listed = ", ".join(typed)
        column = {"f": 0, "i": 1}.get(expr.args[0].type.kind, 2) if expr.args else 0
        if op in (Op.QUOT, Op.REM):
            operands = operands[0], self._safe_divisor(expr.type, lanes, operands[1])
        if op in _BINARY:
            return emit(f"{_BINARY[op][column]} {typed[0]}, {operands[1]}")
        if op in _INTRINSICS:
            name = f"@llvm.{_INTRINSICS[op][column]}.{suffix(expr.type, lanes)}"
            return emit(f"call {result} {name}({listed})")
        match op:
            case Op.SUM:
                return self._sum(expr, lanes, operands)
            case Op.SPREAD:
                return self._spread(expr.type, lanes, listed)
            case Op.NEG:
                return emit(f"fneg {listed}")
            case Op.NOT:
                return emit(f"xor {listed}, {constant(llvm_type(expr.type), -1, lanes)}")
            case Op.SELECT:
                return emit(f"select {listed}")
            case Op.OVERFLOWS:
                kind = expr.args[0].type
                pair = f"{{{llvm_type(kind, lanes)}, {result}}}"
                both = emit(
                    f"call {pair} @llvm.s{expr.value}.with.overflow.{suffix(kind, lanes)}({listed})"
                )
                return emit(f"extractvalue {pair} {both}, 1")
            case Op.WIDE_REM if not self.module.target.system.divides_128_bits:
                helper = self.module.external("anfjit_product_modulo", "i64", ["i64"] * 3)
                return emit(f"call i64 {helper}({listed}) willreturn memory(none)")
            case Op.WIDE_REM:
                a, b, modulus = (emit(f"zext {operand} to i128") for operand in typed)
                rest = emit(f"urem i128 {emit(f'mul i128 {a}, {b}')}, {modulus}")
                return emit(f"trunc i128 {rest} to i64")
            case Op.CONVERT if lanes > 1 and expr.type.kind == "f" and _fits_i32(expr.args[0]):
                short = self._convert(I64, I32, lanes, operands[0])  # AVX2 converts only these
                return self._convert(I32, expr.type, lanes, short)
            case Op.CONVERT if lanes > 1 and (expr.args[0].type, expr.type) == (I64, F64):
                return self._in_halves(lanes, operands[0])
            case Op.CONVERT:
                return self._convert(expr.args[0].type, expr.type, lanes, operands[0])
            case Op.REINTERPRET:
                return emit(f"bitcast {listed} to {result}")
            case Op.MATH:
                return emit(
                    f"call {result} {self.module.math(expr.value, expr.type, lanes)}({listed})"
                )
            case Op.PYTHON_MATH:
                return self._libm(expr.type, typed, c_name(expr.value), None)
            case Op.LIBM:
                return self._libm(expr.type, typed, *expr.value)
            case Op.APPLY:
                return emit(f"call {result} {self.module.function(expr.value)}({listed})")
            case Op.OFFSET:
                return emit(f"getelementptr i8, {listed}")
            case Op.OVERLAPS:
                before = emit(f"icmp ult {typed[0]}, {operands[3]}")
                return emit(f"and {result} {before}, {emit(f'icmp ult {typed[2]}, {operands[1]}')}")
            case Op.PREVIOUS:
                order = integers("i32", [0, *range(lanes, 2 * lanes - 1)])
                return emit(f"shufflevector {listed}, {order}") if lanes > 1 else operands[0]
            case Op.ANCHOR | Op.ASSUME:
                return operands[0]
        raise AssertionError(f"no instruction for `{op}`")

    def _multiply_add(self, expr: Expr, lanes: int, operands: list[str], leads: bool) -> str:
        """Of two factors and a term. The product `leads` if it is the sum's first operand."""
        kind = llvm_type(expr.type, lanes)
        if expr.op is Op.SUB:
            subtracted = 2 if leads else 0
            operands[subtracted] = self.instruction(f"fneg {kind} {operands[subtracted]}")
        listed = ", ".join(f"{kind} {operand}" for operand in operands)
        return self.instruction(f"call {kind} @llvm.fmuladd.{suffix(expr.type, lanes)}({listed})")

    def _in_halves(self, lanes: int, whole: str) -> str:
        """i64 to f64 without an instruction for it. Both halves are exact, so it rounds once."""
        if self.module.target.has_masks or not self.module.target.is_x86:
            return self._convert(I64, F64, lanes, whole)
        emit, wide, floats = self.instruction, llvm_type(I64, lanes), llvm_type(F64, lanes)

        def biased(part: str, exponent: int) -> str:
            return emit(
                f"bitcast {wide} {emit(f'xor {wide} {part}, splat (i64 {exponent})')} to {floats}"
            )

        low = biased(emit(f"and {wide} {whole}, splat (i64 {2**32 - 1})"), 0x4330 << 48)
        high = biased(emit(f"lshr {wide} {whole}, splat (i64 32)"), 0x4530 << 48 | 1 << 31)
        bias = float_literal(2.0**84 + 2.0**63 + 2.0**52)
        return emit(f"fadd {floats} {emit(f'fsub {floats} {high}, splat (double {bias})')}, {low}")

    def _libm(self, kind: Type, typed: list[str], name: str, part: int | None) -> str:
        emit, item = self.instruction, llvm_type(kind)
        result = item if part is None else f"{{{item}, {item}}}"
        parameters = [item] * len(typed)
        is_packed = part is not None and kind is F32 and self.module.target.packs_complex
        if is_packed:
            result = llvm_type(kind, 2)
            lows = [emit(f"insertelement {result} poison, {x}, i32 0") for x in typed[::2]]
            pairs = zip(lows, typed[1::2], strict=True)
            typed = [
                f"{result} {emit(f'insertelement {result} {x}, {y}, i32 1')}" for x, y in pairs
            ]
            parameters = [result] * len(typed)
        callee = self.module.external(f"{name}f" if kind is F32 else name, result, parameters)
        # LLVM would rewrite some powers, which changes their last bit.
        traits = f"{'nobuiltin ' * (name == 'pow')}willreturn memory(none)"
        value = emit(f"call {result} {callee}({', '.join(typed)}) {traits}")
        if is_packed:
            return emit(f"extractelement {result} {value}, i32 {part}")
        return value if part is None else emit(f"extractvalue {result} {value}, {part}")

    def _safe_divisor(self, kind: Type, lanes: int, divisor: str) -> str:
        """1 in place of a divisor that could trap.

        Bounds cannot excuse this: they do not hold in a masked lane, or ahead of their checks.
        """
        wide = llvm_type(kind, lanes)
        one = constant(llvm_type(kind), 1, lanes)
        if kind.kind == "i":
            moved = self.instruction(f"add {wide} {divisor}, {one}")
            traps = self.instruction(f"icmp ule {wide} {moved}, {one}")
        else:
            traps = self.instruction(f"icmp ult {wide} {divisor}, {one}")
        test = f"{llvm_type(BOOL, lanes)} {traps}"
        return self.instruction(f"select {test}, {wide} {one}, {wide} {divisor}")

    def _sum(self, expr: Expr, lanes: int, operands: tuple[str, ...]) -> str:
        kind, (coefficients, offset) = llvm_type(I64, lanes), expr.value
        total = constant("i64", offset, lanes) if offset else None
        for operand, coefficient in zip(operands, coefficients, strict=True):
            if coefficient != 1:
                operand = self.instruction(
                    f"mul {kind} {operand}, {constant('i64', coefficient, lanes)}"
                )
            total = operand if total is None else self.instruction(f"add {kind} {total}, {operand}")
        assert total is not None
        return total

    def _convert(self, source: Type, target: Type, lanes: int, operand: str) -> str:
        given, wanted = llvm_type(source, lanes), llvm_type(target, lanes)
        if given == wanted:
            return operand
        if source.kind == "f" and target.kind == "f":
            op = "fpext" if target.size > source.size else "fptrunc"
        elif target.kind == "f":
            op = "sitofp" if source.kind == "i" else "uitofp"
        elif source.kind == "f":
            op = "fptosi" if target.kind == "i" else "fptoui"
            poisonous = self.instruction(f"{op} {given} {operand} to {wanted}")
            return self.instruction(f"freeze {wanted} {poisonous}")
        elif target.size < source.size:
            op = "trunc"
        else:
            op = "sext" if source.kind == "i" else "zext"
        return self.instruction(f"{op} {given} {operand} to {wanted}")
