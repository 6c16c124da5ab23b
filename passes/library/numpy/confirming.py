"""Asks NumPy itself about a call that the library finds certain to fail.

NumPy takes more forms of argument than the library knows, such as a float for a count. The
library's error for one of those is not the program's.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import LeavesNativeRange
from anfjit.ir.graph import CNode, all_nodes
from anfjit.ir.prim.elementwise import sample
from anfjit.ir.types.abstract import NEVER, Abstract, Array, Container, Scalar, Tuple, parts_of
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import is_known, known_value
from anfjit.passes.library.meta import class_of
from anfjit.passes.library.numpy.overrides import is_array_method

_LARGE, _LARGEST = 1 << 16, 1 << 28  # elements of a sample
_FOR_ODD_FORMS = {TypeError, AttributeError}


class _NoSample(Exception):
    pass


def is_doubtful(
    function: Any,
    kinds: Sequence[Abstract],
    keywords: Sequence[str],
    ours: set[type],
    if_unsure: bool,
) -> bool:
    """Whether the function may well work, though the library's code always raises one of `ours`."""
    if any(NEVER in parts_of(kind) for kind in kinds):  # a list is empty, at least so far
        return False
    if LeavesNativeRange in ours:  # which claims nothing
        return False
    try:
        if not _is_pure(function):
            raise _NoSample
        given, count = list(map(_sample, kinds)), len(kinds) - len(keywords)
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            function(*given[:count], **dict(zip(keywords, given[count:])))
    except Exception as error:
        is_confirmed = any(issubclass(own, type(error)) for own in ours)
        return if_unsure and not is_confirmed and not ours.isdisjoint(_FOR_ODD_FORMS)
    return True


def raised_by(code: list[CNode]) -> set[type]:
    nodes = [*code, *(inner for node in code for own in node.graphs for inner in all_nodes(own))]
    raised = (node.inputs[1].type for node in nodes if node.callee is prim.raise_)
    return {class_of(kind) for kind in raised if is_known(kind) or isinstance(kind, Tuple)}


def _is_pure(function: Any) -> bool:
    package, *rest = str(getattr(function, "__module__", "")).split(".")
    is_ours = package in ("numpy", "scipy") and not {"random", "stats"} & {*rest}
    return is_ours or type(function) is np.ufunc or is_array_method(function)


def _sample(kind: Abstract) -> Any:
    """A value of the type, such that NumPy runs none of the user's code."""
    match kind:
        case Array(aligned=True):
            return _array(kind)
        case Scalar(extent=extent):
            return sample(kind) if extent is None else 2
        case Tuple(kind=Kind.TUPLE, items=items):
            return tuple(map(_sample, items))
        case Container(kind=Kind.LIST | Kind.SEQUENCE, item=item):
            return class_of(kind)([_sample(item)] * 2)
        case _ if is_known(kind) and _is_plain(value := known_value(kind)):
            return value
    raise _NoSample


def _array(kind: Array) -> Any:
    """A large one is of zeros, which take no memory unless the call gets as far as writing."""
    extents = [n if isinstance(n := kind.shape[axis], int) else 2 for axis in kind.order]
    if (size := math.prod(extents)) > _LARGEST:
        raise _NoSample
    block = (np.ones if size < _LARGE else np.zeros)((*extents, 2 - kind.dense), kind.dtype)
    array = block[..., 0].transpose([kind.order.index(axis) for axis in range(kind.ndim)])
    array.flags.writeable = kind.writeable is not False
    return array


def _is_plain(value: Any) -> bool:
    cls = value if isinstance(value, type) else type(value)
    home = cls.__module__.partition(".")[0]
    return home in ("builtins", "numpy") and (isinstance(value, type) or not callable(value))
