"""The one builder of LLVM text, under compiled functions, the runtime and the math library.

It knows how instructions and blocks are spelled. Types and operands are text here.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable

# For any load or store: the fields of packed records lie anywhere, and processors do not mind.
UNALIGNED = ", align 1"


def vector(element: str, lanes: int) -> str:
    """A type in so many lanes. One lane is a scalar, here and below."""
    return element if lanes == 1 else f"<{lanes} x {element}>"


def vector_suffix(element: str, lanes: int) -> str:
    """The same, as it is spelled in the name of an intrinsic."""
    return element if lanes == 1 else f"v{lanes}{element}"


def constant(element: str, literal: object, lanes: int) -> str:
    return str(literal) if lanes == 1 else f"splat ({element} {literal})"


def float_literal(value: float) -> str:
    return "0x" + struct.pack(">d", value).hex()


def integers(element: str, numbers: Iterable[int]) -> str:
    """A constant vector, with its type."""
    items = [f"{element} {number}" for number in numbers]
    return f"<{len(items)} x {element}> <{', '.join(items)}>"


class Builder:
    """The body of one function."""

    def __init__(self) -> None:
        self.frame: list[str] = []  # its stack slots, which are allocated on entry
        self.lines: list[str] = []
        self._count = 0

    def fresh(self, prefix: str = "%v") -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def line(self, text: str) -> None:
        self.lines.append(f"  {text}")

    def label(self, name: str) -> None:
        self.lines.append(f"{name}:")

    def instruction(self, text: str) -> str:
        name = self.fresh()
        self.line(f"{name} = {text}")
        return name

    def alloca(self, kind: str, alignment: str = "") -> str:
        name = self.fresh("%s")
        self.frame.append(f"  {name} = alloca {kind}{alignment}")
        return name

    def jump(self, target: str, resume: str = "") -> None:
        """What follows is the block `resume`, or else is never reached."""
        self.line(f"br label %{target}")
        self.label(resume or self.fresh("unreached"))

    def start_block(self, name: str = "") -> str:
        name = name or self.fresh("b")
        self.jump(name, name)
        return name

    def branch(self, test: str, yes: str, no: str, metadata: str = "") -> None:
        """What follows is the block `yes`."""
        self.line(f"br i1 {test}, label %{yes}, label %{no}{metadata}")
        self.label(yes)

    def splat(self, element: str, lanes: int, operand: str) -> str:
        wide = vector(element, lanes)
        first = self.instruction(f"insertelement {wide} poison, {element} {operand}, i32 0")
        mask = f"<{lanes} x i32> zeroinitializer"
        return self.instruction(f"shufflevector {wide} {first}, {wide} poison, {mask}")

    def shuffle(self, kind: str, a: str, b: str, places: Iterable[int]) -> str:
        return self.instruction(f"shufflevector {kind} {a}, {kind} {b}, {integers('i32', places)}")

    def halves(self, element: str, lanes: int, operand: str) -> list[str]:
        whole, half = vector(element, lanes), lanes // 2
        if half == 1:
            return [self.instruction(f"extractelement {whole} {operand}, i32 {k}") for k in (0, 1)]
        return [self.shuffle(whole, operand, "poison", range(k, k + half)) for k in (0, half)]

    def any_lane(self, lanes: int, tests: str) -> str:
        call = f"call i1 @llvm.vector.reduce.or.v{lanes}i1(<{lanes} x i1> {tests})"
        return tests if lanes == 1 else self.instruction(call)

    def definition(self, header: str) -> str:
        return "\n".join([f"define {header} {{", "entry:", *self.frame, *self.lines, "}"])
