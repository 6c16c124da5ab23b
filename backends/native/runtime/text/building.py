"""Buffers for strings, and integers in decimal.

A string's buffer notes where its text ends. Whoever holds a string that ends there may claim the
room behind it, since no other string can see that room. So `s += piece` copies only the piece.
"""

from anfjit.backends.native.runtime.builder import I32, Function, Module, Operand, Word
from anfjit.ir.abi.layout import (
    BUFFER_BYTES,
    BUFFER_DATA,
    BUFFER_TEXT_END,
    POINT,
    REF_DESTROY,
    WORD,
)


def define(module: Module) -> None:
    module.words("powers_of_ten", [10**n for n in range(19)])
    for body in (anfjit_extend_text, anfjit_decimal_length, anfjit_write_decimal):
        module.define(body)


def new_text(f: Function, length: Word, capacity: Word) -> Word:
    """A buffer for so many code points. The function returns null if there is no memory."""
    ref = f.call("anfjit_buffer", capacity * POINT, 0)
    f.return_if(ref == 0)
    ref[BUFFER_TEXT_END] = ref + BUFFER_DATA + length * POINT
    return ref


def put(place: Word, point: Operand) -> None:
    place.store(0, point.narrow() if isinstance(point, Word) else I32(point))


def point_at(text: Word, position: Word | int) -> Word:
    return text.load(position * POINT, I32).sign_extend()


def anfjit_extend_text(f: Function, owner: Word, text: Word, length: Word, total: Word) -> Word:
    """A buffer with the string and room after it: `owner`, or one that starts with a copy."""
    end, wanted, capacity = text + length * POINT, text + total * POINT, f.variable(total)
    with (
        f.when(owner != 0),
        f.when(owner[REF_DESTROY] == f.address("anfjit_destroy_buffer")),
        f.when(owner.atomic_load(BUFFER_TEXT_END) == end),
    ):
        has_room = wanted <= owner + BUFFER_DATA + owner[BUFFER_BYTES]
        with f.when(has_room), f.when(owner.try_swap(BUFFER_TEXT_END, end, wanted)):
            f.call("anfjit_retain", owner)
            f.ret(owner)
        capacity.set(total + (length >> 1))
    ref = new_text(f, total, capacity)
    f.call("memcpy", ref + BUFFER_DATA, text, length * POINT)
    return ref


def anfjit_decimal_length(f: Function, number: Word) -> Word:
    """With the sign."""
    size = number.max(number * -1)
    f.return_if(size < 0, len(str(-(2**63))))
    bits = f.word(64) - (size | 1).leading_zeros()
    at_least = bits * 1233 >> 12  # 1233 / 2**12 is log10(2)
    has_more = (size | 1) >= f.address("powers_of_ten")[at_least * WORD]
    return at_least + has_more.choose(1, 0) + (number >> 63)


def anfjit_write_decimal(f: Function, end: Word, number: Word) -> None:
    """Writes backwards from `end`."""
    rest, place = f.variable((number < 0).choose(number * -1, number)), f.variable(end)
    with f.loop():
        place.set(place - POINT)
        tens = f.compute("i64", f"udiv i64 {rest.name}, 10")
        put(place, rest - tens * 10 + ord("0"))
        rest.set(tens)
        f.break_if(tens == 0)
    with f.when(number < 0):
        put(place - POINT, ord("-"))
