"""Stand-ins that ask nothing of the system."""

from llvmlite import ir

from anfjit.backends.native.runtime.builder import I8, I32, I64, Function, Module, Word
from anfjit.ir.abi.layout import POINT

_I128 = ir.IntType(128)
_BASE = 0x100000001B3  # of the rolling hash
_DIGIT = 32


def define(module: Module) -> None:
    module.define(anfjit_memmem)
    module.define(anfjit_wmemcmp, returns=I32)
    module.define(anfjit_product_modulo)


def anfjit_memmem(f: Function, text: Word, n: Word, part: Word, m: Word) -> None:
    """By Rabin and Karp's method. The part is not empty."""
    wanted, seen, weight = f.variable(0), f.variable(0), f.variable(1)
    with f.range(0, m) as place:
        wanted.set(wanted * _BASE + part.load(place, I8).sign_extend())
        weight.set(weight * _BASE)
    with f.range(0, n) as last:
        seen.set(seen * _BASE + text.load(last, I8).sign_extend())
        with f.when(last >= m):
            seen.set(seen - weight * text.load(last - m, I8).sign_extend())
        with f.when((last + 1 >= m) & (seen == wanted)):
            start = text + last + 1 - m
            f.return_if(f.call("memcmp", start, part, m, returns=I32) == I32(0), start)


def anfjit_wmemcmp(f: Function, left: Word, right: Word, count: Word) -> ir.Constant:
    with f.range(0, count) as place:
        gap = left.load(place * POINT, I32) - right.load(place * POINT, I32)
        f.return_if(gap != I32(0), gap)
    return I32(0)


def anfjit_product_modulo(f: Function, a: Word, b: Word, modulus: Word) -> Word:
    """All are unsigned. Knuth's long division, in two digits of 32 bits."""

    def wide(x: Word) -> Word:
        return x.convert("zext", _I128)

    def unsigned(operation: str, x: Word, y: Word) -> Word:
        return f.compute("i64", f"{operation} i64 {x.name}, {y.name}")

    f.return_if(modulus == 0)
    shift = modulus.leading_zeros()
    divisor = modulus << shift
    product = wide(unsigned("urem", a, modulus) << shift) * wide(b)
    rest = f.variable(product >> 64)
    for place in (_DIGIT, 0):
        # The guess is never too low, and at most 2 too high.
        guess = unsigned("udiv", rest.convert("trunc", I64), divisor >> _DIGIT).min(2**_DIGIT - 1)
        rest.set((rest << _DIGIT | product >> place & 2**_DIGIT - 1) - wide(guess) * wide(divisor))
        for _ in range(2):
            rest.set((rest < 0).choose(rest + wide(divisor), rest))
    return rest.convert("trunc", I64) >> shift
