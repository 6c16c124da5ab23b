"""Primitives in which all the ranks of a job take part."""

from __future__ import annotations

import functools

from anfjit.ir.abi import collectives, shards
from anfjit.ir.errors import AlwaysRaises
from anfjit.ir.prim.views import array_operand, is_index
from anfjit.ir.primitive import Primitive, Result
from anfjit.ir.types.abstract import INT, NONE, Abstract, Array, Tuple
from anfjit.ir.types.values import known_value

__all__ = [
    "all_gather",
    "all_reduce",
    "broadcast",
    "gather_shards",
    "own_rank",
    "rank_count",
    "same_on_all_ranks",
    "scatter_means",
    "weight_gradients",
]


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


def _infer_scatter_means(_: Abstract, *operands: Abstract) -> Abstract:
    arrays = map(array_operand, operands)
    return Tuple(tuple(Array.fresh(x.dtype, (shards.length(x.size or 0),)) for x in arrays))


_in_python = functools.partial(Primitive, raises=True, in_python=True)
_collective = functools.partial(_in_python, reads=True, communicates=True)
# all_reduce(array, "sum" | "mean"): over the ranks.
all_reduce = _collective("all_reduce", _infer_all_reduce, collectives.all_reduce, linear=(0,))
# all_gather(array): the arrays of all the ranks, along a new first axis.
all_gather = _collective(
    "all_gather", lambda x: _like(x, None), collectives.all_gather, linear=(0,)
)
# broadcast(array, root): the array of one rank.
broadcast = _collective("broadcast", _infer_broadcast, collectives.broadcast, linear=(0,))
# These two take no operand, and must not be folded: the same code serves every rank.
own_rank = _in_python("own_rank", lambda: INT, collectives.rank)
rank_count = _in_python("rank_count", lambda: INT, collectives.size)

# gather_shards(what, type, *shards): a tuple of the whole arrays. The ranks compare `what`.
gather_shards = _collective(
    "gather_shards", lambda _, kind, *__: known_value(kind), shards.gather_shards
)
# scatter_means(what, *arrays): a tuple of this rank's shards of their means over the ranks.
scatter_means = _collective("scatter_means", _infer_scatter_means, shards.scatter_means)
# same_on_all_ranks(value, is_store): notes it for the ranks to compare when the step ends.
same_on_all_ranks = _collective("same_on_all_ranks", lambda *_: NONE, shards.same_on_all_ranks)

# weight_gradients(gradients, weights): the gradients, for `data_parallel` to find and average.
weight_gradients = Primitive(
    "weight_gradients", lambda x, _: x, raises=True, reads=True, result=Result.OPERANDS
)
