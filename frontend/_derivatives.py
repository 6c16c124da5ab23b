"""Derivatives. Each function here means the same in Python and in compiled code."""

from __future__ import annotations

import copy
import functools
import types
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from anfjit._transformed import transformed
from anfjit.ir.types.markers import TAPE_BYTES, CustomRule, recognised
from anfjit.ir.types.models import Weight

if TYPE_CHECKING:
    from anfjit._typing import Compiled, P, R
    from anfjit.ir.graph import FuncGraph

_Argnums = int | Sequence[int] | None


def _tuple(argnums: Any) -> Any:
    return tuple(argnums) if isinstance(argnums, list | range) else argnums


def _weights(weights: Any) -> Any:
    if weights is None:
        return None
    found = tuple(weights) if isinstance(weights, Iterable) else (None,)
    if not all(isinstance(weight, Weight) for weight in found):
        raise TypeError(
            "`weights` must be a tuple or list of Parameters, as `cell.parameters()` is"
        )
    return found


def _budget(tape_bytes: float) -> int:
    if not 0 < tape_bytes < 2**62:
        raise ValueError(f"tape_bytes must be a positive number of bytes, not {tape_bytes!r}")
    return int(tape_bytes)


@recognised
def grad(
    fn: Callable[P, Any] | FuncGraph,
    argnums: _Argnums = 0,
    weights: Any = None,
    has_aux: bool = False,
    tape_bytes: int = TAPE_BYTES,
) -> Compiled[P, Any]:
    """The function that gives the gradient of `fn`, which returns one real number.

    argnums: the position of the argument to differentiate by, or a tuple of positions
    weights: Parameters to differentiate by. The result is then `(by argnums, by weights)`, or a
        tuple with a gradient per weight if `argnums` is None
    has_aux: `fn` returns `(value, aux)`, and the result is `(gradient, aux)`
    tape_bytes: how much a loop may save for the backward pass before it recomputes instead
    """
    return transformed(
        grad, fn, fn, _tuple(argnums), _weights(weights), has_aux, _budget(tape_bytes)
    )


@recognised
def value_and_grad(
    fn: Callable[P, R] | FuncGraph,
    argnums: _Argnums = 0,
    weights: Any = None,
    has_aux: bool = False,
    tape_bytes: int = TAPE_BYTES,
) -> Compiled[P, tuple[R, Any]]:
    """As `grad`, but the function gives `(what fn returns, gradient)`."""
    return transformed(
        value_and_grad, fn, fn, _tuple(argnums), _weights(weights), has_aux, _budget(tape_bytes)
    )


@recognised
def jacobian(fn: Callable[P, Any] | FuncGraph, argnums: _Argnums = 0) -> Compiled[P, Any]:
    """The function that gives the Jacobian of `fn`, of shape `result.shape + argument.shape`."""
    return transformed(jacobian, fn, fn, _tuple(argnums))


@recognised
def hessian(fn: Callable[P, Any] | FuncGraph, argnums: _Argnums = 0) -> Compiled[P, Any]:
    """The function that gives the second derivatives of `fn`, which returns one real number."""
    return transformed(hessian, fn, fn, _tuple(argnums))


def _compiled(function: Callable[..., Any], fn: Any) -> Any:
    return transformed(functools.partial, fn, function, fn)


@recognised
def jvp(fn: Any, primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
    """`fn(*primals)`, and its derivative in the direction `tangents`."""
    if not all(isinstance(given, tuple | list) for given in (primals, tangents)):
        raise TypeError("jvp takes a tuple of arguments and a tuple of tangents")
    return _compiled(jvp, fn)(tuple(primals), tuple(tangents))


@recognised
def evaluate_for_vjp(fn: Any, primals: tuple[Any, ...]) -> Any:
    return _compiled(evaluate_for_vjp, fn)(primals)


@recognised
def finish_vjp(fn: Any, saved: Any, cotangent: Any) -> Any:
    return _compiled(finish_vjp, fn)(saved, cotangent)


@recognised
def vjp(fn: Any, *primals: Any) -> Any:
    """`fn(*primals)`, and a function from a cotangent of that to a tuple of the arguments'."""
    result, saved = evaluate_for_vjp(fn, primals)
    return result, functools.partial(finish_vjp, fn, saved)


@recognised
def stop_gradient(x: Any) -> Any:
    """A copy of a number, an array or a nest of them, which derivatives take as a constant."""
    return copy.deepcopy(x)


class custom_vjp(CustomRule):
    """A function whose reverse derivative is yours to write, with `defvjp`.

    like: for a result that comes from Python, a function of the same arguments that gives a value
    of its shape and dtype. Without it, the result is taken to be like the first argument.
    """

    def __init__(self, fn: Callable[..., Any], like: Callable[..., Any] | None = None) -> None:
        if not callable(fn):
            raise TypeError(f"a function is needed, not {type(fn).__name__}")
        functools.update_wrapper(self, fn, updated=())
        self.like = like

    def defvjp(self, forward: Callable[..., Any], backward: Callable[..., Any]) -> None:
        """`forward(*args)` gives `(result, residuals)`.

        `backward(residuals, cotangent)` gives a tuple with a cotangent, or None, per argument.
        """
        self.forward, self.backward = forward, backward

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)
