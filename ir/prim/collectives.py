"""Primitives in which all the ranks of a job take part. Being opaque, they keep their order."""

from __future__ import annotations

from anfjit.ir.abi import collectives
from anfjit.ir.errors import AlwaysRaises
from anfjit.ir.prim.views import array_operand, is_index
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import INT, NONE, Abstract, Array
from anfjit.ir.types.values import known_value

__all__ = ["all_gather", "all_reduce", "broadcast", "own_rank", "rank_count", "weight_gradients"]


def _like(x: Abstract, *lead: None) -> Array:
    return Array.fresh(array_operand(x).dtype, (*lead, *array_operand(x).shape))


def _infer_all_reduce(x: Abstract, operation: Abstract) -> Abstract:
    try:
        collectives.check_reduction(array_operand(x).dtype, known_value(operation))
    except (TypeError, ValueError) as error:
        raise AlwaysRaises(error.with_traceback(None)) from None
    return _like(x)


def _infer_broadcast(x: Abstract, root: Abstract) -> Abstract:
    if not is_index(root):
        raise AlwaysRaises(TypeError("the root of a broadcast must be an integer"))
    return _like(x)


_SHARED = {"raises": True, "reads": True, "opaque": True}
# all_reduce(array, "sum" | "mean"): over the ranks.
all_reduce = Primitive("all_reduce", _infer_all_reduce, collectives.all_reduce, **_SHARED)  # type: ignore[arg-type]
# all_gather(array): the arrays of all the ranks, along a new first axis.
all_gather = Primitive("all_gather", lambda x: _like(x, None), collectives.all_gather, **_SHARED)  # type: ignore[arg-type]
# broadcast(array, root): the array of one rank.
broadcast = Primitive("broadcast", _infer_broadcast, collectives.broadcast, **_SHARED)  # type: ignore[arg-type]
# These two take no operand, and must not be folded: the same code serves every rank.
own_rank = Primitive("own_rank", lambda: INT, collectives.rank, **_SHARED)  # type: ignore[arg-type]
rank_count = Primitive("rank_count", lambda: INT, collectives.size, **_SHARED)  # type: ignore[arg-type]

# weight_gradients(gradients, weights): marks the place for `data_parallel`. `autodiff` removes it.
weight_gradients = Primitive("weight_gradients", lambda *_: NONE, raises=True, reads=True)
