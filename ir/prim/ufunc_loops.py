"""The primitive that calls the inner loop of any ufunc."""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum, auto
from typing import Any

import numpy as np

from anfjit.ir.abi import ufuncs
from anfjit.ir.errors import CompileError
from anfjit.ir.prim.elementwise import element_type, supported
from anfjit.ir.primitive import Primitive
from anfjit.ir.types import shapes
from anfjit.ir.types.abstract import Abstract, Array, Scalar, Tuple
from anfjit.ir.types.values import known_value

__all__ = ["ufunc_loop"]


class Errors(StrEnum):
    """Whether a loop may take the GIL to raise an exception or to warn."""

    NEVER = auto()
    RARELY = auto()
    BY_THREAD = auto()  # as the calling thread's settings say, so it must run there


def loop_of(ufunc: np.ufunc, operands: Sequence[Abstract]) -> tuple[int, Any]:
    inputs = [element_type(operand).dtype for operand in operands]
    if (found := ufuncs.loop_for(ufunc, inputs)) is None:
        listed = ", ".join(map(str, inputs))
        raise CompileError(f"cannot compile `{ufunc.__name__}`: it has no plain loop for {listed}")
    return found


def _infer(ufunc: Abstract, _errors: Abstract, *operands: Abstract) -> Abstract:
    dtypes = map(supported, loop_of(known_value(ufunc), operands)[1])
    shape = shapes.broadcast(shapes.shapes_of(operands))
    order = shapes.result_order(operands, len(shape))
    kinds = [Array.fresh(dtype, shape, order) if shape else Scalar(dtype) for dtype in dtypes]
    return kinds[0] if len(kinds) == 1 else Tuple(tuple(kinds))


def _raises(_ufunc: Abstract, errors: Abstract, *operands: Abstract) -> bool:
    return known_value(errors) != Errors.NEVER or shapes.may_mismatch(shapes.shapes_of(operands))


# ufunc_loop(ufunc, a value of `Errors`, *operands): the operands have the dtypes of one of its
# loops. Several results come as a tuple.
ufunc_loop = Primitive(
    "ufunc_loop",
    _infer,
    lambda ufunc, _, *operands: ufunc(*operands),
    raises=_raises,
    reads=True,
    needs_address=True,
    cost=100,
)
