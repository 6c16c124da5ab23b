"""`grad`, `value_and_grad`, `jvp`, `vjp` and `stop_gradient`, on trees."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import DerivativeError
from anfjit.ir.types.abstract import Marker
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.markers import TAPE_BYTES
from anfjit.ir.types.models import Weight
from anfjit.passes.library.autodiff.levels import check_input, check_scalar_output, differentiated
from anfjit.passes.library.autodiff.trees import copy_of, like, shape_of, tree_map
from anfjit.passes.library.meta import dtype_of, is_constant, kind, unrolled, unsupported
from anfjit.passes.library.numpy.common import each, picked, replaced
from anfjit.passes.library.registry import compile_time, expands


@compile_time
def positions(argnums: Any, count: int) -> tuple[int, ...]:
    given = argnums if isinstance(argnums, tuple) else (argnums,)
    if not given or not all(isinstance(n, int | np.integer) for n in given):
        raise DerivativeError(f"argnums must be an integer or a tuple of them, not {argnums!r}")
    if not all(-count <= n < count for n in given):
        raise DerivativeError(f"argnums={argnums}, but the call has {count} positional arguments")
    found = tuple(int(n) % count for n in given)
    if len(set(found)) < len(found):
        raise DerivativeError(f"argnums={argnums} names an argument twice")
    return found


@compile_time
def _constant(option: Any) -> Any:
    return option


@compile_time
def _check_argument(what: str) -> None:
    if what not in (
        Kind.NUMBER,
        Kind.ARRAY,
        Kind.TUPLE,
        Kind.LIST,
        Kind.SEQUENCE,
        Kind.DICT,
        Kind.INSTANCE,
        Kind.OBJECT,
    ):
        raise DerivativeError(
            "cannot differentiate with respect to an argument with no numbers",
            hint="for a cell or a parameter, give argnums=None and weights=cell.parameters()",
        )


def chosen(args: Any, places: Any) -> Any:
    for place in places:
        _check_argument(kind(args[place]))
    return picked(args, places)


def with_chosen(args: Any, places: Any, values: Any) -> Any:
    for own in unrolled(len(places)):
        args = replaced(args, places[own], values[own])
    return args


def as_asked(argnums: Any, per_argument: Any) -> Any:
    return per_argument if kind(argnums) == Kind.TUPLE else per_argument[0]


def _is_inexact(leaf: Any) -> bool:
    return dtype_of(leaf).kind in "fc"


def _sink(leaf: Any) -> Any:
    check_input(leaf)
    return np.empty_like(leaf) if kind(leaf) == Kind.ARRAY else np.empty((), dtype_of(leaf))


def _tracked(leaf: Any, partner: Any) -> Any:
    return prim.track(partner, leaf)


def _tracked_with_tangent(leaf: Any, tangent: Any) -> Any:
    if shape_of(tangent) != shape_of(check_input(leaf)):
        raise ValueError("a tangent does not have the shape of its argument")
    if dtype_of(tangent).kind == "c" and dtype_of(leaf).kind != "c":
        raise TypeError("a real argument cannot have a complex tangent")
    return prim.track(tangent, leaf)


def _seeded(leaf: Any, cotangent: Any) -> None:
    if shape_of(cotangent) != shape_of(leaf):
        raise ValueError("a cotangent does not have the shape of its result")
    if _is_inexact(leaf):
        prim.seed(leaf, cotangent)


def _tangent(leaf: Any) -> Any:
    if not _is_inexact(leaf):
        return np.zeros(leaf.shape) if kind(leaf) == Kind.ARRAY else 0.0
    return prim.tangent(leaf) if kind(leaf) == Kind.ARRAY else type(leaf)(prim.tangent(leaf))


@compile_time
def _distinct(weights: Any) -> Any:
    """Each weight once, and where each of those given is among them."""
    if not all(isinstance(weight, Weight) for weight in weights):
        raise DerivativeError("`weights` must hold Parameters, as `cell.parameters()` does")
    distinct = {id(weight): weight for weight in weights}
    return tuple(distinct.values()), tuple([*distinct].index(id(weight)) for weight in weights)


def _weight_sink(weight: Any) -> Any:
    return _sink(weight.value)


def _pull_scalar(
    fn: Any, has_aux: Any, places: Any, sinks: Any, weights: Any, args: Any, kwargs: Any
) -> Any:
    for weight, sink in zip(weights, sinks[1]):
        prim.track_weight(sink, weight.value)
    inputs = tree_map(_tracked, picked(args, places), sinks[0])
    result = fn(*with_chosen(args, places, inputs), **kwargs)
    _seeded(check_scalar_output(result, has_aux), 1.0)
    return result


def _value_and_gradient(options: Any, /, *args: Any, **kwargs: Any) -> Any:
    fn, argnums, has_aux, tape_bytes, given = options
    places = () if argnums is None and given is not None else positions(argnums, len(args))
    inputs = chosen(args, places)
    weights, order = _distinct(() if given is None else given)
    sinks = tree_map(_sink, inputs), each(_weight_sink, weights)
    operands = fn, _constant(has_aux), places, sinks, weights, args, kwargs
    result = differentiated("reverse", False, _constant(tape_bytes), _pull_scalar, *operands)
    by_weights = picked(prim.weight_gradients(sinks[1], weights) if weights else (), order)
    if argnums is None:
        return result, by_weights
    by_arguments = as_asked(argnums, tree_map(like, inputs, sinks[0]))
    return result, by_arguments if given is None else (by_arguments, by_weights)


def _gradient(options: Any, /, *args: Any, **kwargs: Any) -> Any:
    result, gradient = _value_and_gradient(options, *args, **kwargs)
    return (gradient, result[1]) if options[2] else gradient


def _options(fn: Any, argnums: Any, weights: Any, has_aux: Any, tape_bytes: Any) -> Any:
    if weights is not None and not is_constant(weights):
        unsupported("`weights` that are known only at run time; give a tuple of Parameters")
    if isinstance(weights, Weight):
        raise TypeError("`weights` must be a tuple or list of Parameters")
    return fn, argnums, has_aux, tape_bytes, None if weights is None else tuple(weights)


@expands(Marker("value_and_grad"))
def value_and_grad(
    fn: Any,
    argnums: Any = 0,
    weights: Any = None,
    has_aux: Any = False,
    tape_bytes: Any = TAPE_BYTES,
) -> Any:
    return prim.partial(_value_and_gradient, _options(fn, argnums, weights, has_aux, tape_bytes))


@expands(Marker("grad"))
def grad(
    fn: Any,
    argnums: Any = 0,
    weights: Any = None,
    has_aux: Any = False,
    tape_bytes: Any = TAPE_BYTES,
) -> Any:
    return prim.partial(_gradient, _options(fn, argnums, weights, has_aux, tape_bytes))


def _push(fn: Any, primals: Any, tangents: Any) -> Any:
    result = fn(*tree_map(_tracked_with_tangent, primals, tangents))
    return result, tree_map(_tangent, result)


def push_forward(fn: Any, primals: Any, tangents: Any, runs_again: bool) -> Any:
    return differentiated("forward", runs_again, None, _push, fn, primals, tangents)


@expands(Marker("jvp"))
def jvp(fn: Any, primals: Any, tangents: Any) -> Any:
    if kind(primals) != Kind.TUPLE or kind(tangents) != Kind.TUPLE:
        raise TypeError("jvp takes a tuple of arguments and a tuple of tangents")
    return push_forward(fn, primals, tangents, False)


def _pull(fn: Any, sinks: Any, primals: Any, cotangent: Any) -> Any:
    result = fn(*tree_map(_tracked, primals, sinks))
    tree_map(_seeded, result, cotangent)
    return result


def pull_back(fn: Any, primals: Any, cotangent: Any) -> Any:
    sinks = tree_map(_sink, primals)
    result = differentiated("reverse", True, TAPE_BYTES, _pull, fn, sinks, primals, cotangent)
    return result, tree_map(like, primals, sinks)


@expands(Marker("evaluate_for_vjp"))
def evaluate_for_vjp(fn: Any, primals: Any) -> Any:
    """The result, and copies of it and of the arguments that the caller cannot change."""
    result = fn(*tree_map(copy_of, tree_map(check_input, primals)))
    return result, tree_map(copy_of, (result, primals))


def _check_unchanged(now: Any, before: Any) -> None:
    if not np.allclose(now, before, 1e-4, 1e-4 * np.max(np.abs(now), initial=0), True):
        raise RuntimeError("the function gives another result than it did when `vjp` was called")


@expands(Marker("finish_vjp"))
def finish_vjp(fn: Any, saved: Any, cotangent: Any) -> Any:
    result, gradients = pull_back(fn, saved[1], cotangent)
    tree_map(_check_unchanged, result, saved[0])
    return gradients


@expands(Marker("vjp"))
def vjp(fn: Any, *primals: Any) -> Any:
    result, saved = evaluate_for_vjp(fn, primals)
    return result, prim.partial(finish_vjp, fn, saved)


def _stopped(leaf: Any) -> Any:
    stopped = prim.stop_gradient(leaf)
    return np.asarray(stopped) if kind(leaf) == Kind.ARRAY else stopped


@expands(Marker("stop_gradient"))
def stop_gradient(x: Any) -> Any:
    return tree_map(_stopped, x)
