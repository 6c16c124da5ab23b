"""`einsum` at sizes at which it takes a contraction order and matrix products."""

import numpy as np
import pytest

import anfjit
from support.compare import assert_matches, assert_same_outcome
from support.derivatives import assert_gradient

EXTENTS = dict(zip("bhijklmn", (3, 2, 11, 12, 13, 9, 10, 8), strict=True)) | {"1": 1}
# Subscripts, and the shapes of the operands where those differ from what the subscripts say.
CONTRACTIONS = [
    ("ij,jk,kl,lm,mn->in", None),
    ("ij,kj->ki", None),
    ("bhik,bhjk->bihj", None),
    ("ibj,jkl,lb->kib", None),
    ("ijl,mjlk->mik", None),
    ("iij,jkm,k,,l->li", None),
    ("ij,jk,ki", None),
    ("ijk,klm->k", None),
    ("...ij,...jk", "b1ij,hjk"),
    ("ij,jk->ik", "i1,jk"),
    ("ij,jk,kl->il", "ij,mk,kl"),
]


def operands(terms, dtype=float):
    """Small integers, whose sums are exact in any order."""
    rng, shapes = np.random.default_rng(0), terms.partition("->")[0].split(",")
    return [rng.integers(-2, 3, [EXTENTS[own] for own in term]).astype(dtype) for term in shapes]


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize(("subscripts", "shapes"), CONTRACTIONS)
def test_a_contraction_has_numpys_values_and_layout(subscripts, shapes, optimize):
    def contract(*arrays):
        return np.einsum(subscripts, *arrays, optimize=optimize)

    given = operands(shapes or subscripts)
    given[0] = np.asfortranarray(given[0])
    assert_matches(contract, lambda: given, exact=False)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float16, np.complex64])
def test_a_chain_keeps_its_dtype(dtype):
    def chain(a, b, c):
        return np.einsum("ij,jk,kl", a, b, c)

    assert_matches(chain, lambda: operands("ij,jk,kl", dtype), exact=False)


def test_a_long_chain_is_not_multiplied_out():
    def chain(a):
        return np.einsum("ab,bc,cd,de,ef,fg,gh->ah", a, a, a, a, a, a, a)

    a = np.eye(300)[::-1].copy()
    assert np.array_equal(anfjit.jit(chain, strict=True)(a), a)


def test_an_infinity_meets_each_term_of_a_sum():
    def chain(a, b, c):
        return np.einsum("ij,jk,kl", a, b, c)

    a, b, c = np.ones((9, 9)), np.ones((9, 9)), np.ones((9, 9))
    a[0, 0], b[0, 1], b[1, 0], c[0, 0] = np.inf, -1, -1, np.inf
    assert_matches(chain, lambda: (a, b, c), exact=False)


def scores(x, w, y):
    return np.einsum("bij,jk,blk->bil", x, w, y)


@pytest.mark.parametrize("pipeline", ["native", "onnxruntime"])
def test_extents_that_vary_may_broadcast_be_empty_or_clash(pipeline):
    compiled = anfjit.jit(scores, pipeline, strict=True)
    x, w, y = operands("bij,jk,blk")
    for own in ((x, w), (x[..., :1].copy(), w), (x[..., :0].copy(), w[:0]), (x, w[:2])):
        assert_same_outcome(scores, compiled, lambda: (*own, y), exact=False)


def test_a_contraction_has_a_gradient():
    given = operands("bij,jk,blk")
    assert_gradient(
        lambda w, x, y: np.sin(scores(x, w, y) / 50).sum(), (given[1], *given[::2]), "native"
    )
