"""Works out, while compiling, the steps of an `einsum` and the layout of its result."""

from __future__ import annotations

import math
import string
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from anfjit.ir.types.abstract import Array, plain_order
from anfjit.passes.library.registry import compile_time

SMALL = 1024  # terms, up to which all the operands are multiplied out in one nest
UNKNOWN_EXTENT = 100
_MAX_SEARCHED = 5  # operands, whose every order is tried

Labels = tuple[int, ...]  # one for each axis


def _parse(subscripts: str, ranks: Sequence[int]) -> tuple[list[Labels], Labels]:
    """Those of each operand, and of the result."""
    np.einsum(subscripts, *(np.zeros((1,) * rank) for rank in ranks))
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    spare = "".join(chr(256 + place) for place in range(max(hidden)))
    if not arrow:
        counts = Counter(letter for letter in inputs if letter in string.ascii_letters)
        output = "..." + "".join(sorted(letter for letter in counts if counts[letter] == 1))
    terms = [t.replace("...", spare[len(spare) - n :]) for t, n in zip(terms, hidden, strict=True)]
    output = output.replace("...", spare)
    number = list(dict.fromkeys(output + "".join(terms))).index
    return [tuple(map(number, term)) for term in terms], tuple(map(number, output))


def _extents(terms: list[Labels], arrays: Sequence[Array]) -> dict[int, int]:
    found: dict[int, int] = {}
    for term, array in zip(terms, arrays, strict=True):
        for label, extent in zip(term, array.shape, strict=True):
            guess = extent if isinstance(extent, int) else UNKNOWN_EXTENT
            found[label] = max(found.get(label, 1), guess)
    return found


def _path(terms: list[Labels], output: Labels, shapes: Sequence[Any], search: Any) -> list[Any]:
    """For each step, the places of its operands. Its result goes to the end of the list."""
    pairs = ((np.broadcast_to(0.0, shape), list(term)) for shape, term in zip(shapes, terms))
    given: list[Any] = [part for pair in pairs for part in pair]
    return np.einsum_path(*given, list(output), optimize=search)[0][1:]


def _nest(terms: Sequence[Labels], output: Labels) -> tuple[Any, int, int]:
    """For each operand, its axes that run along each loop; and the numbers of loops.

    The loops of the result come first, then those that are summed over.
    """
    loops = list(dict.fromkeys(sum(terms, output)))
    groups = tuple(
        tuple(tuple(axis for axis, own in enumerate(term) if own == loop) for loop in loops)
        for term in terms
    )
    return groups, len(output), len(loops)


def _among(labels: Labels, *others: Any) -> Labels:
    return tuple(own for own in dict.fromkeys(labels) if all(own in other for other in others))


def _product(left: Labels, right: Labels, kept: Labels) -> tuple[Any, Labels] | None:
    """As stacks of matrices: a nest that arranges each operand, and the numbers of batch axes and
    of summed axes. Then the labels of the result. None unless both operands have axes of their own.
    """
    batch = _among(kept, left, right)
    summed = tuple(own for own in _among(left, right) if own not in kept)
    rows, columns = (_among(term, set(kept) - set(batch)) for term in (left, right))
    if not (summed and rows and columns):
        return None
    nests = _nest([left], batch + rows + summed), _nest([right], batch + summed + columns)
    return (*nests, len(batch), len(summed)), batch + rows + columns


@compile_time
def plan(subscripts: str, optimized: bool, *arrays: Array) -> tuple[Any, Any, Any, Any]:
    """The steps, the transposition of what the last one gives, the result's order in memory, and
    the one nest that does it all.

    A step is the places of its operands, those of the others, a nest and a product. One of the last
    two is None.
    """
    terms, output = _parse(subscripts, [array.ndim for array in arrays])
    order, extents = _order(terms, output, arrays, optimized), _extents(terms, arrays)
    whole = _nest(terms, output)
    is_small = math.prod(extents.values()) <= SMALL
    in_memory, steps = tuple(output[axis] for axis in order), []

    def contract(places: tuple[int, ...]) -> None:
        others = tuple(place for place in range(len(terms)) if place not in places)
        needed = in_memory + sum((terms[place] for place in others), ())
        kept = _among(needed, sum((terms[place] for place in places), ()))
        if kept and kept[-1] in terms[places[0]] and len(places) == 2:
            places = places[::-1]  # the second factor's axes come last
        taken, step = [terms[place] for place in places], None
        if len(places) == 2 and not is_small:
            step = _product(taken[0], taken[1], kept)
        labels = step[1] if step else kept if others else output
        steps.append((places, others, None if step else _nest(taken, labels), step and step[0]))
        terms[:] = [*(terms[place] for place in others), labels]

    path = [tuple(range(len(terms)))]
    if len(terms) > 1 and not is_small:
        uses = Counter(label for term in (*terms, output) for label in set(term))
        for place in reversed(range(len(terms))):  # an axis that no other has is summed first
            if any(uses[label] == 1 for label in terms[place]):
                contract((place,))
    if len(terms) > 2 and not is_small:
        search = "optimal" if len(terms) <= _MAX_SEARCHED else "greedy"
        shapes = [[extents[label] for label in term] for term in terms]
        path = _path(terms, output, shapes, (search, sys.maxsize))
    for places in path:
        contract(places)
    return tuple(steps), tuple(map(terms[0].index, output)), order, whole


@compile_time
def takes_factors_out(steps: Any) -> bool:
    """Whether a sum is multiplied by something afterwards."""
    return any(how or nest[1] < nest[2] for *_, nest, how in steps[:-1])


def _order(
    terms: list[Labels], output: Labels, arrays: Sequence[Array], optimized: bool
) -> tuple[int, ...]:
    """NumPy shows it on small arrays of the same layouts, along the path of the real ones."""
    if len(output) < 2 or len(terms) < 2:
        return tuple(range(len(output)))
    extents = _extents(terms, arrays)
    shapes = [
        [1 if extent == 1 else extents[label] for label, extent in zip(term, array.shape)]
        for term, array in zip(terms, arrays, strict=True)
    ]
    given: list[Any] = []
    for term, shape, array in zip(terms, shapes, arrays, strict=True):
        block = np.zeros([min(extents[term[axis]], shape[axis], 2) for axis in array.order])
        given += [block.transpose(np.argsort(array.order)), list(term)]
    try:
        path = optimized and ["einsum_path", *_path(terms, output, shapes, True)]
        strides = np.einsum(*given, list(output), optimize=path).strides
    except ValueError:  # the extents clash, which the steps will report
        return tuple(range(len(output)))
    return tuple(sorted(range(len(output)), key=lambda axis: -strides[axis]))


@compile_time
def has_order(array: Array, order: tuple[int, ...]) -> bool:
    return array.dense and array.order == plain_order(array.shape, order)


@compile_time
def stays_an_array(subscripts: str, unknown: int, *arrays: Any) -> bool:
    """NumPy's optimised full contraction has no dimensions, but is an array if it ends in `@`."""
    shapes = [[unknown if n is None else n for n in array.shape] for array in arrays]
    small = [np.zeros([min(n, 2) if type(n) is int else 2 for n in shape]) for shape in shapes]
    return isinstance(np.einsum(subscripts, *small, optimize=True), np.ndarray)
