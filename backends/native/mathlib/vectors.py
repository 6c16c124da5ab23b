"""Vectors of floats, bits and conditions whose operators write LLVM instructions."""

from __future__ import annotations

import struct
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

from anfjit.backends.native.llvm_text import (
    Builder,
    constant,
    float_literal,
    vector,
    vector_suffix,
)
from anfjit.backends.native.mathlib.coefficients import POLYNOMIALS


@dataclass(frozen=True)
class Format:
    """An IEEE binary format."""

    name: str
    llvm: str
    width: int
    mantissa: int  # stored bits
    bias: int

    def round(self, value: float | Fraction) -> float:
        code = "f" if self.width == 32 else "d"
        return struct.unpack(code, struct.pack(code, value))[0]

    def bits_of(self, value: float) -> int:
        return int.from_bytes(struct.pack("<f" if self.width == 32 else "<d", value), "little")


F32 = Format("f32", "float", 32, 23, 127)
F64 = Format("f64", "double", 64, 52, 1023)


class Body(Builder):
    """The instructions of one function, and the definitions outside it that they need."""

    def __init__(self, lanes: int, has_fma: bool) -> None:
        super().__init__()
        self.lanes = lanes
        self.has_fma = has_fma
        self.support: list[str] = []

    def type(self, element: str) -> str:
        return vector(element, self.lanes)


@dataclass(frozen=True, eq=False)
class Mask:
    """A condition per lane."""

    body: Body
    text: str

    def __str__(self) -> str:
        return f"{self.body.type('i1')} {self.text}"

    def __and__(self, other: Mask) -> Mask:
        return Mask(self.body, self.body.instruction(f"and {self}, {other.text}"))

    def __or__(self, other: Mask) -> Mask:
        return Mask(self.body, self.body.instruction(f"or {self}, {other.text}"))

    def __xor__(self, other: Mask) -> Mask:
        return Mask(self.body, self.body.instruction(f"xor {self}, {other.text}"))

    def __invert__(self) -> Mask:
        return self ^ Mask(self.body, constant("i1", "true", self.body.lanes))


@dataclass(frozen=True, eq=False)
class Bits:
    """An unsigned integer per lane, as wide as the floats of `format`."""

    body: Body
    format: Format
    text: str

    def __str__(self) -> str:
        return f"{self.body.type(f'i{self.format.width}')} {self.text}"

    def _apply(self, operation: str, other: Bits | int) -> Bits:
        if isinstance(other, int):
            operand = constant(f"i{self.format.width}", other, self.body.lanes)
        else:
            operand = other.text
        return Bits(self.body, self.format, self.body.instruction(f"{operation} {self}, {operand}"))

    def __add__(self, other: Bits | int) -> Bits:
        return self._apply("add", other)

    def __sub__(self, other: Bits | int) -> Bits:
        return self._apply("sub", other)

    def __and__(self, other: Bits | int) -> Bits:
        return self._apply("and", other)

    def __or__(self, other: Bits | int) -> Bits:
        return self._apply("or", other)

    def __xor__(self, other: Bits | int) -> Bits:
        return self._apply("xor", other)

    def __lshift__(self, count: int) -> Bits:
        return self._apply("shl", count)

    def __rshift__(self, count: int) -> Bits:
        return self._apply("lshr", count)

    def bit_as_sign(self, index: int) -> Bits:
        """Move a bit to the top, with whatever is below it."""
        return self << (self.format.width - 1 - index)

    def has_sign(self) -> Mask:
        return Mask(self.body, self._apply("icmp slt", 0).text)

    def as_float(self) -> Float:
        text = self.body.instruction(f"bitcast {self} to {self.body.type(self.format.llvm)}")
        return Float(self.body, self.format, text)

    def as_exponent(self) -> Float:
        """Return the power of two whose biased exponent is in the low bits."""
        return (self << self.format.mantissa).as_float()


@dataclass(frozen=True, eq=False)
class Float:
    """A float per lane. Every operation rounds as written, and comparisons with NaN are false."""

    body: Body
    format: Format
    text: str

    @property
    def type(self) -> str:
        return self.body.type(self.format.llvm)

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    def like(self, value: Number) -> Float:
        """Return `value` as a vector of this one's type."""
        if isinstance(value, Float):
            return value
        literal = float_literal(self.format.round(value))
        return Float(self.body, self.format, constant(self.format.llvm, literal, self.body.lanes))

    def derive(self, instruction: str) -> Float:
        return Float(self.body, self.format, self.body.instruction(instruction))

    def apply(self, operation: str, other: Number) -> Float:
        return self.derive(f"{operation} {self}, {self.like(other).text}")

    def _intrinsic(self, name: str, *others: Number) -> Float:
        suffix = vector_suffix(self.format.name, self.body.lanes)
        arguments = ", ".join(str(self.like(operand)) for operand in (self, *others))
        return self.derive(f"call {self.type} @llvm.{name}.{suffix}({arguments})")

    def _compare(self, predicate: str, other: Number) -> Mask:
        return Mask(self.body, self.apply(f"fcmp {predicate}", other).text)

    def __add__(self, other: Number) -> Float:
        return self.apply("fadd", other)

    def __sub__(self, other: Number) -> Float:
        return self.apply("fsub", other)

    def __mul__(self, other: Number) -> Float:
        return self.apply("fmul", other)

    def __truediv__(self, other: Number) -> Float:
        return self.apply("fdiv", other)

    def __rsub__(self, other: float) -> Float:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Float:
        return self.like(other) / self

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Float:
        return self.derive(f"fneg {self}")

    def __abs__(self) -> Float:
        return self._intrinsic("fabs")

    def __lt__(self, other: Number) -> Mask:
        return self._compare("olt", other)

    def __gt__(self, other: Number) -> Mask:
        return self._compare("ogt", other)

    def equals(self, other: Number) -> Mask:
        return self._compare("oeq", other)

    def is_nan_or(self, other: Float) -> Mask:
        """Return where either value is NaN."""
        return self._compare("uno", other)

    def sqrt(self) -> Float:
        return self._intrinsic("sqrt")

    def rint(self) -> Float:
        return self._intrinsic("roundeven")

    def with_sign_of(self, other: Float) -> Float:
        return self._intrinsic("copysign", other)

    def negated_by(self, sign: Bits) -> Float:
        """Negate the lanes in which the top bit of `sign` is set."""
        return (self.bits() ^ (sign & -(1 << self.format.width - 1))).as_float()

    def mul_add(self, factor: Number, addend: Number) -> Float:
        """Return `self * factor + addend`, rounded once where the CPU can do that."""
        if self.body.has_fma:
            return self._intrinsic("fma", factor, addend)
        return self * factor + addend

    def unless(self, condition: Mask, other: Number) -> Float:
        """Return `other` where `condition` holds, and `self` elsewhere."""
        return self.derive(f"select {condition}, {self.like(other)}, {self}")

    def unless_lazily(
        self, condition: Mask, other: Callable[[], Float], is_likely: bool = False
    ) -> Float:
        """As `unless`, but `other` is computed only if some lane needs it."""
        body = self.body
        before, needed = body.start_block(), body.any_lane(body.lanes, condition.text)
        rare, done = body.fresh("rare"), body.fresh("done")
        expected = f"call i1 @llvm.expect.i1(i1 {needed}, i1 {int(is_likely)})"
        body.branch(body.instruction(expected), rare, done)
        patched, after = self.unless(condition, other()), body.start_block()
        body.start_block(done)
        return self.derive(f"phi {self.type} [{self.text}, %{before}], [{patched.text}, %{after}]")

    def at_most(self, limit: float) -> Float:
        """Clamp, keeping NaN."""
        return self.unless(self > limit, limit)

    def at_least(self, limit: float) -> Float:
        """Clamp, keeping NaN."""
        return self.unless(self < limit, limit)

    def bits(self) -> Bits:
        text = self.body.instruction(f"bitcast {self} to {self.body.type(f'i{self.format.width}')}")
        return Bits(self.body, self.format, text)

    def to(self, format: Format) -> Float:
        operation = "fpext" if format.width > self.format.width else "fptrunc"
        text = self.body.instruction(f"{operation} {self} to {self.body.type(format.llvm)}")
        return Float(self.body, format, text)

    def polynomial(self, name: str) -> Float:
        """Evaluate a fitted polynomial."""
        coefficients = POLYNOMIALS[name, self.format.name]
        if len(coefficients) <= 5:
            return self._horner(coefficients)
        # Two chains halve the latency. The constant term goes in last, as it decides the rounding.
        square = self * self
        odd, even = square._horner(coefficients[1::2]), square._horner(coefficients[2::2])
        return even.mul_add(self, odd).mul_add(self, coefficients[0])

    def _horner(self, coefficients: tuple[float, ...]) -> Float:
        total = self.like(coefficients[-1])
        for coefficient in coefficients[-2::-1]:
            total = total.mul_add(self, coefficient)
        return total


Number = Float | float | Fraction
