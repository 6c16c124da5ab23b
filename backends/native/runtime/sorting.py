"""Sorts rows by NumPy's routines, over the thread pool.

Many rows are shared out. Of a long one, each thread copies a range of values to its place, in
order, and sorts it. That gives NumPy's result wherever ties keep their order or are all alike.
"""

from dataclasses import dataclass

import numpy as np
from llvmlite import ir

from anfjit.backends.native.runtime import counting, throttle
from anfjit.backends.native.runtime.builder import I32, I64, Function, Module, Word
from anfjit.backends.native.runtime.parts import address_of
from anfjit.backends.native.runtime.pool import free_threads
from anfjit.ir.abi import sorts
from anfjit.ir.abi.layout import OK, OUT_OF_MEMORY, WORD

_GRAIN = 1 << 12  # elements that repay a hand-over
_LONG = 1 << 16
_SAMPLES = 1024
_MAX_RANGES = 16  # each is a pass over the whole row
_LANES = 32
_DECLINED = -1

# A job. The last two fields are for one long row.
_SOURCE, _TARGET, _LENGTH, _RANGES, _SAMPLE, _JOB_BYTES = range(0, 6 * WORD, WORD)


@dataclass(frozen=True)
class _Sort:
    dtype: np.dtype[np.generic]
    gives_places: bool
    is_stable: bool

    @property
    def result_size(self) -> int:
        return WORD if self.gives_places else self.dtype.itemsize

    @property
    def can_split(self) -> bool:
        if self.dtype.kind == "c" or self.dtype.char == "e":
            return False
        return not self.gives_places or (self.is_stable and self.dtype.itemsize != 2)

    @property
    def bits(self) -> ir.Type:
        return ir.IntType(8 * self.dtype.itemsize)

    def load(self, row: Word, index: Word | int, lanes: int = 1) -> Word:
        kind = {"f": ir.FloatType(), "d": ir.DoubleType()}.get(self.dtype.char, self.bits)
        return row.load(index * self.dtype.itemsize, _in_lanes(kind, lanes))

    def less(self, a: Word, b: Word, lanes: int = 1) -> Word:
        """It is false of a NaN, which so goes to the last range."""
        test = {"f": "fcmp olt", "i": "icmp slt"}.get(self.dtype.kind, "icmp ult")
        return _compare(test, a, b, lanes)

    def link(self, module: Module) -> str:
        symbol = sorts.symbol(self.dtype.name, self.gives_places, self.is_stable)
        module.imports[symbol] = address_of(sorts.routine(symbol))
        return symbol


def _in_lanes(kind: ir.Type, lanes: int) -> ir.Type:
    return ir.VectorType(kind, lanes) if lanes > 1 else kind


def _compare(test: str, a: Word, b: Word, lanes: int) -> Word:
    """In how many lanes the test holds."""
    holds = a.f.compute(str(_in_lanes(ir.IntType(1), lanes)), f"{test} {a.type} {a.name}, {b.name}")
    bits = holds.convert("bitcast", f"i{lanes}").convert("zext", I64)
    return a.f.call("llvm.ctpop.i64", bits) if lanes > 1 else bits


def define(module: Module, method: str, dtype: str) -> None:
    sort = _Sort(np.dtype(dtype), method.endswith("places"), method.startswith("stable"))
    routine, size = sort.link(module), sort.dtype.itemsize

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
            _split_long_rows(f, sort, job, rows)
        grain = f.word(_GRAIN).divide_up(length)
        with f.when(rows < grain * 4):
            f.ret(f.call("sort_rows", job, 0, rows))
        return f.call("anfjit_parallel_for", f.address("sort_rows"), job, rows, grain)

    module.define(order)
    module.define(sort_rows)
    if sort.can_split and size == 1:
        counting.define(module, sort.dtype.kind == "i", sort.gives_places)
    elif sort.can_split:
        _define_ranges(module, sort)
        _define_split(module, sort)
    module.define(entry, f"anfjit_sort_{method}_{dtype}")


def _split_long_rows(f: Function, sort: _Sort, job: Word, rows: Word) -> None:
    """Returns from the function, unless whole rows would keep the threads as busy."""
    threads, is_byte = (
        throttle.limited(f, free_threads(f), throttle.now(f)),
        sort.dtype.itemsize == 1,
    )
    is_worth = job[_LENGTH] >= _LONG
    with f.when(is_worth if is_byte else is_worth & (threads > 1) & (rows < threads * 2)):
        job[_RANGES] = threads.min(_MAX_RANGES)
        with f.range(0, rows):
            row = job[_SOURCE], job[_TARGET], job[_LENGTH], threads
            status = f.variable(f.call("count_sort", *row) if is_byte else f.call("split", job))
            with f.when(status == _DECLINED):
                status.set(f.call("sort_rows", job, 0, 1))
            f.return_if(status != OK, OUT_OF_MEMORY)
            job[_SOURCE] += job[_LENGTH] * sort.dtype.itemsize
            job[_TARGET] += job[_LENGTH] * sort.result_size
        f.ret(OK)


def _define_split(module: Module, sort: _Sort) -> None:
    sort_values = _Sort(sort.dtype, False, False).link(module)

    def split(f: Function, job: Word) -> Word:
        """Declines a row that NumPy gets through in about one pass."""
        job[_SAMPLE] = sample = f.stack(_SAMPLES)
        step, falls = job[_LENGTH] // _SAMPLES, f.variable(0)
        with f.range(0, _SAMPLES) as index:
            # The offset within a step keeps the sample from following a period in the data.
            value = sort.load(job[_SOURCE], index * step + (index * index * 40503 >> 4) % step)
            sample[index * sort.dtype.itemsize] = value
            falls.set(falls + sort.less(value, sort.load(sample, (index - 1).max(0))))
        if sort.is_stable:
            f.return_if((falls == 0) | (falls == _SAMPLES - 1), _DECLINED)
        f.call(sort_values, sample, _SAMPLES, 0, returns=I32)
        # The second is the highest bound of a range or above it, and so no bound is a NaN.
        low, high = (sort.load(sample, _SAMPLES // _MAX_RANGES * k) for k in (1, _MAX_RANGES - 1))
        f.return_if(sort.less(low, high) == 0, _DECLINED)
        return f.call("anfjit_parallel_for", f.address("sort_ranges"), job, job[_RANGES], 1)

    module.define(split)


def _define_ranges(module: Module, sort: _Sort) -> None:
    size = sort.dtype.itemsize

    def sort_range(f: Function, job: Word, own: Word) -> Word:
        source, target, length, ranges = (job[x] for x in (_SOURCE, _TARGET, _LENGTH, _RANGES))
        ranks = ((own + side) * _SAMPLES // ranges for side in (0, 1))
        low, high = (sort.load(job[_SAMPLE], rank.min(_SAMPLES - 1)) for rank in ranks)
        has_low, is_open = (own != 0).choose(1, 0), (own + 1 == ranges).choose(1, 0)
        under_low, under_high, negative_zeros = (f.variable(0) for _ in range(3))

        def count(index: Word, lanes: int) -> None:
            def spread(value: Word) -> Word:
                return value.spread(lanes) if lanes > 1 else value

            values = sort.load(source, index, lanes)
            for total, bound in ((under_low, low), (under_high, high)):
                total.set(total + sort.less(values, spread(bound), lanes))
            if sort.dtype.kind == "f" and not sort.is_stable:
                bits = values.convert("bitcast", _in_lanes(sort.bits, lanes))
                zero = spread(Word(f, str(sort.bits), str(-(1 << (8 * size - 1)))))
                negative_zeros.set(negative_zeros + _compare("icmp eq", bits, zero, lanes))

        with f.range(0, length // _LANES) as vector:
            count(vector * _LANES, _LANES)
        with f.range(length // _LANES * _LANES, length) as index:
            count(index, 1)
        f.return_if(negative_zeros != 0, _DECLINED)  # their order among the zeros would show

        start, stop = under_low * has_low, (is_open != 0).choose(length, under_high)
        slot = f.variable(start)
        with f.range(0, length) as index:  # a slot is overwritten until it is kept
            f.break_if(slot >= stop)
            value = sort.load(source, index)
            target[slot * sort.result_size] = index if sort.gives_places else value
            slot.set(
                slot + ((sort.less(value, high) | is_open) & ~(sort.less(value, low) & has_low))
            )
        f.return_if(slot < stop, _DECLINED)  # another thread has changed the row
        return f.call("order", source, target + start * sort.result_size, stop - start)

    def sort_ranges(f: Function, job: Word, first: Word, end: Word) -> None:
        with f.range(first, end) as own:
            status = f.call("sort_range", job, own)
            f.return_if(status != OK, status)

    module.define(sort_range, is_kernel=True)
    module.define(sort_ranges)
