"""Primitives in which all the ranks of a job take part. Being opaque, they keep their order."""

from __future__ import annotations

import functools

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


_collective = functools.partial(Primitive, raises=True, reads=True, opaque=True)
# all_reduce(array, "sum" | "mean"): over the ranks.
all_reduce = _collective("all_reduce", _infer_all_reduce, collectives.all_reduce, linear=(0,))
# all_gather(array): the arrays of all the ranks, along a new first axis.
all_gather = _collective(
    "all_gather", lambda x: _like(x, None), collectives.all_gather, linear=(0,)
)
# broadcast(array, root): the array of one rank.
broadcast = _collective("broadcast", _infer_broadcast, collectives.broadcast, linear=(0,))
# These two take no operand, and must not be folded: the same code serves every rank.
own_rank = _collective("own_rank", lambda: INT, collectives.rank)
rank_count = _collective("rank_count", lambda: INT, collectives.size)

# weight_gradients(gradients, weights): marks the place for `data_parallel`. `autodiff` removes it.
weight_gradients = Primitive("weight_gradients", lambda *_: NONE, raises=True, reads=True)
