"""The reference evaluation of the primitives that call C and Fortran routines."""

import numpy as np
import pytest

from anfjit.ir import prim
from anfjit.ir.types import records


def test_lapack_overwrites_its_arrays_and_returns_info():
    a = np.array([[4.0, 2.0], [2.0, 10.0]])
    assert prim.lapack(("U", 2, a, 2), "dpotrf") == 0
    assert np.tril(a).tolist() == [[2.0, 0.0], [1.0, 3.0]]
    assert prim.lapack(("U", 2, np.diag([1.0, -1.0]), 2), "dpotrf") == 2


def test_lapack_refuses_a_size_beyond_32_bits():
    with pytest.raises(MemoryError, match="32-bit"):
        prim.lapack(("U", 2**31, np.eye(2), 2), "dpotrf")


def test_a_sampler_advances_the_generator_that_it_is_given():
    ours, theirs = np.random.default_rng(1), np.random.default_rng(1)
    (source,) = records.fields(ours)
    assert prim.c_call((source, 1.0, 2.0), "random_normal", float) == theirs.normal(1.0, 2.0)
    assert ours.bit_generator.state == theirs.bit_generator.state
