"""The PCG64 bit generator, behind the `bitgen_t` that NumPy's samplers take."""

from llvmlite import ir

from anfjit.backends.native.runtime.builder import I64, Function, Module, Word
from anfjit.ir.abi.layout import WORD
from anfjit.ir.types.bit_sources import BITGEN_BYTES

I128, DOUBLE = ir.IntType(128), ir.DoubleType()
_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
# It starts with a `bitgen_t`. A 32-bit draw leaves its other half in SPARE, which else is -1.
_STATE, _INCREMENT, _SPARE = (BITGEN_BYTES + words * WORD for words in (1, 3, 5))
_SOURCES = ("pcg_next64", "pcg_next32", "pcg_next_double", "pcg_next64")


def _wide(high: Word, low: Word) -> Word:
    return (high.convert("zext", I128) << I128(64)) | low.convert("zext", I128)


def _step(own: Word) -> Word:
    state = own.load(_STATE, I128) * I128(_MULTIPLIER) + own.load(_INCREMENT, I128)
    own.store(_STATE, state)
    return state


def pcg_next64(f: Function, own: Word) -> Word:
    state = _step(own)
    high, low = (half.convert("trunc", I64) for half in (state >> I128(64), state))
    mixed, turn = high ^ low, high >> 58
    return (mixed >> turn) | (mixed << ((f.word(64) - turn) & 63))


def pcg_next32(f: Function, own: Word) -> Word:
    spare = own[_SPARE]
    own[_SPARE] = -1
    f.return_if(spare >= 0, spare)
    bits = pcg_next64(f, own)
    own[_SPARE] = bits >> 32
    return bits & 0xFFFFFFFF


def pcg_next_double(f: Function, own: Word) -> Word:
    bits = (pcg_next64(f, own) >> 11).convert("sitofp", DOUBLE)
    return f.compute("double", f"fmul double {bits.name}, {DOUBLE(2.0**-53).get_reference()}")


def anfjit_seed_pcg(f: Function, own: Word, seed: Word) -> None:
    """`seed` is four words: the high and low halves of the state, then those of the stream."""
    own[0] = own
    for position, name in enumerate(_SOURCES, 1):
        own[position * WORD] = f.address(name)
    increment = (_wide(seed[2 * WORD], seed[3 * WORD]) << I128(1)) | I128(1)
    own.store(_INCREMENT, increment)
    own.store(_STATE, increment + _wide(seed[0], seed[WORD]))
    own[_SPARE] = -1
    _step(own)


def define(module: Module) -> None:
    module.define(pcg_next64)
    module.define(pcg_next32)
    module.define(pcg_next_double, returns=DOUBLE)
    module.define(anfjit_seed_pcg)
