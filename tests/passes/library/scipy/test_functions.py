"""SciPy's functions give SciPy's results, layouts and exceptions, and have derivatives.

`vm` runs the real function and checks its type and layout against ours. `native` runs our code.
"""

import copy

import mpmath
import numpy as np
import pytest
from scipy import fft, linalg, sparse, special

import anfjit
from support.compare import assert_same_outcome
from support.derivatives import assert_gradient, assert_second_order
from support.sampling import EXHAUSTIVE, is_drawn


def rand(*shape, dtype=float, seed=0):
    rng = np.random.default_rng([seed, *shape])
    values = rng.random(shape) + (1j * rng.random(shape) if np.dtype(dtype).kind == "c" else 0)
    return (values * (9 if np.dtype(dtype).kind == "i" else 1)).astype(dtype)


def positive(n, dtype=float):
    a = rand(n, n, dtype=dtype)
    return a @ a.conj().T + n * np.eye(n, dtype=dtype)


A, P, B, V = rand(5, 5) + 2 * np.eye(5), positive(5), rand(5, 3), rand(5)
Z, H = rand(5, 5, dtype=complex) + 2 * np.eye(5), positive(5, complex)
BAND = rand(4, 5) + np.array([[0], [5], [0], [0]])
UPPER_BAND, COMPLEX_BAND = BAND[[0, 2, 1]], BAND[[0, 2, 1]] + [[1j], [1j], [0]]
SINGULAR, WITH_NAN = np.ones((5, 5)), np.where(np.eye(5), np.nan, A)
ODD = np.array([[-np.inf, -np.inf, -np.inf], [np.inf, 1, 2], [np.nan, 0, 0], [0, -40, -np.inf]])
DENSE = np.triu(rand(4, 5)) * [1, 0, 1, 1, 1]
CSR, CSC = sparse.csr_array(DENSE), sparse.csc_matrix(DENSE)


def f32(x):
    return x.astype(np.complex64 if x.dtype.kind == "c" else np.float32)


def by_columns(x):
    return np.asfortranarray(x)


class Mesh:
    def __init__(self):
        self.stiffness = sparse.csr_matrix(P)


def doubled(a, x):
    a.data *= 2
    return a @ x, a


# A function, and then the arguments of each call.
CALLS = {
    "logsumexp": (lambda x: special.logsumexp(x), [A], [2], [V[:0]], [rand(3, dtype=int)]),
    "logsumexp of rows": (lambda x: special.logsumexp(x, 1, keepdims=True), [ODD], [f32(A).T]),
    "weighted logsumexp": (
        lambda x, b: (special.logsumexp(x, -1, b), special.logsumexp(x, 0, b, return_sign=True)),
        [A, V - 0.6],
        [ODD, np.array([0.0, -1, 1])],
    ),
    "softmax": (lambda x: (special.softmax(x, 1), special.log_softmax(x)), [f32(A)], [ODD]),
    "zeta": (lambda x: (special.zeta(x), special.zeta(3, x), special.polygamma(1, x)), [A], [3]),
    "counting": (lambda n: (special.comb(n, 2), special.factorial(n)), [np.arange(-1, 5)], [6]),
    "exact": (lambda n: (special.comb(n, 2, exact=True), special.factorial(n, True)), [6], [-1]),
    "multigammaln": (lambda a: special.multigammaln(a, 3), [V + 1], [0.5]),
    "lambertw": (lambda z: special.lambertw(z, -1), [V]),
    "solve": (
        lambda a, b: linalg.solve(a, b),
        *([a, B] for a in (A, P, -P, np.tril(A), np.tril(np.triu(A, -1), 1), SINGULAR, WITH_NAN)),
        [0 * A, B],
    ),
    "solve in other dtypes": (lambda a, b: linalg.solve(a, b), [f32(H), f32(V)]),
    "solve integers": (lambda a, b: linalg.solve(a, b, transposed=True), [A.astype(int), V]),
    "solve positive": (lambda a, b: linalg.solve(a, b, assume_a="pos"), [np.triu(H), V], [-H, V]),
    "solve symmetric": (lambda a, b: linalg.solve(a, b, True, assume_a="sym"), [A, B]),
    "solve_triangular": (
        lambda a, b, lower: linalg.solve_triangular(a, b, lower=lower),
        *([a, B, lower] for a in (A, 0 * A, WITH_NAN) for lower in (False, True)),
        [f32(A).T, f32(V), True],
        [A, V[:4], True],
    ),
    "adjoint triangle": (lambda a, b: linalg.solve_triangular(a, b, "C", True, True), [Z, B]),
    "in place": (
        lambda a, b: linalg.cho_solve((linalg.cholesky(a, True, True), True), b, overwrite_b=True),
        [by_columns(P), V],
        [P, B],
    ),
    "cholesky": (lambda a, lower: linalg.cholesky(a, lower), [H, True], [H, False], [-H, True]),
    "cho_factor": (lambda a: linalg.cho_factor(a), [f32(P)], [P[:0, :0]], [B]),
    "cho_solve": (lambda c, b: linalg.cho_solve(c, b), *([(H, x), V] for x in (True, False))),
    "lu_factor": (lambda a: linalg.lu_factor(a), [rand(5, 5)], [B.T]),
    "lu_solve": (
        lambda lu, b: (linalg.lu_solve(lu, b), linalg.lu_solve(lu, b, 2)),
        [linalg.lu_factor(rand(5, 5, dtype=complex)), B],
    ),
    "solve_banded": (
        lambda widths, ab, b: linalg.solve_banded(widths, ab, b),
        *([widths, BAND, B] for widths in ((2, 1), (0, 3), (1, 1))),
        *([(1, 1), ab, V] for ab in (BAND[:3], 0 * BAND[:3])),
    ),
    "solveh_banded": (
        lambda ab, b: (linalg.solveh_banded(ab, b), linalg.solveh_banded(ab[::-1], b, lower=True)),
        *([ab, V] for ab in (COMPLEX_BAND, COMPLEX_BAND[1:], -COMPLEX_BAND)),
    ),
    "inv": (lambda a: linalg.inv(a), [Z], [H], [-H], [np.triu(Z)], [0 * Z]),
    "det": (lambda a: linalg.det(a), [rand(5, 5)], [SINGULAR], [A[:0, :0]]),
    "eigh": (lambda a: linalg.eigh(a), [A], [f32(A)], [WITH_NAN], [A[:0, :0]]),
    "eigh by division": (lambda a: linalg.eigh(a, driver="evd", lower=False), [Z]),
    "eigh of a pair": (lambda a, b: linalg.eigh(a, b), [Z, H], [Z, -H]),
    "some eigenpairs": (
        lambda a, b, k: (
            linalg.eigh(a, subset_by_index=[1, k]),
            linalg.eigvalsh(a, b, subset_by_index=(0, k)),
        ),
        *([A, P, k] for k in (2, 5)),
    ),
    "expm": (
        lambda a: linalg.expm(a),
        *([(rand(5, 5) - 0.5) * scale] for scale in (0, 0.01, 0.5, 1.5)),
        [np.triu(A) / 4],
        [np.triu(A, 1) * 1e7],
        [np.tril(A, -1) * 1e7],
    ),
    "expm of a stack": (lambda a: linalg.expm(a), [f32(rand(2, 3, 3, dtype=complex))]),
    "norm": (lambda a: linalg.norm(a), [V], [V * 1e200], [V * 1e-200], [f32(V)], [A]),
    "toeplitz": (lambda c, r: (linalg.toeplitz(c), linalg.toeplitz(c, r)), [Z[0], V[:3]]),
    "block_diag": (lambda a, v: linalg.block_diag(a, v, [[1, 2]]), [f32(B), f32(V)]),
    "fft": (lambda x: (fft.fft(x), fft.fft(x, 4, 0), fft.ifft(x, norm="ortho")), [B.T], [f32(Z)]),
    "rfft": (lambda x: (fft.irfft(fft.rfft(x, 8)), fft.hfft(x), fft.ihfft(x)), [V]),
    "fftn": (lambda x: (fft.fft2(x), fft.ifftn(x, (4,)), fft.irfft2(fft.rfftn(x))), [B.T]),
    "frequencies": (
        lambda n: (
            fft.fftshift(fft.fftfreq(5, d=n)),
            fft.next_fast_len(n, True),
            fft.next_fast_len(n),
        ),
        *([n] for n in (1, 13, 1013, 10**6 + 1)),
    ),
    "dct": (lambda x: (fft.dct(x), fft.idct(x, n=6, norm="ortho")), [V], [V[:1]], [f32(B).T]),
    "dst": (lambda x: (fft.dstn(x, norm="ortho"), fft.idst(x, 2, axis=0)), [rand(4, 131)]),
    "sparse @ dense": (
        lambda a, x: (a @ x, a.dot(x)),
        *([CSR, x] for x in (V, B, V[:4])),
        [CSC, Z[0]],
        [sparse.csr_array(DENSE > 0), rand(5, dtype=int)],
    ),
    "dense @ sparse": (lambda a, x: (x @ a, a.T @ x.T), [CSR, V[:4]], [CSC, B[:4].T]),
    "sparse matrix *": (lambda a, x: a * x, [CSC, V]),
    "sparse fields": (
        lambda a: (a, a.T, a.indptr, a.shape, a.nnz, a.dtype, a.toarray(), sparse.issparse(a)),
        [CSR],
        [CSC],
    ),
    "sparse attribute": (lambda mesh, x: mesh.stiffness @ (CSR.T @ x), [Mesh(), V[:4]]),
    "sparse update": (doubled, [CSR, V]),
}
SHARES = {"vm": 0.3, "native": 0.2}


@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
@pytest.mark.parametrize(
    ("name", "pipeline"), [(x, p) for x in CALLS for p in SHARES if is_drawn((x, p), SHARES[p])]
)
def test_a_call_matches_scipy(name, pipeline):
    function, *calls = CALLS[name]
    compiled = anfjit.jit(function, pipeline=pipeline, strict=True)
    for arguments in calls:
        assert_same_outcome(function, compiled, lambda: copy.deepcopy(arguments), exact=False)


@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
@pytest.mark.parametrize(
    "function",
    [
        lambda a: linalg.solve_triangular(a, a[:, 1], overwrite_b=True),
        lambda a: linalg.cho_solve((a, False), np.broadcast_to(a[0] + 1, 5), overwrite_b=True),
        lambda a: linalg.cholesky(a, overwrite_a=True),
        lambda a: linalg.solve_banded((1, 1), np.ones((3, 5)), a[:, 0], overwrite_b=True),
        lambda a: [
            linalg.cho_factor(np.asfortranarray(a @ a.T + np.eye(5)), overwrite_a=False)[0],
            linalg.cho_factor(np.asfortranarray(a @ a.T + np.eye(5)), overwrite_a=True)[0],
        ],
    ],
    ids=["the matrix", "read-only", "not positive", "singular", "the other triangle"],
)
def test_an_awkward_overwrite_leaves_what_scipy_does(function):
    def arguments():
        return (np.array(A + 1 - 2.5 * np.eye(5), order="F"),)

    assert_same_outcome(function, anfjit.jit(function), arguments, exact=False)


def test_expm_of_a_large_matrix_is_accurate():
    """SciPy's own error there is too large for it to be the reference."""
    compiled = anfjit.jit(lambda a: linalg.expm(a), strict=True)
    for a in ((rand(5, 5) - 0.5) * 9, rand(5, 5) * 20, np.triu(A), -30 * np.tril(A)):
        with mpmath.workdps(40):
            exact = np.array(mpmath.expm(mpmath.matrix(a.tolist())).tolist(), float)
        assert np.abs(compiled(a) - exact).max() < 3e-14 * np.abs(exact).max()


def with_data(x):
    turned = CSR.T
    turned.data = x.ravel()[: CSR.nnz] ** 2
    return turned @ x[:4]


# A function with an array for a result, and the operand at which to differentiate it.
SMOOTH = {
    "logsumexp": (lambda x: special.logsumexp(x[:3], 1, x[2:] + 0.5), B),
    "softmax": (lambda x: special.softmax(x, 0) + special.log_softmax(x), B),
    "broadcast loop": (lambda x: special.jv(np.arange(3), x[:, None]) * special.psi(x[0]), V + 1),
    "faddeeva": (lambda x: np.abs(special.wofz(x * 12 + 1j)), V),
    "solve": (lambda a: linalg.solve(a, a[0] ** 2), A),
    "solve positive": (lambda a: linalg.solve(a, B, assume_a="pos"), P),
    "solve_triangular": (lambda a: linalg.solve_triangular(a, a[:, :2] ** 2, "T", True), A),
    "complex triangle": (lambda z: np.abs(linalg.solve_triangular(z, z[0] ** 2)), Z),
    "cho_factor": (lambda a: linalg.cho_factor(a, True)[0] + linalg.cholesky(a), P),
    "cho_solve": (lambda a: linalg.cho_solve(linalg.cho_factor(a), a[0] ** 2), P),
    "lu_solve": (lambda a: linalg.lu_solve(linalg.lu_factor(a[::-1]), V, 1), A),
    "solve_banded": (lambda ab: linalg.solve_banded((2, 1), ab, ab[0]), BAND),
    "solveh_banded": (lambda ab: linalg.solveh_banded(ab, ab[0]), UPPER_BAND),
    "inv and det": (lambda a: linalg.inv(a) * linalg.det(a), A),
    "eigh": (lambda a: linalg.eigh(a)[1] ** 2 * linalg.eigvalsh(a), A),
    "eigh of a pair": (lambda a: linalg.eigh(a * a, a + P, subset_by_index=(1, 2))[1] ** 2, A),
    "expm": (lambda a: linalg.expm(a), np.diag(V[:3])),
    "expm with squaring": (lambda a: linalg.expm(a), (rand(3, 3) - 0.7) * 12),
    "norm and toeplitz": (lambda v: linalg.toeplitz(v) * linalg.norm(v), V),
    "fft and dct": (lambda v: np.abs(fft.fft(v)) + fft.dct(v) * fft.idst(v), V),
    "sparse data": (with_data, B),
    "sparse": (lambda x: CSR.T @ (CSC @ x) ** 2, B),
}


@pytest.mark.parametrize("name", [name for name in SMOOTH if is_drawn(name, 0.1)])
def test_derivatives_match_finite_differences(name):
    function, x = SMOOTH[name]
    weights = rand(*function(x).shape, seed=1)

    def total(x):
        return np.sum(function(x) * weights)

    assert_gradient(total, (x,), "native")
    if "expm" not in name or EXHAUSTIVE:
        assert_second_order(total, (x,), "vm")


@pytest.mark.parametrize("pipeline", SHARES)
def test_a_likelihood_with_a_sparse_design_has_a_gradient(pipeline):
    def likelihood(x):
        cover = linalg.cho_factor(P + np.diag(x))
        noise = np.random.default_rng(1).uniform(0.1, 1.0, 4)
        return special.logsumexp(CSR @ linalg.cho_solve(cover, special.gammaln(x)), b=noise)

    assert_gradient(likelihood, (V,), pipeline)
