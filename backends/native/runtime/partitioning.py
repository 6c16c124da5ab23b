"""Partitions rows through NumPy's C API, since nothing else reaches its routines.

A call takes the GIL, and NumPy lets go of it while it works. So threads can share out the rows.
"""

import numpy as np

from anfjit.backends.native.runtime import settings
from anfjit.backends.native.runtime.builder import I32, Function, Module, Operand, Word
from anfjit.ir.abi import cpython
from anfjit.ir.abi.layout import BUFFER_DATA, OK, OUT_OF_BOUNDS, OUT_OF_MEMORY, WORD

_WORK_PER_THREAD = 1 << 15  # elements
_INT64 = np.dtype(np.int64).num

# A job.
_SOURCE, _TARGET, _DTYPE, _LENGTH, _RANKS, _RANK_COUNT = range(0, 6 * WORD, WORD)
_GIVES_PLACES, _KEEPS_THE_GIL, _JOB_BYTES = range(6 * WORD, 9 * WORD, WORD)


def define(module: Module) -> None:
    for body in (wrap, call_numpy, partition_rows, anfjit_partition):
        module.define(body)


def wrap(f: Function, dtype: Word, data: Word, ndim: Word, shape: Word) -> Word:
    """An array on the caller's memory. It takes over the reference to its dtype."""
    f.return_if(dtype == 0)
    layout = (ndim.narrow(), shape, 0, data, I32(cpython.WRITEABLE))
    return f.call("PyArray_NewFromDescr", f.address("PyArray_Type"), dtype, *layout, 0)


def call_numpy(
    f: Function, job: Word, data: Word, ndim: Word, shape: Word, places: Word
) -> Operand:
    """Partitions `data` in place, or stores a new reference to the array of places."""
    state = f.call("PyGILState_Ensure", returns=I32)
    dtype = f.call("PyArray_DescrNew", job[_DTYPE])
    with f.when((dtype != 0) & (job[_KEEPS_THE_GIL] != 0)):
        dtype[cpython.DTYPE_FLAGS] |= cpython.NEEDS_THE_GIL
    array = f.call("wrap", dtype, data, ndim, shape)
    integers = f.call("PyArray_DescrFromType", I32(_INT64))
    ranks = f.call("wrap", integers, job[_RANKS], 1, job + _RANK_COUNT)
    with f.when((array != 0) & (ranks != 0)):
        with f.when(job[_GIVES_PLACES] != 0):
            places[0] = f.call("PyArray_ArgPartition", array, ranks, I32(-1), I32(0))
        with f.when(job[_GIVES_PLACES] == 0):
            f.call("PyArray_Partition", array, ranks, I32(-1), I32(0), returns=I32)
    status = f.variable(OK)
    with f.when(f.call("PyErr_Occurred") != 0):
        matches = f.call("PyErr_ExceptionMatches", f.address("PyExc_ValueError")[0], returns=I32)
        status.set((matches != I32(0)).choose(OUT_OF_BOUNDS, OUT_OF_MEMORY))
        f.call("PyErr_Clear")
    f.call("Py_DecRef", array)
    f.call("Py_DecRef", ranks)
    f.call("PyGILState_Release", state)
    return status


def partition_rows(f: Function, job: Word, first: Word, end: Word) -> Operand:
    start, count = first * job[_LENGTH], (end - first) * job[_LENGTH]
    size, places = job[_DTYPE][cpython.DTYPE_ITEMSIZE], f.stack(1)
    source, shape = job[_SOURCE] + start * size, f.stack(2)
    shape[0], shape[WORD] = end - first, job[_LENGTH]
    with f.when(job[_GIVES_PLACES] == 0):
        f.call("memcpy", job[_TARGET] + start * size, source, count * size)
        f.ret(f.call("call_numpy", job, job[_TARGET] + start * size, 2, shape, 0))
    status = f.call("call_numpy", job, source, 2, shape, places)
    f.return_if(status != OK, status)
    f.call("memcpy", job[_TARGET] + start * WORD, places[0][cpython.ARRAY_DATA], count * WORD)
    state = f.call("PyGILState_Ensure", returns=I32)
    f.call("Py_DecRef", places[0])
    f.call("PyGILState_Release", state)
    return OK


def anfjit_partition(
    f: Function,
    source: Word,
    dtype: Word,
    rows: Word,
    ndim: Word,
    shape: Word,
    ranks: Word,
    rank_count: Word,
    gives_places: Word,
    keeps_the_gil: Word,
    out: Word,
) -> Operand:
    """Stores the result's owner in `out`, and then its address. The owner is the caller's to
    release whatever the status, and may then be null."""
    length = shape[(ndim - 1) * WORD]
    job, count = f.stack(_JOB_BYTES // WORD), rows * length
    job[_SOURCE], job[_DTYPE], job[_LENGTH] = source, dtype, length
    job[_RANKS], job[_RANK_COUNT] = ranks, rank_count
    job[_GIVES_PLACES], job[_KEEPS_THE_GIL], out[0] = gives_places, keeps_the_gil, 0
    threads = f.address(settings.SYMBOL).atomic_load(settings.THREADS)
    # A worker that wanted the GIL from this thread would wait for ever.
    threads = (keeps_the_gil != 0).choose(1, threads.min(rows).min(count // _WORK_PER_THREAD))
    with f.when((gives_places != 0) & (threads <= 1) & (count > 0)):
        places = f.stack(1)  # NumPy's own array is the result, which saves a copy
        status = f.call("call_numpy", job, source, ndim, shape, places)
        f.return_if(status != OK, status)
        out[WORD] = places[0][cpython.ARRAY_DATA]
        state = f.call("PyGILState_Ensure", returns=I32)
        out[0] = f.call("anfjit_hold", places[0])
        f.call("PyGILState_Release", state)
        f.ret((out[0] == 0).choose(OUT_OF_MEMORY, OK))
    size = (gives_places != 0).choose(WORD, dtype[cpython.DTYPE_ITEMSIZE])
    out[0] = owner = f.call("anfjit_buffer", count * size, 0)
    f.return_if(owner == 0, OUT_OF_MEMORY)
    out[WORD] = job[_TARGET] = owner + BUFFER_DATA
    f.return_if(count == 0, OK)
    with f.when(threads <= 1):
        f.ret(f.call("partition_rows", job, 0, rows))
    # Few chunks, since each waits for the GIL, which a busy thread keeps for milliseconds.
    grain = rows.divide_up(threads * 2)
    return f.call("anfjit_parallel_for", f.address("partition_rows"), job, rows, grain)
