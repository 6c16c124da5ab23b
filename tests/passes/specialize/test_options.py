"""The code that libraries put around their arithmetic: options, wrappers, checks and messages."""

import functools
import sys
import time
from fractions import Fraction

import numpy as np
import pytest

import anfjit
from support.compare import assert_matches, assert_same_outcome

pytestmark = pytest.mark.parametrize("pipeline", ["vm", "native"])


def scaled(x, exact):
    if not exact:
        return x * 0.5
    return Fraction(x) / 2


def test_a_flag_turns_off_a_branch_that_does_not_compile(pipeline):
    def halve(x, exact=False):
        return scaled(x, exact) if x > 0 else 0.0

    strict = assert_matches(halve, lambda: (3.0,), pipeline)
    with pytest.raises(anfjit.CompileError, match="Fraction"):
        strict(3.0, True)
    plain = anfjit.jit(halve, pipeline)
    assert [plain(3.0) for _ in range(3)] == [1.5] * 3
    with pytest.warns(anfjit.FallbackWarning):
        assert type(plain(3.0, True)) is Fraction
    assert type(plain(3.0)) is float


def test_a_number_that_guards_a_branch_is_not_compiled_in(pipeline):
    with pytest.raises(anfjit.CompileError, match="Fraction"):
        anfjit.jit(lambda x, n: scaled(x, n > 5), pipeline, strict=True)(3.0, 1)


def test_a_wrapper_passes_on_options_that_may_be_none(pipeline):
    def inner(x, shift=1.0):
        return x + shift

    @functools.wraps(inner)
    def wrapper(x, **options):
        return inner(x.reshape(*([-1] + x.ndim * [1])), **options)

    jitted = assert_matches(wrapper, lambda: (np.arange(3.0),), pipeline)
    assert jitted(np.zeros(1), shift=4.0).tolist() == [[4.0]]

    def count_and_call(x, options):
        x[0] += 1
        return inner(x, **options)

    jitted = anfjit.jit(count_and_call, pipeline, strict=True)
    for options in ({}, {}, {}, {"shift": 3.0}, {"other": 3.0}):
        assert_same_outcome(count_and_call, jitted, lambda: (np.zeros(2), dict(options)))


def test_messages_name_a_function_a_list_and_the_year(pipeline):
    def describe(f, names):
        return f.__name__ + np.sum.__name__, "{} or {}".format(*names), time.strftime("%Y")

    jitted = assert_matches(describe, lambda: (scaled, ["a", "b"]), pipeline)
    assert_same_outcome(describe, jitted, lambda: (scaled, ["a"]))


def test_exit_passes_a_handler_of_exceptions(pipeline):
    def leave(status):
        try:
            sys.exit(status if status else None)
        except Exception:
            return "caught"

    jitted = anfjit.jit(leave, pipeline, strict=True)
    for status, code in ((0, None), (3, 3)):
        with pytest.raises(SystemExit) as raised:
            jitted(status)
        assert raised.value.code == code


def test_numpys_assertions_pass_and_fail_as_in_python(pipeline):
    def verdicts(a, b):
        found = ""
        try:
            np.testing.assert_allclose(a, b, err_msg="apart")
            found += "close"
            np.testing.assert_array_equal(a, b)
            found += " and equal"
        except AssertionError:
            pass
        return found

    jitted = anfjit.jit(verdicts, pipeline, strict=True)
    for b in ([1, np.nan], [1 + 1e-9, np.nan], [1.1, np.nan], [1.0, 1.0]):
        assert_same_outcome(verdicts, jitted, lambda: (np.array([1, np.nan]), np.array(b)))
    assert_same_outcome(verdicts, jitted, lambda: (np.ones(2), np.ones(1)))


def test_a_function_may_begin_with_a_first_import(pipeline, tmp_path, monkeypatch):
    def early(x):
        from imported_late import doubled

        return doubled(x)

    def late(x):
        if x < 0:
            import imported_late

            return imported_late.doubled(x)
        return x

    with pytest.raises(ModuleNotFoundError):
        anfjit.jit(early, pipeline, strict=True)(1)
    (tmp_path / "imported_late.py").write_text("def doubled(x):\n    return 2 * x\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(anfjit.CompileError, match="first import"):
        anfjit.jit(late, pipeline, strict=True)(1)
    assert "imported_late" not in sys.modules
    assert anfjit.jit(early, pipeline, strict=True)(4) == 8
    del sys.modules["imported_late"]


def test_a_relative_import_names_a_module_of_the_functions_package(pipeline, tmp_path, monkeypatch):
    (folder := tmp_path / f"solver_{pipeline}").mkdir()
    (folder / "steps.py").write_text("SIZE = 3\n")
    (folder / "__init__.py").write_text(
        "def f(x):\n    from .steps import SIZE\n    from . import steps\n"
        "    return x * SIZE + steps.SIZE\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert anfjit.jit(__import__(folder.name).f, pipeline, strict=True)(2) == 9


def test_weights_that_are_none_until_fitted_can_be_multiplied(pipeline):
    def predict(x, is_fitted):
        w = x.T if is_fitted else None
        return x @ w

    jitted = anfjit.jit(predict, pipeline, strict=True)
    for is_fitted in (1, 0):
        assert_same_outcome(predict, jitted, lambda: (np.ones((2, 3)), is_fitted))


def test_numpy_that_a_function_imports_takes_lists_as_it_does_elsewhere(pipeline):
    def corner(x):
        import numpy

        return x.reshape(2, 2)[numpy.ravel_multi_index(numpy.array([[0], [1]])[:, 0], [2, 2])]

    assert_matches(corner, lambda: (np.arange(4.0),), pipeline)
