"""Primitives for records, unions, control flow, exceptions and calls into Python."""

from __future__ import annotations

import math
from typing import Any, NoReturn

from anfjit.ir.errors import CompileError
from anfjit.ir.primitive import Primitive, Result
from anfjit.ir.types import records
from anfjit.ir.types.abstract import (
    BOOL,
    FLOAT,
    INT,
    NEVER,
    OBJECT,
    Abstract,
    Const,
    Tuple,
    members_of,
)
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.lattice import member_like
from anfjit.ir.types.values import known_value

__all__ = [
    "branch",
    "c_math",
    "for_each",
    "for_range",
    "is_instance",
    "is_member",
    "make_record",
    "make_tuple",
    "mapped",
    "narrow",
    "parallel",
    "partial",
    "product_and",
    "product_remainder",
    "py_call",
    "raise_",
    "resolve",
    "switch",
    "try_except",
    "tuple_get",
    "unbox",
    "while_loop",
]


def _infer_tuple_get(record: Abstract, index: Abstract) -> Abstract:
    if record == NEVER:
        return NEVER
    position = known_value(index)
    if not isinstance(record, Tuple) or not 0 <= position < len(record.items):
        raise CompileError(f"{record} has no item {position}")
    return record.items[position]


def _infer_is_member(value: Abstract, example: Abstract) -> Abstract:
    if member_like(value, known_value(example)) is None:
        return Const(False)
    return Const(True) if len(members_of(value)) == 1 else BOOL


def _c_math(name: str, x: float) -> float:
    try:
        return getattr(math, name)(x)
    except (OverflowError, ValueError):
        return math.inf


def _py_call(function: Any, keywords: tuple[str, ...], *arguments: Any) -> Any:
    count = len(arguments) - len(keywords)
    return function(*arguments[:count], **dict(zip(keywords, arguments[count:], strict=True)))


def _raise(error: Any) -> NoReturn:
    raise error


make_tuple = Primitive(
    "make_tuple",
    lambda *items: Tuple(items),
    lambda *items: items,
    first_item=0,
    result=Result.OPERANDS,
)
# make_record(kind, label, *items): see `records`.
make_record = Primitive(
    "make_record",
    lambda kind, label, *items: Tuple(items, Kind(known_value(kind)), known_value(label)),
    lambda kind, label, *items: records.construct(kind, label, items),
    first_item=2,
    result=Result.OPERANDS,
)
tuple_get = Primitive(
    "tuple_get",
    _infer_tuple_get,
    lambda record, i: records.fields(record)[i],
    result=Result.OPERANDS,
)

# is_member(value, type): whether a union now holds its member of that type's family.
is_member = Primitive("is_member", _infer_is_member, is_cheap=True)
# narrow(value, type): the value as the member that `is_member` found, or as one of several.
# It counts as raising so that it stays behind the check that justifies it.
narrow = Primitive(
    "narrow",
    lambda _, wanted: known_value(wanted),
    lambda x, _: x,
    raises=True,
    result=Result.OPERANDS,
)

# branch(test, then, otherwise): runs one of two regions.
branch = Primitive("branch")
# while_loop(body, *initial): body(*carried) returns (go_on, *carried). Gives the last carried.
while_loop = Primitive("while_loop", is_loop=True)
# for_range(start, stop, step, body, *initial): likewise, with body(number, *carried).
for_range = Primitive("for_range", is_loop=True)
# mapped(index): the index of a `for_range` from 0 whose iterations are the examples of a `vmap`.
mapped = Primitive("mapped", lambda _: INT, lambda index: index, is_cheap=True)
# parallel(stop): the end of a `for_range` whose iterations the user promises to be independent.
parallel = Primitive("parallel", lambda _: INT, lambda stop: stop)
# try_except(body, handler): runs handler(exception) if the body raises.
try_except = Primitive("try_except")
# raise_(exception)
raise_ = Primitive("raise_", lambda _: NEVER, _raise, raises=True, keeps=True)

# py_call(function, keyword_names, *arguments): the last arguments go by keyword.
py_call = Primitive(
    "py_call",
    lambda *_: OBJECT,
    _py_call,
    raises=True,
    reads=True,
    keeps=True,
    opaque=True,
    result=Result.CONTENTS,
)
# is_instance(object, classes): what an `except` clause asks.
is_instance = Primitive("is_instance", lambda *_: BOOL, isinstance)
# unbox(object, type): leaves native code if the object has another type.
unbox = Primitive(
    "unbox", lambda _, wanted: known_value(wanted), raises=True, result=Result.CONTENTS
)

# c_math(name, x): the function that `math` has under that name, with no checks.
c_math = Primitive("c_math", lambda *_: FLOAT, _c_math)
# (a * b + c) % m and (a * b + c) & mask on Python ints, with no limit on the part in brackets.
product_remainder = Primitive(
    "product_remainder", lambda *_: INT, lambda a, b, c, m: (a * b + c) % m, raises=True
)
product_and = Primitive(
    "product_and", lambda *_: INT, lambda a, b, c, mask: (a * b + c) & mask, raises=True
)

# The specialiser removes these.
resolve = Primitive("resolve")  # resolve(symbol): a global, or a variable of an enclosing function
partial = Primitive("partial")  # partial(function, *arguments)
switch = Primitive("switch")  # switch(test, a, b): the function a or b, which is then called
for_each = Primitive("for_each")  # for_each(iterable, body, *initial): as for_range, over items
