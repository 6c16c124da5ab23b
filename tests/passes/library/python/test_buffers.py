"""`bytes`, `bytearray` and `array.array` are read and written in place."""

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
    with pytest.raises(anfjit.CompileError, match="slice of a value of type `bytes`"):
        anfjit.jit(lambda data: data[1:], pipeline, strict=True)(b"abc")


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
