"""Any ufunc compiles as a call of its inner loop, and SciPy's hottest have vector forms."""

import os
import subprocess
import sys
import warnings

import numpy as np
import pytest
from scipy import special

import anfjit
from support.compare import assert_matches, assert_same_outcome
from support.sampling import is_drawn

both = pytest.mark.parametrize("pipeline", ["vm", "native"])
RNG = np.random.default_rng(0)
X = RNG.uniform(0.1, 3, (90, 40))
EVERY = {x.__name__: x for x in vars(special).values() if isinstance(x, np.ufunc)}


def test_scipys_ufuncs_give_their_own_bits():
    for name, ufunc in EVERY.items():
        if is_drawn(name, 0.04):
            operands = (np.array([1.0, 2.0]),) * (ufunc.nin - 1) + (np.array([0.25, 0.5]),)
            with warnings.catch_warnings(action="ignore"):
                assert_matches(lambda *xs: ufunc(*xs), lambda: operands, ulps=4)


@both
def test_operands_broadcast_and_promote_as_in_numpy(pipeline):
    def f(x, small):
        return (
            *(special.j0(x), special.jv(np.arange(40), x[::2]), special.airy(x.T)),
            *(special.yn(2, x[0, ::-2]), special.kv(1, small), special.psi(np.asarray(3))),
            *(special.sici(1j), special.j1([1, 2]), special.j0(x[:0], dtype="f4")),
        )

    assert_matches(f, lambda: (X, X[0].astype("f4")), pipeline)


@both
def test_results_go_into_out(pipeline):
    def f(x, out):
        return special.j0(x, out=out), special.sici(x, out, x), special.i0(x, out=out, where=x > 1)

    assert_matches(f, lambda: (X.copy(), X.copy()), pipeline)


def test_a_loop_of_calls_on_numbers_goes_to_threads():
    def f(x):
        out, total = np.empty(len(x)), 0.0
        for i in range(len(x)):
            out[i] = special.jv(2, x[i])
        for i in range(len(x)):
            total += special.airy(x[i])[1] + special.bdtr(1.0, 3, x[i] / 4)
        return out, total

    compiled = assert_matches(f, lambda: (np.tile(X.ravel(), 3),))
    assert "threaded" in str(compiled.explain(np.tile(X.ravel(), 3)))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_vector_forms_stay_within_four_ulp_of_scipy(dtype):
    def f(x):
        firsts = special.erf(x), special.erfc(x), special.ndtr(x), special.gammaln(x)
        return *firsts, special.expit(x), special.logit(x), special.xlogy(x, x[::-1])

    edges = [0, -0.0, 1, 2, 3, 8, 13, 26.64, 27, -1, -8, -34, -35, 2.6e305, 0.5 - 2.0**51, 1e-320]
    spread = [RNG.uniform(-n, n, 5000) for n in (1, 4, 40)] + [np.exp(RNG.uniform(-80, 80, 5000))]
    with np.errstate(over="ignore"):
        x = np.concatenate([edges, [np.inf, -np.inf, np.nan], *spread]).astype(dtype)
    assert_matches(f, lambda: (x,), ulps=4)


@both
def test_scipy_raises_while_it_is_asked_to(pipeline):
    def f(x):
        try:
            return special.gammaln(x)
        except special.SpecialFunctionError:
            return x

    compiled = anfjit.jit(f, pipeline=pipeline, strict=True)
    for action in ["ignore", "ignore", "raise"] * 30:
        with special.errstate(singular=action):
            assert_same_outcome(f, compiled, lambda: (np.arange(9000.0)[::-1],), ulps=4)


def test_an_exception_that_a_loop_sets_on_any_thread_is_raised():
    """`yn` warns of a fractional order, and takes the GIL for that."""

    def f(orders, queue):
        return special.yn(orders, queue.pop() if queue else 2.0)

    orders = np.where(np.arange(20_000) == 19_990, 1.5, 1)
    for function in (f, lambda orders, _: special.yn(orders, 2.0)):  # the first keeps the GIL
        compiled = anfjit.jit(function, strict=True)
        with warnings.catch_warnings(action="error"), pytest.raises(RuntimeWarning):
            compiled(orders, [2.0])
        assert_same_outcome(function, compiled, lambda: (np.ones(20_000), [2.0]))


def test_a_ufunc_of_python_objects_is_left_to_python():
    twice = np.frompyfunc(lambda x: 2 * x, 1, 1)
    with pytest.warns(anfjit.FallbackWarning):
        assert_matches(lambda x: twice(x), lambda: (X[0],), strict=False)


def test_an_operand_without_a_derivative_is_named():
    with pytest.raises(anfjit.CompileError, match="`jv` by its operand 1") as caught:
        anfjit.grad(lambda v: special.jv(v, 2.0))(1.5)
    assert caught.value.span.code == "special.jv(v, 2.0)"


def test_a_saved_graph_keeps_its_calls_and_their_derivatives(tmp_path):
    anfjit.export(
        lambda x: np.sum(special.j0(x) + special.gammaln(x)), X[0], path=tmp_path / "f.anf"
    )
    slope = anfjit.jit(anfjit.grad(anfjit.load(tmp_path / "f.anf")), strict=True)
    np.testing.assert_allclose(slope(X[0]), special.psi(X[0]) - special.j1(X[0]))


def test_a_ufunc_that_writes_to_an_operand_is_refused():
    from numpy._core._operand_flag_tests import inplace_add

    with pytest.raises(anfjit.CompileError, match="no plain loop"):
        anfjit.jit(lambda a: inplace_add(a, a), strict=True)(np.ones(2, int))


SCRIPT = """
import sys
import numpy as np
import anfjit

assert anfjit.jit(lambda x: np.exp(x) @ x, strict=True)(np.zeros(2)) == 0
assert "scipy" not in sys.modules
from scipy import fft, linalg, sparse, special

A = sparse.csr_array(np.eye(2))
def f(x):
    return linalg.cholesky(np.diag(special.zeta(2, x))) @ fft.rfft(A @ x).real

assert np.allclose(anfjit.jit(f, strict=True)(np.ones(2)), f(np.ones(2)))
print("anfjit.passes.library" in sys.modules)
"""


def test_scipy_is_not_imported_first_and_its_calls_come_back_from_the_disk_cache(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    settings = os.environ | {"ANFJIT_CACHE_DIR": str(tmp_path / "cache"), "ANFJIT_VERIFY": "0"}
    command = [sys.executable, "script.py"]
    runs = [subprocess.check_output(command, cwd=tmp_path, env=settings) for _ in range(2)]
    assert [run.strip() for run in runs] == [b"True", b"False"]
