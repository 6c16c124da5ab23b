"""The PCG64 bit generator, behind the `bitgen_t` that NumPy's samplers take."""

from llvmlite import ir

from anfjit.backends.native.runtime.builder import I64, Function, Module, Word
from anfjit.ir.bit_sources import IS_HELD
from anfjit.ir.loops.layout import WORD

I128, DOUBLE = ir.IntType(128), ir.DoubleType()
_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
# It starts like any bit source. A 32-bit draw leaves its other half in SPARE, which else is -1.
_STATE, _INCREMENT, _SPARE = (IS_HELD + words * WORD for words in (1, 3, 5))
_SOURCES = ("pcg_next64", "pcg_next32", "pcg_next_double", "pcg_next64")


def _wide(f: Function, high: Word, low: Word) -> Word:
    top, bottom = (Word(f, f.builder.zext(half.value, I128)) for half in (high, low))
    return (top << I128(64)) | bottom


def _step(own: Word) -> Word:
    state = own.load(_STATE, I128) * I128(_MULTIPLIER) + own.load(_INCREMENT, I128)
    own.store(_STATE, state)
    return state


def pcg_next64(f: Function, own: Word) -> Word:
    state = _step(own)
    high, low = (f.builder.trunc(half.value, I64) for half in (state >> I128(64), state))
    mixed, turn = Word(f, f.builder.xor(high, low)), Word(f, high) >> 58
    return (mixed >> turn) | (mixed << ((f.word(64) - turn) & 63))


def pcg_next32(f: Function, own: Word) -> Word:
    spare = own[_SPARE]
    own[_SPARE] = -1
    f.return_if(spare >= 0, spare)
    bits = pcg_next64(f, own)
    own[_SPARE] = bits >> 32
    return bits & 0xFFFFFFFF


def anfjit_seed_pcg(f: Function, own: Word, seed: Word) -> None:
    """`seed` is four words: the high and low halves of the state, then those of the stream."""
    own[0] = own
    own[IS_HELD] = 1  # no other thread can see it, so it has no lock
    for position, name in enumerate(_SOURCES, 1):
        own[position * WORD] = f.address(name)
    increment = (_wide(f, seed[2 * WORD], seed[3 * WORD]) << I128(1)) | I128(1)
    own.store(_INCREMENT, increment)
    own.store(_STATE, increment + _wide(f, seed[0], seed[WORD]))
    own[_SPARE] = -1
    _step(own)


def define(module: Module) -> None:
    module.define(pcg_next64)
    module.define(pcg_next32)
    function = ir.Function(module.ir, ir.FunctionType(DOUBLE, [I64]), "pcg_next_double")
    function.linkage = "internal"
    f = Function(module, function)
    bits = pcg_next64(f, Word(f, function.args[0])) >> 11
    f.ret(f.builder.fmul(f.builder.sitofp(bits.value, DOUBLE), DOUBLE(2.0**-53)))
    module.define(anfjit_seed_pcg)
