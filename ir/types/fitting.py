"""Whether an argument may suit a parameter that has a declared type."""

from __future__ import annotations

from dataclasses import replace

from anfjit.ir.types.abstract import (
    OBJECT,
    STR,
    Abstract,
    Array,
    Const,
    Container,
    Tuple,
    members_of,
)
from anfjit.ir.types.contents import link_of
from anfjit.ir.types.lattice import family, is_subtype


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
                given.kind == declared.kind == "tuple" and len(given.items) == len(declared.items)
            )
            return is_alike and all(fits(*p, is_item) for p in zip(given.items, declared.items))
        case Container(), Container():
            is_hidden = bool(link_of(given) or link_of(declared))
            return family(given) == family(declared) and (
                is_hidden or fits(given.item, declared.item, True)
            )
    return family(given) == family(declared) and not (is_item and isinstance(declared, Const))
