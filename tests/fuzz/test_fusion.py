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

CHAINS = int(os.environ.get("ANFJIT_TEST_CHAINS", "8"))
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


def defined(lines):
    """The function, and its compiled form."""
    file, namespace = f"<chain {hash(tuple(lines))}>", {"np": np, "__name__": "chain"}
    linecache.cache[file] = 0, None, lines, file
    exec(compile("".join(lines), file, "exec"), namespace)
    return namespace["steps"], anfjit.jit(namespace["steps"], strict=True)


@pytest.mark.parametrize("seed", range(CHAINS))
def test_a_fused_chain_gives_numpys_result(seed):
    rng = random.Random(seed)
    ndim, order = rng.choice([2, 2, 3, 3, 4]), rng.choice("CCF")
    lines = chain(rng, ndim)
    functions = defined(lines)
    shape = [rng.choice([1, 2, 2, 3, 4, 5, 9, 19]) for _ in range(ndim)]
    for _ in range(rng.choice([1, 2])):  # the second shape makes one extent a variable
        shape[rng.randrange(ndim)] = rng.randint(20, 70)
        print(*lines, shape, order)
        data = np.random.default_rng(seed).integers(-99, 99, shape)
        assert_same_outcome(*functions, lambda: (data.copy(order), 3))


# By what they give: a matrix, a vector as long as a column or as a row, or a number. The values
# stay small whole numbers, so that any order of a sum gives the same float.
PASSES = {
    "m": (
        "{m} - {c}[:, None]",
        "{m} * {r} % 5",
        "np.maximum({m}, {s}) - {m}",
        "{m} + np.outer({c}, {r}) % 3",
        "{m}[::-1] + {m}",
        "{m}[:, ::-1]",
    ),
    "c": ("{m} @ {r} % 7", "np.dot({r}, {m}.T) % 7", "{m}.max(1)", "{c} - {c}", "np.roll({c}, 1)"),
    "r": (
        "{c} @ {m} % 7",
        "{m}.T @ ({m} @ {r} % 3 - {c}) % 7",
        "({m} * {m}).sum(0) % 5",
        "{m}.min(0)",
        "{c}[1:] @ {m}[1:] % 7",
        "{m}.sum(0) % 7",
    ),
    "s": ("{m}.sum() % 9", "{c} @ {c} % 9", "{m}.max()", "{c}[3]", "({m} > 0).sum() % 3"),
}
WRITES = ("a[2] = {r}", "a[:, 1] = {c}", "c[:] = {c}")


def passes(rng):
    names, lines = {"m": ["a"], "c": ["c"], "r": ["r"], "s": ["2.0"]}, []

    def filled(text):
        parts = text.replace("}", "{").split("{")
        return "".join(rng.choice(names[x][-2:]) if x in names else x for x in parts)

    for number in range(rng.randint(2, 7)):
        kind = rng.choice("mccrrs")
        lines.append(f"x{number} = {filled(rng.choice(PASSES[kind]))}")
        names[kind].append(f"x{number}")
        lines += [filled(rng.choice(WRITES))] * (rng.random() < 0.1)
    kept = [name for own in names.values() for name in own[1:][-2:] if rng.random() < 0.8]
    lines.append(f"return x{number}, {', '.join(kept)}")
    return ["def steps(a, c, r):\n", *(f"    {line}\n" for line in lines)]


@pytest.mark.parametrize("seed", range(CHAINS))
def test_passes_over_one_matrix_give_numpys_results(seed):
    rng = random.Random(seed)
    lines, order = passes(rng), rng.choice("CCF")
    functions = defined(lines)
    shapes = [(403, 350), (70, 2100), (4501, 33), (45000, 3), (5, 9), (19, 5000), (700, 190)]
    for shape in rng.sample(shapes, rng.choice([1, 1, 2])):
        print(*lines, shape, order)
        draw = np.random.default_rng(seed).integers
        data = [draw(-4, 5, own).astype(float) for own in (shape, shape[0], shape[1])]
        assert_same_outcome(*functions, lambda: tuple(x.copy(order) for x in data))


MASKS = ("m", "a > k", "b < a", "m & (b > 0)", "a == 77", "a < 99", "a == b[..., :1]")
SELECTIONS = ("a[{w}]", "b[{w}]", "(a + b.max(-1, keepdims=True))[{w}]", "a[::-1][{w}]", "a[m]")
ON_SELECTIONS = (
    "p = p * 2 - {x}",
    "p = np.where(p > {x}, p, k)",
    "p += {x}",
    "p = p // 3 % 5 // ({x} * {x} + 1)",
    "q = {x}",
    "total += p.sum() + len(q)",
    "total += p.max() - {x}.min()",
    "total += (p - p.max(keepdims=True)).sum() + (q > 0).any()",
    "total += p.argmax()",
    "if k > 2: total += p[:3].sum()",
    "if k > 2: total += q.sum()",
    "for _ in range(k): total += p.sum()",
    "a[{w}] = p",
    "a[{w}] -= {x} * q",
    "b[{w}] = q[::-1]",
    "b[::-1][{w}] = {x}",
    "a[{w}] = q[:1]",
    "a[{w}] = k",
    "w[0] = ~w[0]",
)


def masked(rng):
    lines = [f"w = {rng.choice(MASKS)}", "p, q, total = a[w], b[w], 0"]
    for step in rng.choices(ON_SELECTIONS, k=rng.randint(1, 5)):
        selection = rng.choice(SELECTIONS[:4] * 3 + SELECTIONS[4:])
        lines.append(step.replace("{x}", selection).format(w="w"))
    lines.append(rng.choice(["return total"] * 3 + ["return total, p"]))
    return ["def steps(a, b, m, k):\n", *(f"    {line}\n" for line in lines)]


@pytest.mark.parametrize("seed", range(CHAINS))
def test_work_under_a_mask_gives_numpys_results(seed):
    rng = random.Random(seed)
    lines, order = masked(rng), rng.choice("CCF")
    functions = defined(lines)
    shapes = rng.choice([[(3,), (4100,), (70001,)], [(2, 5), (37, 90), (1, 2050)]])
    for shape in rng.sample(shapes, rng.choice([1, 1, 2])):
        generator = np.random.default_rng(seed)
        a, b = generator.integers(-9, 9, (2, *shape))
        for share, are_one in ((0.5, False), (0.003, False), (1, False), (0.9, True)):
            print(*lines, shape, order, share, are_one)
            mask = generator.random(shape) < share

            def arguments():
                own = a.copy(order)
                return own, own if are_one else b.copy(), mask.copy(), 3

            assert_same_outcome(*functions, arguments)


STAGES = (
    "{x}[1:] * 3 - {x}[:-1] // 2",
    "{x}[2:] + {x}[1:-1] % 7 - {x}[:-2] * {x}[2:]",
    "{x}[1:-1, 2:] + {x}[2:, 1:-1] // 3 + {x}[:-2, 1:-1] - {x}[1:-1, :-2]",
    "{x}[:, 1:] % 11 - {x}[:, :-1]",
    "{x}[3:] ^ {x}[:-3] // 5 + {x}[1:-2].max(1, keepdims=True)",
    "np.roll({x}, 1, 0)[1:] % 9 + {x}[:-1]",
    "{x}[::-1] // 3 + {x}",
    "{x} // 3 + {y}[1:-1][: len({x}), : {x}.shape[1]][:1]",
)


def stages(rng):
    lines = ["x0 = a * a // 3 + a % 5"]
    for number in range(rng.randint(1, 4)):
        stage = rng.choice(STAGES[:3] * 2 + STAGES).format(
            x=f"x{number}", y=f"x{max(number - 1, 0)}"
        )
        lines.append(f"x{number + 1} = {stage}")
    last = f"x{number + 1}"
    target = f"[: len({last}), : {last}.shape[1]]"
    endings = [f"return {last}", f"a{target} = {last}", f"b{target} += {last}"]
    lines.append(rng.choice([*endings, f"return {last}[:, :1] + b[:, 1:]"]))
    return ["def steps(a, b):\n", *(f"    {line}\n" for line in lines)]


@pytest.mark.parametrize("seed", range(CHAINS))
def test_stencils_in_stages_give_numpys_results(seed):
    rng = random.Random(seed)
    lines, order, depth = stages(rng), rng.choice("CCF"), rng.choice([(), (), (3,)])
    functions = defined(lines)
    shapes = [(301, 150), *rng.choice([[], [(90, 2500), *((rows, 40) for rows in range(1, 9))]])]
    for shape in shapes:
        print(*lines, shape, order)
        a, b = np.random.default_rng(seed).integers(-99, 99, (2, *shape, *depth))
        assert_same_outcome(*functions, lambda: (a.copy(order), np.resize(b, (301, *b.shape[1:]))))


RUNS = (
    "{x}.cumsum()",
    "np.maximum.accumulate({x}) - {y}",
    "np.cumsum({x} - {y})[:] * 2",
    "np.minimum.accumulate({x})[::-1]",
    "{x} - {y}.max()",
    "np.roll({x}, 1) + {y}[:1]",
    "np.where({x} > 0, {y}, 0.5)",
)


@pytest.mark.parametrize("seed", range(CHAINS))
def test_chains_of_scans_keep_every_bit(seed):
    rng, lines = random.Random(seed), ["x0 = a"]
    for number in range(rng.randint(1, 4)):
        step = rng.choice(RUNS[:3] + RUNS).format(x=f"x{number}", y=f"x{rng.randint(0, number)}")
        lines.append(f"x{number + 1} = {step}")
    endings = ["return {}", "return {}.max()", "return ({} > 0).sum()", "a[:] = {}", "return -{}"]
    lines.append(rng.choice(endings).format(f"x{number + 1}"))
    functions = defined(["def steps(a):\n", *(f"    {line}\n" for line in lines)])
    for size in (70000, 300, 1, 0)[: rng.choice([1, 4])]:
        print(*lines, size, sep="\n")
        data = np.random.default_rng(seed).normal(size=size)
        assert_same_outcome(*functions, lambda: (data.copy(),))


IN_A_LOOP = (
    "out[i, : i + 1] = a[:, i] @ b[:, : i + 1]",
    "out[i:, i] += b[:, i:].T @ a[:, i]",
    "out[i, i + 2 : n] = np.dot(a.T[i + 2 : n], b.T[i])",
    "out[i, 3:i] -= a[:, i] @ a[:, 3:i]",
    "out[i, : len(a)] = a[:, 1:] @ out.T[1 : a.shape[1], i] % 5",
    "out[0, i] = a[:, 0] @ b[:, i] % 7",
    "a[1, i] = a[2:, 3] @ b[2:, i] % 7",
    "b[2, i] = (np.abs(a[:, i] - b[:, i]) * 2).max() % 7",
    "total += (a[k:, i] * a[k:, 0]).sum()",
    "total += (a[:18, i % 9 :][:, :18] @ b[:18, :18]).sum()",
    "out[:18, :18] += a[:18, :18] * i @ b[:18, :18]",
    "if total > 1e5: break",
)


@pytest.mark.parametrize("seed", range(CHAINS))
def test_loops_around_products_give_numpys_results(seed):
    rng = random.Random(seed)
    lines = [
        "def steps(a, b, n, k):\n",
        "    out, total = np.ones((a.shape[1], a.shape[1])), 0.0\n",
        f"    for i in range({rng.choice(['0', '0', '5', 'k'])}, n):\n",
        *(f"        {line}\n" for line in rng.sample(IN_A_LOOP, rng.choice([1, 1, 2, 3]))),
        "    return out, total\n",
    ]
    functions, order = defined(lines), rng.choice("CCF")
    for shape in [(30, 140), (19, 270)][: rng.choice([1, 2])]:
        a, b = np.random.default_rng(seed).integers(-3, 4, (2, *shape)) * 1.0
        for n, k, are_one in (
            (shape[1], 1, False),
            (65, -2, False),
            (99, 0, True),
            (999, 3, False),
        ):
            print(*lines, shape, order, n, k, are_one)

            def arguments():
                own = a.copy(order)
                return own, own if are_one else b.copy(order), n, k

            assert_same_outcome(*functions, arguments)
