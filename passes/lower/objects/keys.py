"""The hash and the equality of the keys of dicts and sets."""

from __future__ import annotations

import enum
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from anfjit.ir.loops import numbers, ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import F64, I64, U64
from anfjit.ir.types.abstract import Abstract, Const, Container, Tuple, scalar_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.lattice import family
from anfjit.passes.lower import values
from anfjit.passes.lower.context import ITEM_SCOPE, Lowering
from anfjit.passes.lower.objects.containers import Items
from anfjit.passes.lower.objects.text import same_text

_GOLDEN_RATIO = 0x9E3779B97F4A7C15  # times 2**64; multiplying by it spreads keys evenly
# Those of CPython's hashes of an integer and of a tuple.
_MODULUS_BITS, _TUPLE_SALT = 61, 3527539
_PRIMES = 11400714785074694791, 14029467366897019727, 2870177450012600261


def _number(value: Any, kind: Abstract) -> Expr | None:
    """A key that is a number, as an i64, a u64 or an f64."""
    if isinstance(kind, Tuple) and kind.kind == Kind.UNSIGNED:
        return _number(value[0], kind.items[0])
    if isinstance(kind, Const) and isinstance(kind.value, enum.IntEnum | enum.IntFlag):
        return ops.const(kind.value)
    if (scalar := scalar_of(kind)) is None:
        return None
    number = values.number(value, kind, scalar)
    assert isinstance(number, Expr)
    if number.type is U64:
        return number
    return ops.convert(number, F64 if number.type.kind == "f" else I64)


def _equal_numbers(x: Expr, y: Expr) -> Expr:
    if {x.type, y.type} != {U64, F64}:
        return numbers.compare(Op.EQ, x, y)
    bits, other = (x, y) if x.type is U64 else (y, x)
    is_near = ops.convert(bits, F64).eq(other) & (other < 2.0**64)
    return is_near & ops.convert(other, U64).eq(bits)


def shortened(full: Expr) -> Expr:
    """The 32 bits of a digest that an entry keeps. Each depends on both of its halves."""
    return ops.convert(((full ^ (full >> 32)) * _GOLDEN_RATIO) >> 32, I64)


def digest(c: Lowering, key: Any, kind: Abstract) -> Expr:
    """64 bits that are the same for equal keys, such as 1, 1.0 and True.

    For integers and tuples of them it is CPython's `hash`, on which the order of a set depends.
    """
    b = c.b
    result = b.variable_of(ops.const(_PRIMES[2], U64))
    for test, value, member in values.cases(key, kind):
        with b.when(test):
            if (number := _number(value, member)) is not None:
                b.set(result, (_float_digest if number.type is F64 else _integer_digest)(c, number))
            elif isinstance(member, Tuple) and member.kind in (Kind.STR, Kind.BUFFER):
                with b.count(0, value[0].shape[0]) as position:
                    state, point = b.get(result), ops.convert(value[0].get(b, [position]), U64)
                    b.set(result, ((state >> 29) ^ state ^ point) * _GOLDEN_RATIO)
            elif isinstance(member, Tuple):
                for item in zip(value, member.items, strict=True):
                    b.set(result, _with_item(b.get(result), digest(c, *item)))
                b.set(result, _with_length(b.get(result), ops.const(len(value))))
            elif isinstance(member, Container) and member.kind == Kind.SET:
                with _hashes(c, Items(b, value, member)) as (_, code):  # in any order
                    b.set(result, b.get(result) + ops.convert(code, U64) * _GOLDEN_RATIO)
            elif isinstance(member, Container):
                items = Items(b, value, member)
                with b.count(0, items.length()) as position:
                    held = digest(c, _held(c, items, position), member.item)
                    b.set(result, _with_item(b.get(result), held))
                b.set(result, _with_length(b.get(result), items.length()))
            else:
                b.set(result, zlib.crc32(str(member).encode()))
    return b.get(result)


def _float_digest(c: Lowering, number: Expr) -> Expr:
    b, whole = c.b, ops.convert(number, I64)
    is_whole = (numbers.absolute(number) <= 2.0**63) & ops.convert(whole, F64).eq(number)
    bits = ops.select(is_whole, whole, ops.reinterpret(number, I64))
    result = b.variable_of(_integer_digest(c, bits))
    with b.when((number >= 2.0**63) & (number < 2.0**64)):
        b.set(result, _integer_digest(c, ops.convert(number, U64)))
    return b.get(result)


def _integer_digest(c: Lowering, number: Expr) -> Expr:
    modulus = 2**_MODULUS_BITS - 1
    result = c.b.variable_of(ops.convert(number, U64))
    with c.b.when(c.b.get(result) >= modulus, rare=True):
        size = ops.convert(number, U64)
        size = ops.select(number < 0, ops.const(0, U64) - size, size)
        size = (size & modulus) + (size >> _MODULUS_BITS)
        reduced = ops.convert(ops.select(size >= modulus, size - modulus, size), I64)
        negative = ops.select(reduced.eq(1), ops.const(-2), -reduced)
        c.b.set(result, ops.convert(ops.select(number < 0, negative, reduced), U64))
    return c.b.get(result)


def _with_item(state: Expr, item: Expr) -> Expr:
    state = state + item * _PRIMES[1]
    return ((state << 31) | (state >> 33)) * _PRIMES[0]


def _with_length(state: Expr, length: Expr) -> Expr:
    return state + (ops.convert(length, U64) ^ (_PRIMES[2] ^ _TUPLE_SALT))


def _held(c: Lowering, items: Items, position: Expr) -> Any:
    return c.load_value(items.item(position), items.kind.item, ITEM_SCOPE)


@contextmanager
def _hashes(c: Lowering, keys: Items) -> Iterator[tuple[Expr, Expr]]:
    """A loop over the entries of a set, with the position and the hash of each."""
    with c.b.count(0, keys.length()) as position:
        first_word = c.b.load(I64, keys.entry(position), ITEM_SCOPE)
        with c.b.when(first_word >= 0):
            yield position, first_word & 0xFFFF_FFFF


def _equal_sets(c: Lowering, items: Items, others: Items) -> Expr:
    """Frozen ones, which have no gaps. Each key is sought from the place of the one before."""
    b, count = c.b, items.length()
    same, place = b.variable_of(count.eq(others.length())), b.variable_of(ops.ZERO)
    with b.when(b.get(same)), _hashes(c, items) as (position, code), b.when(b.get(same)):
        b.set(same, ops.FALSE)
        with b.block() as found, b.count(0, count):
            other = b.get(place)
            b.set(place, ops.select((other + 1).eq(count), ops.ZERO, other + 1))
            with b.when((b.load(I64, others.entry(other), ITEM_SCOPE) & 0xFFFF_FFFF).eq(code)):
                keys = _held(c, items, position), items.kind.item, _held(c, others, other)
                b.set(same, equal(c, *keys, others.kind.item))
                b.exit_if(b.get(same), found)
    return b.get(same)


def _equal_contents(c: Lowering, items: Items, y: Any, y_kind: Abstract) -> Expr:
    """Of a tuple of run-time length, a frozenset or a frozen instance, and any other key."""
    b, kind = c.b, items.kind
    if isinstance(y_kind, Container) and family(kind) == family(y_kind):
        others = Items(b, y, y_kind)
        if kind.kind == Kind.SET:
            return _equal_sets(c, items, others)
        same = b.variable_of(items.length().eq(others.length()))
        with b.when(b.get(same)), b.count(0, items.length()) as position:
            pair = _held(c, items, position), kind.item, _held(c, others, position), y_kind.item
            b.set(same, equal(c, *pair) & b.get(same))
        return b.get(same)
    if not (kind.kind == Kind.SEQUENCE and isinstance(y_kind, Tuple) and y_kind.kind == Kind.TUPLE):
        return ops.FALSE
    same = b.variable_of(items.length().eq(len(y)))
    with b.when(b.get(same)):
        for index, other in enumerate(zip(y, y_kind.items, strict=True)):
            held = _held(c, items, ops.const(index))
            b.set(same, equal(c, held, kind.item, *other) & b.get(same))
    return b.get(same)


def equal(c: Lowering, left: Any, left_kind: Abstract, right: Any, right_kind: Abstract) -> Expr:
    b = c.b
    result = b.variable_of(ops.FALSE)
    for test, x, x_kind in values.cases(left, left_kind):
        for other_test, y, y_kind in values.cases(right, right_kind):
            with b.when(test & other_test):
                b.set(result, _equal_members(c, x, x_kind, y, y_kind))
    return b.get(result)


def _equal_members(c: Lowering, x: Any, x_kind: Abstract, y: Any, y_kind: Abstract) -> Expr:
    b = c.b
    if isinstance(x_kind, Container):
        return _equal_contents(c, Items(b, x, x_kind), y, y_kind)
    if isinstance(y_kind, Container):
        return _equal_contents(c, Items(b, y, y_kind), x, x_kind)
    first, second = _number(x, x_kind), _number(y, y_kind)
    if first is not None and second is not None:
        return _equal_numbers(first, second)
    if not (isinstance(x_kind, Tuple) and isinstance(y_kind, Tuple)):
        return ops.TRUE if isinstance(x_kind, Const) and x_kind == y_kind else ops.FALSE
    if x_kind.kind != y_kind.kind or len(x) != len(y):
        return ops.FALSE
    if x_kind.kind == Kind.TUPLE:
        return ops.all_of([equal(c, *pair) for pair in zip(x, x_kind.items, y, y_kind.items)])
    return same_text(c.b, x[0], y[0])
