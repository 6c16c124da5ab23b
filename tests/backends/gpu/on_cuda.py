"""cuBLAS, and other libraries' arrays. `test_cuda.py` and `tools/check_gpu` run these tests."""

import collections
import gc
import sys

import numpy as np
import pytest

import anfjit
from anfjit.backends.gpu import open_device
from anfjit.backends.gpu.exchange import Exported, Layout, _pointer_in, _Tensor, layout_of
from anfjit.backends.gpu.visitors import _mapped
from support.devices import counting

driver = open_device("cuda", None).driver


class ByInterface:
    def __init__(self, layout):
        self.exported = Exported(layout, 0)

    __cuda_array_interface__ = property(lambda self: self.exported.__cuda_array_interface__)


class ByDLPack:
    def __init__(self, layout):
        self.exported = Exported(layout, 0)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        assert stream == 1
        return self.exported.__dlpack__()

    def __array_namespace__(self):
        return sys.modules[__name__]


def from_dlpack(array):
    return ByDLPack(layout_of(array))


def upload(whole, *keys, kind=ByDLPack, is_writeable=True):
    """Views of a copy of `whole` on the device."""
    driver.upload(buffer := driver.allocate(whole.nbytes), 0, whole.ctypes.data, whole.nbytes)
    views = [(whole[key].ctypes.data - whole.ctypes.data, whole[key]) for key in keys or [...]]
    return [
        kind(Layout(buffer + at, x.dtype, x.shape, x.strides, is_writeable, None))
        for at, x in views
    ]


def download(array):
    own = layout_of(array)
    low, high = own.bounds
    driver.download(low, 0, (memory := np.empty(high - low, np.uint8)).ctypes.data, high - low)
    return np.ndarray(own.shape, own.dtype, memory, own.address - low, own.strides).tolist()


def jit(function, **options):
    return anfjit.jit(function, "cuda", **{"strict": True, **options})


def test_plain_products_go_to_cublas(monkeypatch):
    a = np.arange(2 * 30.0 * 20).reshape(2, 30, 20)
    monkeypatch.setattr(driver, "launch", None)
    with counting() as counts:
        found = jit(lambda a: (a[0].T @ a, a[0, 1:] @ a[1, :25].T))(a)
    assert counts["launches"] == 2
    assert (found[0] == a[0].T @ a).all() and (found[1] == a[0, 1:] @ a[1, :25].T).all()


@pytest.mark.parametrize("kind", [ByDLPack, ByInterface])
def test_arrays_go_in_and_out_with_no_transfer(kind):
    x, key = np.arange(600.0).reshape(20, 30), np.s_[::2, 1:]
    compiled, [given] = jit(lambda x, k: {"y": (x * k, x.T[1:]), "x": x}), upload(x, key, kind=kind)
    for _ in range(3):
        with counting() as counts:
            found = compiled(given, 2)
        assert counts == {"launches": 1} and found["x"] is given
        assert [download(own) for own in found["y"]] == [
            (x[key] * 2).tolist(),
            x[key].T[1:].tolist(),
        ]
        assert type(found["y"][0]) is (kind if kind is ByDLPack else Exported)


def test_changes_on_either_side_reach_arguments_that_overlap():
    def changes(a, b):
        a += b
        b[:] = np.sort(-b)
        return a.sum(), np.sort(a)

    x = np.arange(99)
    whole, a, b = upload(x, ..., np.s_[:60], np.s_[39:])
    total, ordered = jit(changes)(a, b)
    expected = changes(x[:60], x[39:])
    assert (total, download(ordered), download(whole)) == (expected[0], list(expected[1]), list(x))


def test_an_exception_leaves_the_earlier_stores_and_a_read_only_array_refuses_them():
    @jit
    def fails(x):
        x += 1
        return x[len(x)]

    for is_writeable, error in ((True, IndexError), (False, ValueError)):
        [x] = upload(np.zeros(99), kind=ByInterface, is_writeable=is_writeable)
        with pytest.raises(error):
            fails(x)
        assert download(x) == [is_writeable] * 99


def test_a_result_keeps_its_memory_until_it_goes():
    pool, doubled, [x] = (
        open_device("cuda", None).mirrors.pool,
        jit(lambda x: x * 2),
        upload(np.ones(99)),
    )
    first = doubled(x)
    second = doubled(first)
    assert (download(first), download(second)) == ([2] * 99, [4] * 99)
    used = pool.used
    del first, second
    gc.collect()
    pool.give_back(pool.take(1))
    assert pool.used < used


def test_a_result_that_is_also_kept_has_its_numbers_on_the_host():
    def keeps(x, kept):
        kept.append(y := x + 1)
        return y

    kept = [np.ones(99)]
    assert download(jit(keeps)(*upload(np.ones(99)), kept)) == list(kept[1]) == [2] * 99


Pair = collections.namedtuple("Pair", "first second")


def test_an_argument_that_is_kept_has_its_numbers_on_the_host():
    def keeps(x, kept):
        x += 1
        kept.append(x[1:])

    kept, expected = [np.ones(3)], list(range(1, 100))
    jit(keeps)(*upload(np.arange(99.0)), kept)
    assert list(kept[1]) == expected[1:]
    assert list(jit(lambda x: Pair(x, 0))(*upload(np.arange(1, 100))).first) == expected


def test_an_empty_argument_does_not_part_two_that_overlap():
    def changes(a, empty, b):
        for i in range(1, len(a)):
            a[i] = a[i - 1] + 1
        return b.sum() + len(empty)

    a, empty, b = upload(np.zeros(99), np.s_[:60], np.s_[10:11], np.s_[39:], kind=ByInterface)
    layout = layout_of(empty)._replace(shape=(0,))
    described = {"data": (layout.address, False), "shape": (0,), "typestr": layout.dtype.str}
    empty = type("Empty", (), {"__cuda_array_interface__": described})()
    assert jit(changes)(a, empty, b) == sum(range(39, 60))


def test_a_negative_stride_that_was_divided_as_unsigned_is_understood():
    class Unsigned(ByDLPack):
        def __dlpack__(self, stream):
            capsule = super().__dlpack__(stream)
            _Tensor.from_address(_pointer_in(capsule, b"dltensor")).strides[0] = (2**64 - 8) // 8
            return capsule

    assert download(*upload(np.arange(3.0), np.s_[::-1], kind=Unsigned)) == [2, 1, 0]


def test_a_library_of_immutable_arrays_gets_compact_and_aligned_results():
    x = np.arange(99.0)
    found = jit(lambda x: (x[1:], (x + 1)[::2], x[:0]))(
        *upload(x, kind=ByInterface, is_writeable=False)
    )
    assert [download(own) for own in found[:2]] == [list(x[1:]), list(x[::2] + 1)]
    assert all(own.address % 16 == 0 and own.strides == (8,) for own in map(layout_of, found[:2]))
    assert layout_of(found[2]).address == 0


def test_a_list_with_no_array_in_it_is_returned_as_itself():
    box = {"log": [1]}
    assert jit(lambda x, box: box["log"])(*upload(np.ones(99)), box) is box["log"]


def test_a_result_may_hold_itself_or_one_object_twice():
    ring, deep = [], None
    ring.append(ring)
    for _ in range(5000):
        deep = [deep]

    def ties(x):
        y = x + 1
        return (rows := [y]), rows, y, ring, deep

    first, second, y, same_ring, same_deep = jit(ties, strict=False)(*upload(np.ones(99)))
    assert first is second and first[0] is y and download(y) == [2] * 99
    assert same_ring is ring and same_deep is deep


def test_a_list_that_holds_itself_and_an_array_is_copied_with_its_cycle():
    ring = [0]
    ring.append({"back": (ring,)})
    found = _mapped(ring, lambda x: 1 if x == 0 else x, (list, dict))
    assert (ring[0], found[0]) == (0, 1) and found[1]["back"][0] is found


@pytest.mark.parametrize("name", ["cupy", "torch", "jax.numpy"])
def test_on_hardware_a_librarys_arrays_come_back_as_its_own(name):
    library = pytest.importorskip(name)
    x = library.arange(99.0, **{"device": "cuda"} if name == "torch" else {})
    with counting() as counts:
        found = jit(lambda x: x[::-1] * 2)(x + 1)
    assert type(found) is type(x) and found.tolist() == list(range(198, 0, -2))
    assert counts == {"launches": 1}
    assert jit(lambda x: x[1::2])(x).tolist() == list(range(1, 99, 2))
