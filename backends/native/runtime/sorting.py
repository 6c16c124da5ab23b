"""Sorts rows by NumPy's routines, over the thread pool.

Many rows are shared out. A long one is dealt into buckets by value, in order, and each bucket is
sorted alone. That gives NumPy's result wherever ties keep their order or cannot be told apart.
"""

from dataclasses import dataclass

import numpy as np
from llvmlite import ir

from anfjit.backends.native.runtime import settings
from anfjit.backends.native.runtime.builder import I32, I64, Function, Module, Word
from anfjit.backends.native.runtime.parts import address_of
from anfjit.ir.abi import sorts
from anfjit.ir.abi.layout import BUFFER_DATA, OK, OUT_OF_MEMORY, WORD

_GRAIN = 1 << 12  # elements that repay a hand-over
_LONG = 1 << 16
_SAMPLES, _BUCKETS, _MAX_CHUNKS = 1024, 256, 32
_LOWEST, _HIGHEST = -(1 << 63), (1 << 63) - 1
_DECLINED = -1

# A job. The fields after the first three are for one long row.
_SOURCE, _TARGET, _LENGTH, _LEVELS, _CHUNKS, _SCRATCH, _JOB_BYTES = range(0, 7 * WORD, WORD)
# Its scratch: the sample, a search tree of splitters, and each chunk's cursor in each bucket.
_TREE = _SAMPLES * WORD
_CURSORS = _TREE + _BUCKETS * WORD


@dataclass(frozen=True)
class _Sort:
    dtype: np.dtype[np.generic]
    gives_places: bool
    is_stable: bool

    @property
    def result_size(self) -> int:
        return WORD if self.gives_places else self.dtype.itemsize

    @property
    def counts(self) -> bool:
        """Whether each value has a bucket of its own."""
        return self.dtype.itemsize == 1

    @property
    def can_split(self) -> bool:
        if self.dtype.kind == "c":
            return False
        return not self.gives_places or (self.is_stable and self.dtype.itemsize != 2)

    def bits(self, row: Word, index: Word) -> Word:
        size = self.dtype.itemsize
        return row.load(index * size, ir.IntType(8 * size))

    def key(self, bits: Word) -> Word:
        """A signed word in the order of the values: NaNs are last, and the two zeros are equal."""
        kind, size = self.dtype.kind, self.dtype.itemsize
        wide = bits if size == WORD else bits.convert("sext" if kind in "if" else "zext", I64)
        if kind != "f":
            return wide ^ _LOWEST if kind == "u" and size == WORD else wide
        magnitude = wide & ((1 << (8 * size - 1)) - 1)
        infinity = int(np.array(np.inf, self.dtype).view(f"i{size}"))
        return (magnitude > infinity).choose(_HIGHEST, (wide < 0).choose(magnitude * -1, magnitude))

    def bucket(self, f: Function, bits: Word, tree: Word, levels: Word) -> Word:
        key = self.key(bits)
        if self.counts:
            return key + (128 if self.dtype.kind == "i" else 0)
        node = f.variable(1)
        with f.range(0, levels):
            node.set(node * 2 + (key > tree[node * WORD]).convert("zext", I64))
        return node - (f.word(1) << levels)


def _link(module: Module, sort: _Sort) -> str:
    symbol = sorts.symbol(sort.dtype.name, sort.gives_places, sort.is_stable)
    module.imports[symbol] = address_of(sorts.routine(symbol))
    return symbol


def define(module: Module, method: str, dtype: str) -> None:
    sort = _Sort(np.dtype(dtype), method.endswith("places"), method.startswith("stable"))
    routine, size = _link(module, sort), sort.dtype.itemsize

    def order(f: Function, values: Word, target: Word, count: Word) -> Word:
        """Sort what `target` holds, which is values or their places."""
        f.return_if(count < 2, OK)
        given = (values, target) if sort.gives_places else (target,)
        return (f.call(routine, *given, count, 0, returns=I32) < I32(0)).choose(OUT_OF_MEMORY, OK)

    def sort_rows(f: Function, job: Word, first: Word, end: Word) -> None:
        length = job[_LENGTH]
        with f.range(first, end) as row:
            source = job[_SOURCE] + row * length * size
            target = job[_TARGET] + row * length * sort.result_size
            if sort.gives_places:
                with f.range(0, length) as index:
                    target[index * WORD] = index
            else:
                f.call("memcpy", target, source, length * size)
            f.return_if(f.call("order", source, target, length) != OK, OUT_OF_MEMORY)

    def entry(f: Function, source: Word, target: Word, rows: Word, length: Word) -> Word:
        f.return_if((rows <= 0) | (length <= 0), OK)
        job = f.stack(_JOB_BYTES // WORD)
        job[_SOURCE], job[_TARGET], job[_LENGTH] = source, target, length
        if sort.can_split:
            with f.when(length >= _LONG):
                _split_rows(f, sort, job, rows)
        grain = f.word(_GRAIN).divide_up(length)
        with f.when(rows < grain * 4):
            f.ret(f.call("sort_rows", job, 0, rows))
        return f.call("anfjit_parallel_for", f.address("sort_rows"), job, rows, grain)

    module.define(order)
    module.define(sort_rows)
    if sort.can_split:
        _define_splitters(module, sort)
        _define_split(module, sort)
    module.define(entry, f"anfjit_sort_{method}_{dtype}")


def _split_rows(f: Function, sort: _Sort, job: Word, rows: Word) -> None:
    """Returns from the function, unless whole rows would keep the threads as busy."""
    shared = f.address(settings.SYMBOL)
    is_nested = shared.atomic_load(settings.POOL_BUSY) != 0
    threads = is_nested.choose(1, shared.atomic_load(settings.THREADS))
    is_worth = rows > 0 if sort.counts else (threads > 1) & (rows < threads * 2)
    with f.when(is_worth):
        job[_CHUNKS] = (threads * 2).min(_MAX_CHUNKS)
        job[_LEVELS] = 8 if sort.counts else f.word(64) - (threads.min(64) - 1).leading_zeros()
        with f.range(0, rows):
            scratch = f.call("anfjit_buffer", job[_CHUNKS] * (_BUCKETS * WORD) + _CURSORS, 1)
            f.return_if(scratch == 0, OUT_OF_MEMORY)
            job[_SCRATCH] = scratch + BUFFER_DATA
            status = f.variable(f.call("split", job))
            f.call("anfjit_release", scratch)
            with f.when(status == _DECLINED):
                status.set(f.call("sort_rows", job, 0, 1))
            f.return_if(status != OK, OUT_OF_MEMORY)
            job[_SOURCE] += job[_LENGTH] * sort.dtype.itemsize
            job[_TARGET] += job[_LENGTH] * sort.result_size
        f.ret(OK)


def _define_splitters(module: Module, sort: _Sort) -> None:
    sort_keys = _link(module, _Sort(np.dtype(np.int64), False, False))

    def choose_splitters(f: Function, job: Word) -> int:
        """Declines a row that NumPy will get through in about one pass."""
        sample, step, rises = job[_SCRATCH], job[_LENGTH] // _SAMPLES, f.variable(0)
        with f.range(0, _SAMPLES) as index:
            # The offset within a step keeps the sample from following a period in the data.
            place = index * step + (index * index * 40503 >> 4) % step
            sample[index * WORD] = key = sort.key(sort.bits(job[_SOURCE], place))
            rises.set(rises + (key >= sample[(index - 1).max(0) * WORD]).choose(1, 0))
        if sort.is_stable:
            f.return_if((rises == _SAMPLES) | (rises == 1), _DECLINED)
        f.call(sort_keys, sample, _SAMPLES, 0, returns=I32)
        quarter = _SAMPLES // 4 * WORD
        f.return_if(sample[quarter] == sample[3 * quarter], _DECLINED)
        with f.range(0, job[_LEVELS]) as level, f.range(0, f.word(1) << level) as across:
            rank = (across * 2 + 1) * _SAMPLES >> level + 1
            sample[((f.word(1) << level) + across) * WORD + _TREE] = sample[rank * WORD]
        return OK

    module.define(choose_splitters)


def _define_split(module: Module, sort: _Sort) -> None:
    size = sort.dtype.itemsize

    def cursors(job: Word, chunk: Word) -> Word:
        return job[_SCRATCH] + _CURSORS + chunk * (_BUCKETS * WORD)

    def define_pass(name: str, stores: bool) -> None:
        def over_chunks(f: Function, job: Word, first: Word, end: Word) -> None:
            source, target, length = job[_SOURCE], job[_TARGET], job[_LENGTH]
            tree, levels = job[_SCRATCH] + _TREE, job[_LEVELS]
            each = length.divide_up(job[_CHUNKS])
            with f.range(first, end) as chunk:
                own = cursors(job, chunk)
                with f.range(chunk * each, (chunk * each + each).min(length)) as index:
                    bits = sort.bits(source, index)
                    cursor = own + sort.bucket(f, bits, tree, levels) * WORD
                    place = cursor[0]
                    cursor[0] = place + 1
                    if stores:  # another thread may have changed the row since it was counted
                        offset = place.min(length - 1) * sort.result_size
                        target[offset] = index if sort.gives_places else bits
                    elif sort.dtype.kind == "f" and not sort.is_stable:
                        negative_zero = ir.IntType(8 * size)(-(1 << (8 * size - 1)))
                        f.return_if(bits == negative_zero, _DECLINED)

        module.define(over_chunks, name)

    def sort_buckets(f: Function, job: Word, first: Word, end: Word) -> None:
        ends = cursors(job, job[_CHUNKS] - 1)
        with f.range(first, end) as bucket:
            start = (bucket == 0).choose(0, ends[(bucket - 1).max(0) * WORD])
            count = ends[bucket * WORD].min(job[_LENGTH]) - start
            status = f.call("order", job[_SOURCE], job[_TARGET] + start * sort.result_size, count)
            f.return_if(status != OK, OUT_OF_MEMORY)

    def split(f: Function, job: Word) -> Word | int:
        def in_threads(name: str, count: Word) -> Word:
            return f.call("anfjit_parallel_for", f.address(name), job, count, 1)

        if not sort.counts:
            f.return_if(f.call("choose_splitters", job) != OK, _DECLINED)
        f.return_if(in_threads("count_chunks", job[_CHUNKS]) != OK, _DECLINED)
        buckets, total = f.word(1) << job[_LEVELS], f.variable(0)
        with f.range(0, buckets) as bucket, f.range(0, job[_CHUNKS]) as chunk:
            cursor = cursors(job, chunk) + bucket * WORD
            count = cursor[0]
            cursor[0] = total
            total.set(total + count)
        in_threads("deal_chunks", job[_CHUNKS])
        return OK if sort.counts else in_threads("sort_buckets", buckets)

    define_pass("count_chunks", stores=False)
    define_pass("deal_chunks", stores=True)
    module.define(sort_buckets)
    module.define(split)
