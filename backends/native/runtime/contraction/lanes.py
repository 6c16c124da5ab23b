"""Vector instructions on one kind of real number."""

from __future__ import annotations

from dataclasses import dataclass
from types import SimpleNamespace

from llvmlite import ir

from anfjit.backends.native.runtime.builder import I32, VOID, Word
from anfjit.backends.native.target import Target
from anfjit.ir.abi.layout import WORD

TALL, SHORT = 6, 4  # rows in a block


def fields(names: str) -> SimpleNamespace:
    """The offsets in a record of words, and their number."""
    offsets = {name: place * WORD for place, name in enumerate(names.split())}
    return SimpleNamespace(**offsets, words=len(offsets))


def add(a: Word, b: Word) -> Word:
    return a.f.compute(a.type, f"fadd {a.type} {a.name}, {b.name}")


def is_nonzero(x: Word) -> Word:
    return x.f.compute("i1", f"fcmp une {x.type} {x.name}, 0.0")


def prefetch(address: Word, locality: int = 3) -> None:
    pointer = address.convert("inttoptr", "ptr")
    address.f.call("llvm.prefetch.p0", pointer, I32(0), I32(locality), I32(1), returns=VOID)


@dataclass(frozen=True)
class Lanes:
    real: ir.Type
    size: int
    count: int
    across: int  # vectors in a row of a panel

    @staticmethod
    def of(letter: str, target: Target) -> Lanes:
        real, size = (ir.FloatType(), 4) if letter == "s" else (ir.DoubleType(), 8)
        # A block keeps its sums and a row of the panel in registers, beside two for the products.
        across = (target.vector_registers - 2) // (TALL + 1)
        return Lanes(real, size, target.vector_bytes // size, across)

    @property
    def type(self) -> ir.Type:
        return ir.VectorType(self.real, self.count)

    @property
    def bytes(self) -> int:
        return self.size * self.count

    @property
    def width(self) -> int:
        """The columns of a panel."""
        return self.count * self.across

    @property
    def line(self) -> int:
        """The bytes in a row of a panel."""
        return self.bytes * self.across

    def shuffle(self, a: Word, b: Word, places: list[int]) -> Word:
        return Word(a.f, a.type, a.f.shuffle(a.type, a.name, b.name, places))

    def multiply_add(self, a: Word, b: Word, c: Word) -> Word:
        is_vector = a.type == str(self.type)
        name = f"llvm.fmuladd.{f'v{self.count}' * is_vector}f{8 * self.size}"
        return a.f.call(name, a, b, c, returns=self.type if is_vector else self.real)

    def has_nan(self, x: Word) -> Word:
        name = x.name
        lanes = x.f.compute(f"<{self.count} x i1>", f"fcmp uno {x.type} {name}, {name}")
        return lanes.convert("bitcast", f"i{self.count}") != ir.IntType(self.count)(0)

    def transposed(self, rows: list[Word]) -> list[Word]:
        """Swaps ever smaller blocks across the diagonal."""
        rows, count, half = list(rows), self.count, self.count // 2
        while half:
            low = [j + count - half if j & half else j for j in range(count)]
            high = [j + count if j & half else j + half for j in range(count)]
            for i in (i for i in range(count) if not i & half):
                a, b = rows[i], rows[i + half]
                rows[i], rows[i + half] = self.shuffle(a, b, low), self.shuffle(a, b, high)
            half //= 2
        return rows
