"""Calls of `np.linalg`, for `test_numpy.py`."""

import numpy as np

ALL, REAL, INEXACT, ONCE = "biufc", "biuf", "fc", "b"


def noise(rng, dtype, *shape):
    """Of full rank and with no repeated singular values, so that the factors are unique."""
    if dtype.kind == "b":
        return np.broadcast_to(np.tri(*shape[-2:], dtype=bool), shape).copy()
    parts = rng.uniform(0, 4, (2, *shape)) + 12 * np.eye(*shape[-2:])
    return (parts[0] + 1j * parts[1] if dtype.kind == "c" else parts[0]).astype(dtype)


def definite(rng, dtype, *shape):
    a = noise(rng, dtype, *shape)
    return (
        np.tril(a, -1) + np.triu(a.mT, 1).conj().astype(dtype) + np.eye(shape[-1], dtype=dtype) * 20
    )


INPUTS = {
    "sq": lambda rng, dtype: noise(rng, dtype, 4, 4),
    "big": lambda rng, dtype: noise(rng, dtype, 2, 9, 9),
    "sqs": lambda rng, dtype: noise(rng, dtype, 2, 1, 4, 4),
    "tall": lambda rng, dtype: noise(rng, dtype, 6, 4),
    "wides": lambda rng, dtype: noise(rng, dtype, 2, 3, 5),
    "pd": lambda rng, dtype: definite(rng, dtype, 4, 4).astype(dtype),
    "pds": lambda rng, dtype: definite(rng, dtype, 2, 3, 3).astype(dtype),
}

ROWS = [
    ("np.linalg.cholesky(pd), np.linalg.cholesky(pds, upper=True)", ALL),
    ("np.linalg.cholesky(-pd)", INEXACT),
    ("np.linalg.det(sq[::-1]), np.linalg.slogdet(sqs), np.linalg.det(e[:, :0])", ALL),
    ("np.linalg.slogdet(sq * 0)", INEXACT),
    ("np.linalg.det(tall)", ONCE),
    ("np.linalg.eigh(pd), np.linalg.eigvalsh(pds, 'U')", "iufc"),
    ("np.linalg.eigvals(pds)", "ifc"),
    ("np.linalg.eig(pd)", INEXACT),
    ("np.linalg.svd(wides)", ALL),
    ("np.linalg.svd(e), np.linalg.qr(e.T, 'complete')", INEXACT),
    ("np.linalg.svdvals(wides)", ALL),
    ("np.linalg.svdvals(n)", INEXACT),
    ("np.linalg.qr(tall), np.linalg.qr(wides, 'raw')", ALL),
    ("np.linalg.lstsq(tall, x[:6], 1e-9)", ALL),
    ("np.linalg.pinv(wides), np.linalg.pinv(pd, hermitian=True, rtol=None)", INEXACT),
    ("np.linalg.matrix_rank(a), np.linalg.matrix_rank(v)", ALL),
    ("np.linalg.matrix_power(sq, k + 3), np.linalg.matrix_power(sqs, 0)", ALL),
    ("np.linalg.matrix_power(sq, -k)", INEXACT),
    ("np.linalg.solve(sqs, t.transpose(0, 2, 1)), np.linalg.inv(big)", ALL),
    ("np.linalg.inv(np.arange(1.0, k + 8).reshape(3, 3))", ONCE),
    ("np.linalg.norm(t), np.linalg.norm(a, k + 1, 0), np.linalg.norm(v, np.inf)", ALL),
    ("np.linalg.vector_norm(t, ord=0), np.linalg.vector_norm(t, axis=(0, 2), ord=-np.inf)", ALL),
    ("np.linalg.norm(t, 1, (2, 0), True), np.linalg.norm(a, 'nuc')", ALL),
    ("np.linalg.matrix_norm(t), np.linalg.matrix_norm(a, ord=np.inf, keepdims=True)", ALL),
    ("np.linalg.cond(tall), np.linalg.cond(sqs * m[0, :2, None, None, None], 1)", "ifc"),
    ("np.linalg.multi_dot([a, sq, tall.T]), np.linalg.multi_dot((v, sq, sq, w))", "ifc"),
    ("np.polyfit(x[:6], tall, k, full=True)", "if"),
    ("np.polyfit(x[:6], tall[:, 0], 1, w=tall[:, 1], cov=True)", "f"),
]
