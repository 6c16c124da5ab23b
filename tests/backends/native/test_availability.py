"""Where native code cannot run, a plain `jit` says so once and goes on without it."""

import sys
import warnings

import numpy as np
import pytest

import anfjit
from anfjit import _fallback, nn
from anfjit.backends.native.availability import why_not_native
from anfjit.ir.abi import cpython, probing, system
from anfjit.pipeline import Pipeline

IS_FREE_THREADED = "free-threading" in sys.version
OWNERS = "OBJECT NUMBER TIME SEQUENCE TUPLE LIST BYTES CELL FUNCTION MANAGED ARRAY DTYPE"
OFFSETS = [name for name in vars(cpython) if name.partition("_")[0] in OWNERS.split()]
# One of these could lead the probe through a word that is no pointer. They move only together.
BETWEEN_OTHERS = {"ARRAY_SHAPE", "ARRAY_STRIDES"}


def _forget():
    why_not_native.cache_clear()
    _fallback.warn_of_no_native_code.cache_clear()


@pytest.fixture
def cause(monkeypatch):
    """Takes native code away, if this Python has it. Gives words of the message."""
    monkeypatch.setattr(cpython, "TUPLE_ITEMS", cpython.TUPLE_ITEMS + 8)
    _forget()
    yield "free-threaded" if IS_FREE_THREADED else "lay out tuples"
    _forget()


def double(a):
    return a * 2.0


def cube(x):
    return x**3


def test_only_a_free_threaded_build_lacks_native_code():
    assert (why_not_native() is not None) == IS_FREE_THREADED


@pytest.mark.parametrize("name", sorted(set(OFFSETS) - BETWEEN_OTHERS))
def test_a_field_that_has_moved_is_noticed(name, monkeypatch):
    monkeypatch.setattr(cpython, name, getattr(cpython, name) + 8)
    assert probing.unknown_layout() is not None


def test_plain_jit_warns_once_and_runs_python(cause):
    doubled, cubed = anfjit.jit(double), anfjit.jit(cube)
    with pytest.warns(anfjit.FallbackWarning, match=cause) as caught:
        results = [doubled(np.ones(2)).tolist() for _ in range(3)], cubed(2**40)
    assert results == ([[2.0, 2.0]] * 3, 2**120)
    assert [own.filename for own in caught] == [__file__]
    assert doubled.compilations == cubed.compilations == []


@pytest.mark.parametrize(
    ("name", "answer", "words"),
    [("processor", "riscv64", "no code for .* on riscv64"), ("can_run_new_code", False, "forbids")],
)
def test_an_unknown_or_locked_system_runs_python(name, answer, words, monkeypatch, request):
    request.addfinalizer(_forget)
    monkeypatch.setattr(system.host, name, lambda: answer)
    _forget()
    with pytest.warns(anfjit.FallbackWarning, match=words) as caught:
        assert [anfjit.jit(function)(3) for function in (double, cube)] == [6, 27]
    assert len(caught) == 1


def test_strict_jit_names_the_cause(cause):
    with pytest.raises(anfjit.CompileError, match=f"native code cannot run here.*{cause}"):
        anfjit.jit(double, strict=True)(np.ones(2))


def test_vm_needs_no_native_code(cause):
    with warnings.catch_warnings(action="error"):
        assert anfjit.jit(cube, "vm", strict=True)(2.0) == 8.0


def test_what_python_cannot_run_goes_to_vm(cause):
    seen, layer = [], nn.Dense(2, 1)
    edited = Pipeline.load("native").insert(seen.append, before="execute")
    with pytest.warns(anfjit.FallbackWarning, match=cause):
        assert [anfjit.grad(lambda x: x * x)(3.0) for _ in range(3)] == [6.0] * 3
        assert [anfjit.jit(cube, edited)(2.0)] == [8.0] * len(seen)
        assert layer(np.ones((4, 2), np.float32)).shape == (4, 1)
    assert seen[0].backend == "vm"
