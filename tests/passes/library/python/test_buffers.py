"""Buffers, memmaps and other libraries' arrays are read and written in place."""

import tempfile
from array import array

import numpy as np
import pytest

import anfjit
from support.compare import assert_matches, assert_same_outcome

pytestmark = pytest.mark.parametrize("pipeline", ["vm", "native"])

MAKERS = {
    "bytes": lambda: b"\x00G\xff",
    "empty": bytes,
    "bytearray": lambda: bytearray(b"\x00G\xff"),
    "b": lambda: array("b", [-128, 71, 127]),
    "q": lambda: array("q", [-(2**62), 71]),
    "f": lambda: array("f", [0.1, 71]),
}


def read(data):
    items = [item for item in reversed(data)] + [data[-1 - i] for i in range(len(data))]
    return items, 71 in data, 72 in data, sum(data), bool(data), type(data), data


@pytest.mark.parametrize("name", MAKERS)
def test_items_are_python_numbers_and_the_object_comes_back(name, pipeline):
    compiled = assert_matches(read, lambda: (MAKERS[name](),), pipeline)
    assert compiled(data := MAKERS[name]())[-1] is data


def store(data, position, value):
    data[0] = 1
    data[position] = value
    return list(data)


@pytest.mark.parametrize("name", ["bytes", "bytearray", "b", "f"])
def test_stores_check_what_cpython_checks(name, pipeline):
    compiled = anfjit.jit(store, pipeline, strict=True)
    for position, value in (1, 7), (-1, 200), (1, 256), (1, -1), (5, 0), (5, 999), (1, 1e300):
        assert_same_outcome(store, compiled, lambda: (MAKERS[name](), position, value))


def test_one_function_tells_type_codes_apart(pipeline):
    compiled = anfjit.jit(lambda data: data[0], pipeline, strict=True)
    for code in "iiiffII":
        assert repr(compiled(data := array(code, [3]))) == repr(data[0])


def test_a_store_reaches_an_array_over_the_same_memory(pipeline):
    def poke(data, view):
        before = view[0]
        data[0] += 1
        return before, view[0]

    data = bytearray(2)
    assert anfjit.jit(poke, pipeline, strict=True)(data, np.frombuffer(data, np.uint8)) == (0, 1)


def test_anything_else_is_refused(pipeline):
    with pytest.raises(anfjit.CompileError, match="slice of a value of type `bytearray`"):
        anfjit.jit(lambda data: data[1:], pipeline, strict=True)(bytearray(3))


SHARED = bytearray()


def grows(data):
    data.append(data[0])
    return data[-1]


def grows_through_python(data):
    first = data[0]
    eval("SHARED.append(9)", {"SHARED": SHARED})
    return first, data[-1], len(data)


@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
def test_python_may_resize_a_buffer_during_the_call(pipeline):
    assert_matches(grows, lambda: (bytearray(b"a"),), pipeline, strict=False)
    SHARED[:] = b"a"
    assert anfjit.jit(grows_through_python, pipeline)(SHARED) == (97, 9, 2)


def mapped(dtype=float):
    disk = np.memmap(tempfile.TemporaryFile(), dtype, "w+", shape=(3, 2))
    disk[:] = np.arange(6).reshape(3, 2)
    return disk


def test_a_memmap_is_used_in_place_and_keeps_its_class(pipeline):
    def use(disk, table):
        for row in disk:
            row[0] = row[1] ** 2
        disk += 1
        table["a"][0] = disk[2]
        views = disk, disk[1:], disk.T, disk.reshape(-1), np.asarray(disk), table["b"], table[0, 0]
        return views, disk * 2, disk[[0]], disk.copy(), disk.sum(), disk.mean(0), disk.T @ disk

    assert_matches(
        use, lambda: (mapped(), mapped([("a", "f4"), ("b", "i2")])), pipeline, exact=False
    )
    part = anfjit.jit(lambda disk: disk[1:], pipeline, strict=True)(disk := mapped())
    assert part._mmap is disk._mmap


def test_bytes_are_sliced_compared_and_read_as_numbers(pipeline):
    def parse(data, counts):
        for i in range(0, 4, 2):
            counts[data[i : i + 2]] = counts.get(data[i : i + 2], 0) + 1
        header = np.frombuffer(data, [("tag", "u1"), ("size", ">u2")], 1, 1)
        numbers = np.frombuffer(data, "<f4", offset=4), np.frombuffer(data[::2] + b"!!", "u2")
        return header, numbers, data[:2] == b"ab", data[::-1], counts[b"ab"], data[0] in b"xa"

    assert_matches(parse, lambda: (b"abab" + np.float32([1, 2]).tobytes(), {b"cd": 1}), pipeline)


def test_numpy_sees_a_buffers_own_memory(pipeline):
    def fill(view, numbers, raw):
        view[1:][0] = view[0] + 1
        np.asarray(numbers)[:] *= 2
        np.frombuffer(raw, np.int16)[0] = -2
        return view, np.array(numbers), np.sqrt(view), len(view[::2])

    def arguments():
        return memoryview(array("i", [4, 0, 9])), array("d", [1, 2]), bytearray(4)

    assert_matches(fill, arguments, pipeline)


def test_a_slice_of_a_memoryview_is_of_the_same_object(pipeline):
    data = b"abcdef"
    part = anfjit.jit(lambda view: view[1:][::-2], pipeline, strict=True)(memoryview(data))
    assert part.obj is data
    assert hash(part) == hash(b"fdb")


def test_a_saved_graph_takes_buffers_and_refuses_a_memmap(pipeline, tmp_path):
    def first(data):
        return data[0]

    anfjit.export(first, b"ab", path=tmp_path / "first.anf")
    assert anfjit.jit(anfjit.load(tmp_path / "first.anf"), pipeline)(b"xyz") == ord("x")
    with pytest.raises(anfjit.CompileError, match="cannot export .* `memmap"):
        anfjit.export(first, mapped(), path=tmp_path / "first.anf")


def test_another_librarys_array_comes_in_without_a_copy(pipeline):
    import array_api_strict
    import pandas as pd

    def scale(tensor, series):
        np.from_dlpack(tensor)[:] *= np.asarray(series)
        return np.asarray(series)

    jitted = anfjit.jit(scale, pipeline, strict=True)
    for values in ([2.0, 3.0], [2.0, 3.0], [2.0, 3.0], [4, 5], [1.0, 2.0, 3.0]):
        tensor, series = array_api_strict.ones(len(values)), pd.Series(values)
        assert np.shares_memory(jitted(tensor, series), series.to_numpy())
        assert np.from_dlpack(tensor).tolist() == values
    with pytest.raises(anfjit.CompileError, match="Series"):
        anfjit.jit(lambda series: np.sum(series), pipeline, strict=True)(series)
