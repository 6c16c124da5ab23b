"""Write docs/numpy.md, the table of the NumPy functions that compile, from the library itself."""

from __future__ import annotations

import inspect
from pathlib import Path

import numpy as np

from anfjit.passes.library.numpy.listing import Entry, numpy_entries
from anfjit.passes.library.registry import RuleKind

PAGE = Path(__file__).resolve().parent.parent / "docs" / "numpy.md"

HEAD = """\
# NumPy

{count} functions and methods compile under `strict=True`. An alias, or a method with the name of
a function, is not counted again; nor are attributes and classes.
`python tools/list_supported.py` writes this page from the library.

Arrays may hold booleans, integers, `float16`, `float32`, `float64`, `complex64` or `complex128`, in
any layout. [Dates, records and other data](data.md) have a page of their own. A call with a
parameter that is not listed, or with a dtype or mode that the function does not cover, is left to
Python, or is a `CompileError` under `strict=True`.

A shape, axes or an index may be a list if its length follows from ranks alone, as that of
`list(x.shape)`, `list(range(x.ndim))` or `[1] * (x.ndim - 1)` does, and it goes nowhere but to
NumPy and `tuple`. Stores to it must stand in the block that makes it.

The functions of `np.random`, such as `np.random.rand`, are listed as the methods of `RandomState`
that they are. They share their state with Python.

## Differences

- A new array has NumPy's memory order, but it is contiguous even where NumPy returns a view with
  gaps of a private array: `nonzero`, `unravel_index`, `eig` and `eigvals`. `qr` in the mode "raw"
  and a zeroth `matrix_power` may have another order. This shows in `.strides`, `.flags` and
  `order="K"`, and in whether a later `reshape` copies.
- `as_strided` leaves compiled code if the view is unaligned or reaches outside its operand. As in
  NumPy, an assignment to a view whose elements coincide has no defined result.
- Of a complex result with an infinite or NaN part, the other part and the signs may differ.
- `convolve` and `correlate` add their terms in order, where NumPy calls BLAS.
- `ufunc.at` reads its second operand before it writes, even if the two overlap.
- `broadcast_to` raises `ValueError` beyond 2**48 elements.
- Messages of exceptions are worded differently, and no `RuntimeWarning` is given. Under
  `strict=True` every `axis` may be a `bool`.

## Ufuncs

These take `out`, `where` (with `out`), `dtype` and `casting`. So do [SciPy's](scipy.md).

{ufuncs}

## Functions and methods

| Name | Parameters |
|---|---|
{functions}

## Attributes, index helpers and classes

{others}
"""


def _is_elementwise(entry: Entry) -> bool:
    return isinstance(entry.target, np.ufunc) and entry.rule.kind is RuleKind.MACRO


def _row(entry: Entry) -> str:
    parameters = list(inspect.signature(entry.rule.function).parameters.values())
    hidden = (entry.rule.kind is RuleKind.MACRO) + entry.spelling.startswith(".")
    names = ["*" * (p.kind is p.VAR_POSITIONAL) + p.name for p in parameters[hidden:]]
    shown = [name for name, p in zip(names, parameters[hidden:]) if p.kind is not p.VAR_KEYWORD]
    return f"| `{entry.name}` | {', '.join(f'`{name}`' for name in shown)} |"


def render() -> str:
    entries = numpy_entries()
    functions = [entry for entry in entries if entry.is_function]
    return HEAD.format(
        count=len({entry.identity for entry in functions}),
        ufuncs=", ".join(f"`{entry.name}`" for entry in functions if _is_elementwise(entry)),
        functions="\n".join(_row(entry) for entry in functions if not _is_elementwise(entry)),
        others=", ".join(f"`{entry.name}`" for entry in entries if not entry.is_function),
    )


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
