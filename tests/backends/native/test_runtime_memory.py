"""Refs are counted and freed, and arrays boxed from them behave as NumPy's own."""

import ctypes
import gc
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from anfjit.backends.native import runtime
from anfjit.backends.native.engine import runtime_address
from anfjit.ir.abi import layout
from anfjit.ir.abi.layout import BOX_WHOLE, BOX_WRITEABLE, BUFFER_DATA

I64 = ctypes.c_int64
F64 = np.dtype(np.float64)


def call(name, *arguments):
    """Call without the GIL."""
    prototype = ctypes.CFUNCTYPE(I64, *[I64] * len(arguments))
    return prototype(runtime_address(f"anfjit_{name}"))(*arguments)


def call_for_object(name, *arguments):
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, *[I64] * len(arguments))
    return prototype(runtime_address(f"anfjit_{name}"))(*arguments)


def word(address):
    return I64.from_address(address)


def hold(value):
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return call("hold", id(value))


def box(owner, data, shape, strides, flags):
    shape, strides = np.array(shape, np.int64), np.array(strides, np.int64)
    layout = (len(shape), shape.ctypes.data, strides.ctypes.data)
    return call_for_object("box_array", owner, data, id(F64), *layout, flags)


def box_whole(buffer):
    return box(buffer, buffer + BUFFER_DATA, (2, 3), (24, 8), BOX_WHOLE | BOX_WRITEABLE)


def box_column(buffer, flags=BOX_WRITEABLE):
    return box(buffer, buffer + BUFFER_DATA + 8, (2,), (24,), flags)


@pytest.fixture(autouse=True)
def nothing_leaks():
    gc.collect()
    gc.collect()  # or what earlier tests have left could go meanwhile
    before = runtime.live_allocations()
    yield
    assert runtime.live_allocations() == before


@pytest.mark.parametrize("size", [0, 1, 1000, 65535, 65536, 100_001, 5 << 20])
def test_buffers_are_aligned_and_zeroed_even_when_reused(size):
    for _ in range(3):
        buffer = call("buffer", size, 1)
        assert (buffer + BUFFER_DATA) % 64 == 0
        assert ctypes.string_at(buffer + BUFFER_DATA, size) == bytes(size)
        ctypes.memset(buffer + BUFFER_DATA, 0xFF, size)
        call("release", buffer)


@pytest.mark.parametrize("size", [-1, -(2**63), 2**55, 2**63 - 1])
def test_an_impossible_buffer_is_null(size):
    assert call("buffer", size, 0) == 0


def test_a_large_block_is_reused_and_a_full_pool_keeps_working():
    buffers = [call("buffer", 6 << 20, 0) for _ in range(100)]
    for buffer in buffers:
        call("release", buffer)
    again = call("buffer", (6 << 20) - 100, 0)
    assert again == buffers[-1]
    call("release", again)


def test_threads_never_get_the_same_block():
    def churn(mark):
        for _ in range(300):
            buffer = call("buffer", 70_000, 0)
            word(buffer + BUFFER_DATA).value = mark
            call("retain", buffer)
            call("release", buffer)
            assert word(buffer + BUFFER_DATA).value == mark
            call("release", buffer)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(churn, range(4)))


def test_the_last_release_frees_a_held_object():
    value = np.zeros(1)
    gc.collect()  # or what earlier tests have left could go meanwhile
    alive, before = weakref.ref(value), runtime.live_allocations()
    ref = hold(value)
    del value
    for name in ("retain", "release"):
        call(name, ref)
        call(name, 0)
    assert alive() is not None
    assert runtime.live_allocations() == before + 1
    call("release", ref)
    assert alive() is None


def test_a_list_grows_and_releases_what_it_holds():
    value = object()
    count = sys.getrefcount(value)
    ref = call("list", 3, 0b101, 0)
    for index in range(50):
        assert call("list_reserve", ref, index + 1) == layout.OK
        item = (I64 * 3).from_address(word(ref + layout.LIST_ITEMS).value + 24 * index)
        item[:] = [hold(value), index + 1, 0 if index % 2 else call("buffer", 8, 0)]
        word(ref + layout.LIST_LENGTH).value += 1
    assert word(ref + layout.LIST_CAPACITY).value == 64
    assert call("list_reserve", ref, 2**62) == layout.OUT_OF_MEMORY
    word(ref + layout.LIST_EXTRA).value = hold(value)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    word(ref + layout.REF_OBJECT).value = id(value)
    call("release", ref)
    assert sys.getrefcount(value) == count


def test_lists_of_empty_items_grow_and_impossible_lists_are_null():
    ref = call("list", 0, 0, 2)
    assert call("list_reserve", ref, 10**12) == layout.OK
    call("release", ref)
    assert call("list", 2, 0, 2**61) == 0


def test_a_whole_buffer_boxes_as_one_array_that_owns_its_data():
    buffer = call("buffer", 48, 1)
    array = box_whole(buffer)
    assert array.base is None
    assert array.flags.owndata and array.flags.writeable and array.flags.c_contiguous
    assert box_whole(buffer) is array
    assert box_column(buffer).base is array
    array[:] = np.arange(6).reshape(2, 3)
    del array
    array = box_whole(buffer)
    call("release", buffer)
    array.resize(100_000, refcheck=False)
    np.testing.assert_array_equal(array, np.r_[0:6, np.zeros(99_994)])


def test_a_view_shares_its_buffer_and_keeps_it_alive():
    gc.collect()  # or what earlier tests have left could go meanwhile
    before = runtime.live_allocations()
    buffer = call("buffer", 48, 1)
    view, frozen, whole = box_column(buffer), box_column(buffer, flags=0), box_whole(buffer)
    whole[:, 1] = [4, 5]
    assert not frozen.flags.writeable
    del frozen
    assert box_whole(buffer) is whole
    del whole
    call("release", buffer)
    assert runtime.live_allocations() == before + 1
    assert view.tolist() == [4, 5]


def test_a_dying_array_is_not_revived():
    buffer = call("buffer", 48, 1)
    array, reborn = box_whole(buffer), []
    array[0, 0] = 3
    watcher = weakref.ref(array, lambda _: reborn.append(box_whole(buffer)))
    del array
    call("release", buffer)
    assert watcher() is None
    assert reborn.pop()[0, 0] == 3


def test_a_held_array_boxes_as_itself_or_as_the_base_of_a_view():
    array = np.arange(6.0)
    counts = sys.getrefcount(array), sys.getrefcount(F64)
    owner = hold(array)
    assert box(owner, array.ctypes.data, (6,), (8,), BOX_WHOLE) is array
    view = box(owner, array.ctypes.data + 40, (3,), (-16,), BOX_WRITEABLE)
    assert view.base is array
    assert view.tolist() == [5, 3, 1]
    del view
    call("release", owner)
    assert (sys.getrefcount(array), sys.getrefcount(F64)) == counts


def test_memory_without_an_owner_is_copied():
    source = np.arange(3.0)
    copy = box(0, source.ctypes.data, (3,), (8,), BOX_WRITEABLE)
    source[:] = 0
    assert copy.tolist() == [0, 1, 2]


def test_an_array_that_numpy_refuses_raises():
    buffer = call("buffer", 8, 0)
    with pytest.raises(ValueError, match="negative"):
        box(buffer, buffer + BUFFER_DATA, (-1,), (8,), BOX_WHOLE)
    call("release", buffer)


@pytest.mark.parametrize("value", [np.float32(1.5), np.int8(-3), np.True_, np.complex128(1 + 2j)])
def test_scalars_box_with_their_type(value):
    storage = np.array(value)
    boxed = call_for_object("box_scalar", storage.ctypes.data, id(storage.dtype))
    assert (type(boxed), boxed) == (type(value), value)
