"""Writes and reads floats as CPython does, whose own routines need the GIL.

The shortest digits that read back come from Giulietti's Schubfach method. Fewer digits are had by
rounding those, which is exact but for a tie. The C library settles ties and long precisions.
"""

from fractions import Fraction

from llvmlite import ir

from anfjit.backends.native.runtime.builder import (
    I8,
    I32,
    I64,
    Function,
    Module,
    Operand,
    Variable,
    Word,
    as_words,
)
from anfjit.backends.native.runtime.text.building import new_text, point_at, put
from anfjit.ir.abi.layout import BUFFER_DATA, BUFFER_TEXT_END, NOT_A_FLOAT, POINT, WORD

_F64 = ir.DoubleType()
_FRACTION_BITS, _BIAS = 52, 1075
_INFINITY = 0x7FF << _FRACTION_BITS
_POWERS = range(-292, 325)
_SAFE_DIGITS = 15  # a normal float keeps so many
_EXACT_POWERS = 22  # of ten, in a float
_SPARE = 32  # code points, for a sign, a point, an exponent and the shortest digits
_ZERO = ord("0")


def define(module: Module) -> None:
    module.words("powers_of_ten", [10**n for n in range(19)])
    halves = (_leading_bits(n).to_bytes(16, "little") for n in _POWERS)
    module.words("wide_powers", as_words(b"".join(halves)))
    module.words("fixed_format", as_words(b"%.*f\0"))
    module.words("exponent_format", as_words(b"%.*e\0"))
    module.declarations["PyOS_snprintf"] = "declare i32 @PyOS_snprintf(i64, i64, i64, ...)"
    for body in (shortest, exact_digits, anfjit_text_of_float, anfjit_float_of_text):
        module.define(body)


def _leading_bits(exponent: int) -> int:
    """The first 128 bits of a power of ten, rounded up."""
    return -(-(Fraction(10) ** exponent) // Fraction(2) ** ((exponent * 1741647 >> 19) - 127))


def _floor_shift(f: Function, value: Word, bits: int) -> Word:
    return f.compute("i64", f"ashr i64 {value.name}, {bits}")


def _rounded_to_odd(power: Word, factor: Word) -> Word:
    """The top word of the product, made odd if that drops anything."""
    wide = factor.convert("zext", "i128")
    low, high = (power[offset].convert("zext", "i128") * wide for offset in (0, WORD))
    total = high + (low >> 64)
    is_inexact = total.convert("trunc", I64) >> 1 != 0
    return (total >> 64).convert("trunc", I64) | is_inexact.choose(1, 0)


def shortest(f: Function, bits: Word, scale: Word) -> Word:
    """The digits of a positive float as an integer. Its power of ten is stored at `scale`."""
    fraction, biased = bits & (1 << _FRACTION_BITS) - 1, bits >> _FRACTION_BITS
    whole = (biased == 0).choose(fraction, fraction | 1 << _FRACTION_BITS)
    twos, is_lopsided = biased.max(1) - _BIAS, (fraction == 0) & (biased > 1)
    scale[0] = tens = _floor_shift(f, twos * 1262611 - is_lopsided.choose(524031, 0), 22)
    shift = twos + _floor_shift(f, tens * -1741647, 19) + 1
    power = f.address("wide_powers") + (tens * -1 - _POWERS.start) * (2 * WORD)
    low, middle, high = (
        _rounded_to_odd(power, whole * 4 + offset << shift)
        for offset in (is_lopsided.choose(-1, -2), 0, 2)
    )
    low, high, below = low + (whole & 1), high - (whole & 1), middle >> 2
    with f.when(below >= 10):
        coarse = below // 10 * 10
        down, up = low <= coarse * 4, coarse * 4 + 40 <= high
        f.return_if(down != up, coarse + up.choose(10, 0))
    down, up = low <= below * 4, below * 4 + 4 <= high
    f.return_if(down != up, below + up.choose(1, 0))
    return below + (middle + (below & 1) > below * 4 + 2).choose(1, 0)


def _is_digit(point: Word) -> Word:
    return (point >= _ZERO) & (point <= ord("9"))


def exact_digits(
    f: Function, bits: Word, is_fixed: Word, precision: Word, out: Word, room: Word, point: Word
) -> Word:
    """Returns how many digits there are, and stores how many come before the point.

    The C library's text is read digit by digit, so its locale does not matter.
    """
    template = (is_fixed != 0).choose(f.address("fixed_format"), f.address("exponent_format"))
    given = out, room, template, precision.narrow(), bits.convert("bitcast", _F64)
    listed = ", ".join(f"{word.type} {word.name}" for word in given)
    size = f.compute("i32", f"call i32 (i64, i64, i64, ...) @PyOS_snprintf({listed})").sign_extend()
    count = f.variable(0)
    with f.range(0, size) as position:
        letter = out.load(position, I8)
        with f.when(letter.sign_extend() == ord("e")):
            point[0] = f.call("atoi", out + position + 1, returns=I32).sign_extend() + 1
            f.ret(count)
        with f.when(_is_digit(letter.sign_extend())):
            out.store(count, letter)
            count.set(count + 1)
    point[0] = count - precision
    return count


def _write(place: Variable, *points: Operand) -> None:
    for point in points:
        put(place, point)
        place.set(place + POINT)


def anfjit_text_of_float(f: Function, bits: Word, style: Word, precision: Word) -> Word:
    """The style is a letter of `prim.text_of_float`."""
    size = bits & 2**63 - 1
    is_fixed, is_scientific, is_repr, is_general = (style == ord(letter) for letter in "ferg")
    number, scale = f.variable(0), f.stack(1)
    scale[0] = 0
    with f.when((size != 0) & (size < _INFINITY)):
        number.set(f.call("shortest", size, scale))
    count = f.variable(f.call("anfjit_decimal_length", number))
    point = f.variable(count + scale[0])

    # The digits wait as bytes, behind the room for the text.
    room = is_fixed.choose(point.max(0), 0) + precision + _SPARE
    ref = new_text(f, room, room + room // POINT + 1)
    place, digits = f.variable(ref + BUFFER_DATA), ref + BUFFER_DATA + room * POINT
    with f.when((bits < 0) & (size <= _INFINITY)):
        _write(place, ord("-"))
    with f.when(size >= _INFINITY):
        pairs = zip(b"inf", b"nan")
        _write(place, *((size == _INFINITY).choose(*pair) for pair in pairs))
        ref[BUFFER_TEXT_END] = place
        f.ret(ref)

    wanted = is_fixed.choose(
        point + precision, is_scientific.choose(precision + 1, precision.max(1))
    )
    is_known = f.variable(is_repr | (size == 0) | _is_safe(size, wanted))
    with f.when(~is_repr & (wanted < count) & is_known):
        unit = f.address("powers_of_ten")[(count - wanted).min(18) * WORD]
        is_known.set(number % unit * 2 != unit)
        number.set((number + (unit >> 1)) // unit)
        count.set(f.call("anfjit_decimal_length", number))
        point.set(point + (number != 0).choose(count - wanted, 0))
    with f.when(is_known), f.range(0, count) as back:
        digits.store(count - 1 - back, (number % 10 + _ZERO).convert("trunc", I8))
        number.set(number // 10)
    with f.when(~is_known):
        places = is_fixed.choose(precision, wanted - 1)
        count.set(f.call("exact_digits", size, is_fixed.choose(1, 0), places, digits, room, scale))
        point.set(scale[0])
    with f.loop():
        f.break_if(count == 0)
        f.break_if(digits.load(count - 1, I8).sign_extend() != _ZERO)
        count.set(count - 1)

    widest = is_repr.choose(16, is_general.choose(wanted, wanted - 1))
    has_exponent = is_scientific | (~is_fixed & ((point <= -4) | (point > widest)))
    before = has_exponent.choose(1, point)
    least = (is_general | has_exponent).choose(0, 1)
    after = (is_fixed | is_scientific).choose(precision, (count - before).max(least))
    with f.range((before - 1).min(0), before + after) as position:
        with f.when(position == before):
            _write(place, ord("."))
        digit = digits.load(position.min(count).max(0), I8).sign_extend()
        _write(place, ((position >= 0) & (position < count)).choose(digit, _ZERO))
    with f.when(has_exponent):
        _write_exponent(f, place, point - 1)
    ref[BUFFER_TEXT_END] = place
    return ref


def _is_safe(size: Word, digits: Word) -> Word:
    return (digits <= _SAFE_DIGITS) & (size >> _FRACTION_BITS != 0)


def _write_exponent(f: Function, place: Variable, exponent: Word) -> None:
    size = exponent.max(exponent * -1)
    _write(place, ord("e"), (exponent < 0).choose(ord("-"), ord("+")))
    with f.when(size >= 100):
        _write(place, size // 100 + _ZERO)
    _write(place, size // 10 % 10 + _ZERO, size % 10 + _ZERO)


def anfjit_float_of_text(f: Function, text: Word, n: Word, scratch: Word) -> Word:
    """The bits of an unsigned decimal with no underscores. `scratch` has `n + 32` bytes."""
    whole, count, point, done = f.variable(0), f.variable(0), f.variable(-1), f.variable(0)
    with f.loop():
        f.break_if(done == n)
        letter = point_at(text, done)
        is_point = (letter == ord(".")) & (point < 0)
        f.break_if(~is_point & ~_is_digit(letter))
        point.set(is_point.choose(count, point))
        with f.when(~is_point):
            scratch.store(count, letter.convert("trunc", I8))
            whole.set((whole * 10 + letter - _ZERO).min(1 << 54))
            count.set(count + 1)
        done.set(done + 1)
    f.return_if(count == 0, NOT_A_FLOAT)
    exponent = _read_exponent(f, text, n, done) - (point < 0).choose(0, count - point)
    size = exponent.max(exponent * -1)
    with f.when((whole <= 1 << 53) & (size <= _EXACT_POWERS)):  # one rounding, of exact operands
        tens = f.address("powers_of_ten")
        low, high = (tens[own * WORD].convert("sitofp", _F64) for own in (size >> 1, size + 1 >> 1))
        unit = f.compute("double", f"fmul double {low.name}, {high.name}")
        operands = f"double {whole.convert('sitofp', _F64).name}, {unit.name}"
        small, large = (f.compute("double", f"{name} {operands}") for name in ("fdiv", "fmul"))
        f.ret((exponent < 0).choose(small, large).convert("bitcast", I64))
    # With no point, the C library's locale does not matter.
    tail, width = scratch + count, 18
    tail.store(0, I8(ord("e")))
    tail.store(1, (exponent < 0).choose(I8(ord("-")), I8(ord("+"))))
    with f.range(0, width) as back:
        digit = size // f.address("powers_of_ten")[back * WORD] % 10
        tail.store(f.word(width + 1) - back, (digit + _ZERO).convert("trunc", I8))
    tail.store(width + 2, I8(0))
    return f.call("strtod", scratch, 0, returns=_F64).convert("bitcast", I64)


def _read_exponent(f: Function, text: Word, n: Word, done: Word) -> Word:
    exponent = f.variable(0)
    with f.when(done < n):
        f.return_if((point_at(text, done) | 32 != ord("e")) | (done + 1 == n), NOT_A_FLOAT)
        sign = point_at(text, done + 1)
        first = done + ((sign == ord("-")) | (sign == ord("+"))).choose(2, 1)
        f.return_if(first == n, NOT_A_FLOAT)
        with f.range(first, n) as position:
            f.return_if(~_is_digit(point_at(text, position)), NOT_A_FLOAT)
            exponent.set((exponent * 10 + point_at(text, position) - _ZERO).min(1 << 50))
        exponent.set((sign == ord("-")).choose(exponent * -1, exponent))
    return exponent
