"""Primitives that change the type of a number."""

from __future__ import annotations

import functools
import warnings
from typing import Any

import numpy as np

from anfjit.ir.errors import AlwaysRaises
from anfjit.ir.prim.elementwise import DType, element_type, may_not_fit, supported
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import SCALAR_TYPES, Abstract, Array, Scalar
from anfjit.ir.types.values import known_value

__all__ = ["as_element", "as_python", "astype"]


def _infer_astype(x: Abstract, dtype: Abstract) -> Abstract:
    target = supported(known_value(dtype))
    element_type(x)
    return Array.fresh(target, x.shape, x.order) if isinstance(x, Array) else Scalar(target)


def _astype(x: Any, dtype: DType) -> Any:
    with warnings.catch_warnings(action="ignore", category=np.exceptions.ComplexWarning):
        return x.astype(dtype) if isinstance(x, np.ndarray) else np.asarray(x).astype(dtype)[()]


def is_checked(source: Scalar, target: DType) -> bool:
    """Whether assigning to an element refuses a value out of range, rather than wrap it."""
    strict = target.kind == "i" or (target.kind == "u" and source.python)
    return strict and not np.can_cast(source.dtype, target)


def _infer_as_element(x: Abstract, dtype: Abstract) -> Abstract:
    source, target = element_type(x), supported(known_value(dtype))
    if source.python and source.dtype.kind == "c" and target.kind in "iuf":
        raise AlwaysRaises(TypeError(f"cannot convert a complex number to {target}"))
    return Scalar(target)


def element_may_not_fit(x: Abstract, dtype: Abstract) -> bool:
    source, target = element_type(x), known_value(dtype)
    if source.python and source.dtype.kind == "i":
        return may_not_fit(x, target)
    return is_checked(source, target)


def _as_element(x: Any, dtype: DType) -> Any:
    cell = np.empty(1, dtype)
    cell[0] = x
    return cell[0]


def _infer_as_python(x: Abstract, kind: Abstract) -> Abstract:
    source, target = element_type(x), known_value(kind)
    if source.python and source.dtype.kind == "c" and target in (int, float):
        raise AlwaysRaises(TypeError(f"cannot convert a complex number to {target.__name__}"))
    return SCALAR_TYPES[target]


def _as_python_raises(x: Abstract, kind: Abstract) -> bool:
    return known_value(kind) is int and not np.can_cast(element_type(x).dtype, np.int64)


_cast = functools.partial(Primitive, is_cast=True, linear=(0,), is_cheap=True)

# astype(x, dtype): a C cast of a number, or of each element into a new array.
astype = _cast(
    "astype", _infer_astype, _astype, reads=True, is_fusible=True, takes_any_storage=True
)
# as_element(number, dtype): the number as `array[i] = number` converts it.
as_element = _cast("as_element", _infer_as_element, _as_element, raises=element_may_not_fit)
# as_python(number, bool | int | float | complex)
as_python = _cast("as_python", _infer_as_python, lambda x, kind: kind(x), raises=_as_python_raises)
