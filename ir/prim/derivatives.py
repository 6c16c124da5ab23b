"""Primitives that ask for derivatives. The `autodiff` pass removes all but `stop_gradient`."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from anfjit.ir.prim.elementwise import Elementwise, Signature, element_type
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import NONE, Abstract, Array, Scalar, native

__all__ = [
    "custom_rule",
    "differentiate",
    "hold",
    "seed",
    "stop_gradient",
    "tangent",
    "track",
    "track_weight",
    "with_derivative",
]


_marker = functools.partial(Primitive, reads=True, takes_any_storage=True)


def _copy_of(x: Abstract, *_: Abstract) -> Abstract:
    return (
        Array.fresh(native(x.dtype), x.shape, x.order) if isinstance(x, Array) else element_type(x)
    )


def _tangent_of(y: Abstract) -> Abstract:
    return _copy_of(y) if isinstance(y, Array) else Scalar(element_type(y).dtype)


def _held(x: Abstract) -> Abstract:
    """Wide enough for both `x` and a copy of it."""
    return replace(x, writeable=None) if isinstance(x, Array) and not x.writeable else x


def _same(x: Scalar) -> Signature:
    return Signature((x.dtype,), x.dtype, x.python)


def _copy(x: Any) -> Any:
    return x.copy(order="K")[()] if isinstance(x, np.ndarray) else x


# stop_gradient(x): a copy, which every derivative takes as a constant.
stop_gradient = Elementwise(
    "stop_gradient", evaluate=_copy, scalar=lambda x: x, resolve=_same, derivative=(None,)
)

# differentiate("forward" | "reverse", runs_again, tape_bytes): says how the function in which it
# stands is to be transformed. One that `runs_again` must leave no trace outside itself.
differentiate = Primitive("differentiate", lambda *_: NONE, raises=True)
# track(partner, x): a copy of x, as an input. The partner holds its tangent, or takes its gradient.
track = _marker("track", lambda _, x: _copy_of(x), writes=True)
# track_weight(sink, weight): as `track`, and all the function's reads of the weight get the result.
track_weight = _marker("track_weight", track.infer, writes=True)
# seed(y, cotangent): names an output, in reverse mode.
seed = _marker("seed", lambda *_: NONE, raises=True)
# tangent(y): the tangent of an output, in forward mode.
tangent = _marker("tangent", _tangent_of, raises=True)
# custom_rule(backward, outputs, inputs): the tuple of outputs. The region `backward` maps their
# cotangents to a tuple with those of the inputs.
custom_rule = Primitive("custom_rule", raises=True)

# The pass itself writes these two, when it applies a rule of the library.
# hold(x): a copy that is constant to the derivative now being taken, but not to outer ones.
hold = _marker("hold", _held, is_cheap=True)
# with_derivative(y, z): a copy of y that changes as z does.
with_derivative = _marker("with_derivative", lambda y, _: y, linear=(1,), is_cheap=True)
