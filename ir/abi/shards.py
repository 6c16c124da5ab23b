"""What a shard is, and what the collectives on shards mean.

An array's elements, in C order, are cut into a run for each rank. The runs are equally long, but
for the last ones, which may be shorter or empty. Several arrays travel in one message, in which
each rank has a row.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from anfjit.ir.abi import collectives
from anfjit.ir.types.models import AWAY, Weight


def longest(size: int) -> int:
    return -(-size // collectives.size())


def bounds(size: int, rank: int | None = None) -> tuple[int, int]:
    """Where the shard of a rank, by default this one, starts and stops."""
    start = longest(size) * (collectives.rank() if rank is None else rank)
    return min(start, size), min(start + longest(size), size)


def length(size: int) -> int:
    start, stop = bounds(size)
    return stop - start


def shard_of(weight: Weight) -> Any:
    """Only a step may ask, since only then is the weight sure to be sharded."""
    return vars(weight)[AWAY].own


def _columns(sizes: Sequence[int]) -> Iterator[slice]:
    start = 0
    for size in sizes:
        yield slice(start, start := start + longest(size))


def gather_shards(what: str, result: Any, *own: Any) -> tuple[Any, ...]:
    sizes = [kind.size for kind in result.items]
    row = np.empty(sum(map(longest, sizes)), own[0].dtype)
    for shard, columns in zip(own, _columns(sizes)):
        row[columns][: len(shard)] = shard
    rows = collectives.current_job().gather(row, what)
    return tuple(_whole(rows[:, x], kind) for x, kind in zip(_columns(sizes), result.items))


def _whole(rows: Any, kind: Any) -> Any:
    array = np.ascontiguousarray(rows).reshape(-1)[: kind.size].reshape(kind.shape)
    if not kind.c_contiguous:
        array = array.transpose(kind.order).copy().transpose(np.argsort(kind.order))
    array.flags.writeable = kind.writeable is not False
    return array


def scatter_means(what: str, *arrays: Any) -> tuple[Any, ...]:
    job, sizes = collectives.current_job(), [array.size for array in arrays]
    if len(arrays) == 1 and not sizes[0] % job.size:
        rows = np.ascontiguousarray(arrays[0]).reshape(job.size, -1)
    else:
        rows = np.zeros((job.size, sum(map(longest, sizes))), arrays[0].dtype)
        for array, columns in zip(arrays, _columns(sizes)):
            flat = array.reshape(-1)
            for rank, row in enumerate(rows[:, columns]):
                start, stop = bounds(array.size, rank)
                row[: stop - start] = flat[start:stop]
    row = job.scatter_mean(rows, what)
    return tuple(row[columns][: length(size)] for columns, size in zip(_columns(sizes), sizes))


def same_on_all_ranks(value: Any, is_store: bool) -> None:
    is_array = isinstance(value, np.ndarray)
    data = np.ascontiguousarray(value).data if is_array else repr(value).encode()
    collectives.current_job().note(data, is_store)
