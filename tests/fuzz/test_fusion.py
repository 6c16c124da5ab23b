"""Random chains of whole-array steps, each of which reuses earlier ones, on up to four axes.

That is where fusion has most to choose. Integers make every result exact.
`ANFJIT_TEST_CHAINS` sets how many chains run.
"""

import linecache
import os
import random

import numpy as np
import pytest

import anfjit
from support.compare import assert_same_outcome

STEPS = (
    "{x} - {x}.sum({axis}, keepdims=True)",
    "{x} * {y}.max({last}, keepdims=True)",
    "{x} ^ {y}.sum({axes}, keepdims=True)",
    "{x} + {y}.argmin({axis}, keepdims=True)",
    "{x} * {y} * 3 + {x} // 7",
    "np.where({x} > {y}, {x}, -{y})",
    "np.roll({x}, k, {axis}) - {y}",
    "np.flip({x}, {axis}) + {y}",
    "{x}.cumsum({axis}) - {y}",
    "{x} + {y}[..., :1] * {y}[-1]",
    "{x} - {y}[..., np.arange({y}.shape[-1]) // 2]",
    "({x}.T * 5 - {y}.T.min({axis}, keepdims=True)).T",
    "({x}[..., None] * {y}[..., None, :]).sum(-1)",
)


def chain(rng, ndim):
    names, lines = ["a"], []
    for number in range(rng.randint(2, 5)):
        axes = tuple(rng.sample(range(ndim), rng.randint(1, ndim)))
        x, y = names[-1], rng.choice(names[-2:])
        step = rng.choice(STEPS).format(x=x, y=y, axis=axes[0], axes=axes, last=ndim - 1)
        names.append(f"x{number}")
        lines.append(f"{names[-1]} = {step}")
    ending = rng.choice(["return {}", "return {}.sum(-1)", "return {}.max(0)", "a[...] = {}"])
    return ["def steps(a, k):\n", *(f"    {line}\n" for line in [*lines, ending.format(names[-1])])]


@pytest.mark.parametrize("seed", range(int(os.environ.get("ANFJIT_TEST_CHAINS", "8"))))
def test_a_fused_chain_gives_numpys_result(seed):
    rng, file = random.Random(seed), f"<chain {seed}>"
    ndim, order = rng.choice([2, 2, 3, 3, 4]), rng.choice("CCF")
    lines, namespace = chain(rng, ndim), {"np": np, "__name__": "chain"}
    linecache.cache[file] = 0, None, lines, file
    exec(compile("".join(lines), file, "exec"), namespace)
    compiled = anfjit.jit(namespace["steps"], strict=True)
    shape = [rng.choice([1, 2, 2, 3, 4, 5, 9, 19]) for _ in range(ndim)]
    for _ in range(rng.choice([1, 2])):  # the second shape makes one extent a variable
        shape[rng.randrange(ndim)] = rng.randint(20, 70)
        print(*lines, shape, order)
        data = np.random.default_rng(seed).integers(-99, 99, shape)
        assert_same_outcome(namespace["steps"], compiled, lambda: (data.copy(order), 3))
