"""Renews the words of a Mersenne twister, several at a time."""

from anfjit.backends.native.llvm_text import vector
from anfjit.backends.native.runtime.builder import I32, Function, Module, Operand, Word
from anfjit.ir.types.bit_sources import TWISTER_WORDS

_MIDDLE, _MATRIX, _TOP_BIT = 397, 0x9908B0DF, 0x80000000
_LANES, _BYTES = 8, 4


def _renew(f: Function, own: Word, following: Operand, middle: Operand, lanes: int) -> None:
    """The words at `own`, from those that are so many bytes on."""

    def constant(number: int) -> Word:
        word = f.word(number).narrow()
        return word.spread(lanes) if lanes > 1 else word

    kind = vector("i32", lanes) if lanes > 1 else I32
    top, one = constant(_TOP_BIT), constant(1)
    joined = (own.load(0, kind) & top) | (own.load(following, kind) & (top - one))
    twisted = (joined >> one) ^ ((constant(0) - (joined & one)) & constant(_MATRIX))
    own.store(0, own.load(middle, kind) ^ twisted)


def anfjit_twist(f: Function, words: Word) -> None:
    turn, last = TWISTER_WORDS - _MIDDLE, TWISTER_WORDS - 1  # where the two offsets wrap around
    for start, stop, middle in (0, turn, _MIDDLE), (turn, last, -turn):
        steps, rest = divmod(stop - start, _LANES)
        with f.range(0, steps) as step:
            _renew(f, words + (step * _LANES + start) * _BYTES, _BYTES, middle * _BYTES, _LANES)
        with f.range(stop - rest, stop) as place:
            _renew(f, words + place * _BYTES, _BYTES, middle * _BYTES, 1)
    _renew(f, words + last * _BYTES, -last * _BYTES, -turn * _BYTES, 1)


def define(module: Module) -> None:
    module.define(anfjit_twist, is_kernel=True)
