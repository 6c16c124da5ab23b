"""Calls through Numba's signatures, which cast. All of this also runs in CPython."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from anfjit.ir.types.abstract import Marker
from anfjit.ir.types.numba import ANYTHING, NOTHING, Form
from anfjit.passes.library.meta import unrolled
from anfjit.passes.library.registry import compile_time, expands

_SAME_KIND, _SAFE, _UNSAFE = 1, 100, 10_000  # what a conversion counts against a signature


def cast(x: Any, dtype: Any) -> Any:
    """As C does: an integer wraps."""
    return np.asarray(_low_bits(x) if type(x) is int and dtype.kind in "iu" else x).astype(dtype)[
        ()
    ]


def _low_bits(x: int) -> int:
    return (x + 2**63) % 2**64 - 2**63


@expands(_low_bits)
def _all_bits(x: int) -> int:
    return x


def caster(dtype: np.dtype[Any]) -> Callable[..., Any]:
    """What the name of a type does to a number."""

    def convert(x: Any, /, *, to: Any = dtype) -> Any:  # the disk cache sees a default
        return cast(x, to)

    return convert


def is_number(x: Any) -> bool:
    return isinstance(x, (int, float, complex, np.number, np.bool_))


def form_of(x: Any) -> Any:
    if isinstance(x, np.ndarray):
        return "array", x.dtype, x.ndim
    if is_number(x):
        return "number", np.dtype(type(x))
    if type(x) is tuple:
        return ("tuple",) + forms_of(x)
    return NOTHING if x is None else ANYTHING


def forms_of(items: Any) -> Any:
    forms: Any = ()
    for x in items:
        forms += (form_of(x),)
    return forms


def _cost(given: Form, wanted: Form) -> float:
    if wanted[0] == "optional":
        return 0 if given == NOTHING else _cost(given, wanted[1])
    if given == wanted or wanted == ANYTHING:
        return 0
    if given[0] == wanted[0] == "tuple":
        return _total_cost(given[1:], wanted[1:])
    if given[0] != "number" or wanted[0] != "number" or given[1].kind == "c" != wanted[1].kind:
        return np.inf
    if not np.can_cast(given[1], wanted[1]):
        return _UNSAFE
    return _SAME_KIND if given[1].kind == wanted[1].kind else _SAFE


def _total_cost(given: Form, wanted: Form) -> float:
    return sum(map(_cost, given, wanted)) if len(given) == len(wanted) else np.inf


@compile_time
def _closest(signatures: tuple[Form, ...], given: Form) -> Form:
    best = min(signatures, key=lambda own: _total_cost(given, own[1:]))
    if _total_cost(given, best[1:]) == np.inf:
        listed = ", ".join(map(_spelling, given))
        raise TypeError(f"No matching definition for argument type(s) {listed}")
    return best


def _spelling(form: Form) -> str:
    if form[0] == "array":
        return f"{form[1]}[{', '.join(':' * form[2])}]"
    return str(form[1] if form[0] == "number" else form[0])


def call(function: Any, signatures: Any, *arguments: Any) -> Any:
    """What Numba gives to Python."""
    return boxed(typed_call(function, signatures, *arguments))


def typed_call(function: Any, signatures: Any, *arguments: Any) -> Any:
    chosen = _closest(signatures, forms_of(arguments))
    return _converted(function(*_converted(arguments, ("tuple",) + chosen[1:])), chosen[0])


def _converted(x: Any, form: Any) -> Any:
    if form[0] == "number":
        if not is_number(x):
            raise TypeError("the function's result is not a number, as its signature says")
        return widened(cast(x, form[1]), True)
    if form[0] == "optional":
        return None if x is None else _converted(x, form[1])
    if form[0] != "tuple":
        return x
    if len(x) != len(form) - 1:
        raise TypeError("the function's result has another length than its signature says")
    items: Any = ()
    for place in unrolled(len(form) - 1):
        items += (_converted(x[place], form[place + 1]),)
    return items


def widened(x: Any, to_python: bool) -> Any:
    """Numba computes with a narrow integer in 64 bits. Python's numbers check for zero divisors."""
    if x.dtype.kind in "iu" and x.dtype != np.uint64:
        return int(x) if to_python else np.int64(x)
    is_usual = x.dtype == np.float64 or x.dtype == np.complex128 or x.dtype.kind == "b"
    return x.item() if to_python and is_usual else x


def boxed(x: Any) -> Any:
    if type(x) is not tuple:
        return x.item() if isinstance(x, np.generic) else x
    items: Any = ()
    for item in x:
        items += (boxed(item),)
    return items


@expands(Marker("typed.List"))
def _typed_list(items: Any = None, /) -> Any:
    return [] if items is None else list(items)


@expands(Marker("typed.Dict"))
def _typed_dict(items: Any = None, /) -> Any:
    return {} if items is None else dict(items)
