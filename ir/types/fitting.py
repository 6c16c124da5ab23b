"""Whether something fits a type: `is_of_type` asks it of a value, and `fits` of another type.

`fits` says that some values may do, where `lattice.is_subtype` says that all will.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from anfjit.ir.types import contents, records
from anfjit.ir.types.abstract import (
    DEAD,
    OBJECT,
    STR,
    Abstract,
    Array,
    Const,
    Container,
    Scalar,
    Tuple,
    members_of,
    scalar_of,
)
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.lattice import family, is_subtype
from anfjit.ir.types.typed_dicts import is_typed_dict
from anfjit.ir.types.values import abstract_of
from anfjit.ir.types.wrapped import wrapping_of


def fits(given: Abstract, declared: Abstract, is_item: bool = False) -> bool:
    """False if no value of `given` would do.

    A number, a string or an extent that is not known yet may still turn out right, and is left to
    be checked. That cannot be done for an item of a container, so there it does not fit.
    """
    return declared == OBJECT or all(
        any(_fits(one, wanted, is_item) for wanted in members_of(declared))
        for one in members_of(given)
    )


def has_layout(given: Array, declared: Array) -> bool:
    if given.dtype != declared.dtype or given.ndim != declared.ndim:
        return False
    return is_subtype(given, replace(declared, shape=given.shape, writeable=None))


def _fits(given: Abstract, declared: Abstract, is_item: bool) -> bool:
    match given, declared:
        case Array(), Array():
            return has_layout(given, declared) and all(
                have == want or not isinstance(want, int) or not (is_item or isinstance(have, int))
                for have, want in zip(given.shape, declared.shape)
            )
        case Const(), Const():
            return given == declared
        case _, Const(value=str()):
            return given == STR and not is_item
        case Tuple(), Tuple():
            is_alike = family(given) == family(declared) or (
                given.kind == declared.kind == Kind.TUPLE
                and len(given.items) == len(declared.items)
            )
            return is_alike and all(fits(*p, is_item) for p in zip(given.items, declared.items))
        case Container(), Container():
            is_hidden = bool(
                contents.recursive_type_of(given) or contents.recursive_type_of(declared)
            )
            return family(given) == family(declared) and (
                is_hidden or fits(given.item, declared.item, True)
            )
    return family(given) == family(declared) and not (is_item and isinstance(declared, Const))


def in_family(value: Any, member: Abstract) -> bool:
    """Whether a value is of the class, dtype and rank of a type that is no union."""
    match member:
        case Array(dtype=dtype, shape=shape):
            return type(value) is np.ndarray and value.dtype == dtype and value.ndim == len(shape)
        case Scalar(dtype=dtype, python=python):
            return abstract_of(value) == Scalar(dtype, python)
        case Container(label=contents.ContainerSubclass() as subclass):
            return subclass.describes(value)
        case Container() if is_typed_dict(member):
            return type(value) is dict and tuple(value) == member.label.names
        case Container():
            return type(value) is contents.class_of(member)
        case Tuple(kind=Kind.WRAPPED, label=label):
            return wrapping_of(value) == label
        case Tuple(kind=Kind.UNSIGNED):
            return type(value) is int and 0 <= value < 2**64
        case Tuple(kind=Kind.TEXT | Kind.STR):
            return type(value) is str
        case Tuple(kind=Kind.RANDOM_GENERATOR | Kind.LOCAL_RANDOM_GENERATOR):
            return type(value) is (member.label or np.random.Generator)
        case Tuple(kind=kind, label=label, items=items) if isinstance(value, records.Record):
            return (value.kind, value.label, len(value.items)) == (kind, label, len(items))
        case Tuple(kind=kind, label=label, items=items):
            is_same = type(value) is label if label else type(value).__name__ == kind
            return is_same and len(records.fields(value)) == len(items)
        case Const(value=constant):
            number = scalar_of(member)
            return Const(value) == Const(constant) if number is None else in_family(value, number)
    return member == OBJECT


def is_of_type(value: Any, abstract: Abstract) -> bool:
    """Neither the layout of an array counts, nor what a container holds."""
    return any(_is_of_member(value, member) for member in members_of(abstract))


def _is_of_member(value: Any, member: Abstract) -> bool:
    if not in_family(value, member):
        return False
    match member:
        case Array(shape=shape):
            return all(not isinstance(n, int) or n == m for n, m in zip(shape, value.shape))
        case Tuple(kind=Kind.TUPLE, items=items):
            return all(
                x is DEAD or is_of_type(x, item) for x, item in zip(value, items, strict=True)
            )
    return True


def member_for(value: Any, union: Abstract) -> Abstract | None:
    """The member that a value belongs to. One that fits two means the same as either."""
    members = sorted(members_of(union), key=lambda member: member == OBJECT)
    found = [member for member in members if in_family(value, member)]
    if len(found) > 1:
        found = [member for member in found if _holds(value, member)]
    return found[0] if found else None


def _holds(value: Any, member: Abstract) -> bool:
    if isinstance(member, Container):
        return all(is_of_type(item, member.item) for item in contents.items_of(member, value))
    if isinstance(member, Array):
        return is_subtype(abstract_of(value), member)
    return _is_of_member(value, member)
