"""Every function of the NumPy library, against NumPy, over dtypes and layouts.

Each `table_*.py` beside this file has `ROWS` of `(code, dtype kinds)`. The code is an expression,
or assignments joined by `;`, on the names in `INPUTS` and in the table's own `INPUTS`, if any.
By default every row runs on `vm`, and a share of them on `native`, each for a sample of dtypes and
layouts that `ANFJIT_TEST_SEED` picks. `ANFJIT_TEST_EXHAUSTIVE=1` runs every combination.
"""

import ast
import itertools
import linecache
import os
import random
import runpy
import zlib
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from anfjit.ir.types.abstract import DTYPE_NAMES
from anfjit.passes.library.numpy.listing import numpy_entries
from support.compare import assert_matches

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EXHAUSTIVE = os.environ.get("ANFJIT_TEST_EXHAUSTIVE") == "1"
SEED = os.environ.get("ANFJIT_TEST_SEED", "")
SAMPLES = {"native": 1, "vm": 1}
NATIVE_SHARE = 0.4  # compiling every row to machine code takes several minutes
NAMESPACE = {"np": np, "as_strided": as_strided, "sliding_window_view": sliding_window_view}


def values(rng, dtype, *shape):
    """Small multiples of a quarter, so that there are ties and zeros."""
    if dtype.kind == "c":
        return (values(rng, np.dtype(float), *shape) + 1j * rng.integers(-3, 4, shape)).astype(
            dtype
        )
    if dtype.kind == "f":
        return (rng.integers(-16, 17, shape) / 4).astype(dtype)
    return rng.integers(-4 * (dtype.kind == "i"), 2 if dtype.kind == "b" else 8, shape).astype(
        dtype
    )


def with_special(array, places, special):
    if array.dtype.kind in "fc":
        array.flat[places] = special
    return array


INPUTS = {
    "a": lambda rng, dtype: values(rng, dtype, 3, 4),
    "b": lambda rng, dtype: values(rng, dtype, 3, 4),
    "t": lambda rng, dtype: values(rng, dtype, 2, 3, 4),
    "v": lambda rng, dtype: values(rng, dtype, 4),
    "w": lambda rng, dtype: values(rng, dtype, 4),
    "x": lambda rng, dtype: values(rng, dtype, 150),  # long enough to leave the short paths
    "s": lambda rng, dtype: np.sort(values(rng, dtype, 7)),
    "e": lambda rng, dtype: values(rng, dtype, 0, 3),
    "g": lambda rng, dtype: with_special(
        values(rng, dtype, 3, 4), [1, 4, 6, 9], [np.nan, np.inf, -np.inf, np.nan]
    ),
    "n": lambda rng, dtype: with_special(values(rng, dtype, 3, 4), [1, 5, 6, 9], np.nan),
    "m": lambda *_: np.array([[1, 0, 0, 1], [0, 1, 1, 0], [1, 1, 0, 1]], bool),
    "i": lambda *_: np.array([2, 0, -1, 2, 1]),
    "k": lambda *_: 2,
}


def _with_gaps(array):
    return np.repeat(array, 2, axis=-1)[..., ::2]


LAYOUTS = {
    "C": lambda array: array,
    "Fortran": np.asfortranarray,
    "gaps": _with_gaps,
    "reversed": lambda array: np.flip(np.flip(array).copy()),
}

TABLES = [runpy.run_path(str(path)) for path in sorted(Path(__file__).parent.glob("table_*.py"))]
ROWS = [
    (code, kinds, INPUTS | table.get("INPUTS", {}))
    for table in TABLES
    for code, kinds in table["ROWS"]
]


def as_function(code, inputs):
    tree = ast.parse(code)
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    bound = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    parameters = sorted({node.id for node in names if node.id in inputs} - bound)
    body = f"return {code}" if isinstance(tree.body[-1], ast.Expr) and len(tree.body) == 1 else code
    source = f"def row({', '.join(parameters)}):\n    {body}\n"
    file = f"<row {zlib.crc32(code.encode())}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    namespace = {**NAMESPACE, "__name__": "row"}
    exec(compile(source, file, "exec"), namespace)
    return namespace["row"], parameters


def check(code, inputs, dtype, layout, pipeline):
    function, parameters = as_function(code, inputs)

    def arguments():
        made = (
            inputs[name](np.random.default_rng(list(name.encode())), dtype) for name in parameters
        )
        return tuple(LAYOUTS[layout](x) if isinstance(x, np.ndarray) else x for x in made)

    assert_matches(function, arguments, pipeline, exact=False)


def cases():
    for (code, kinds, inputs), pipeline in itertools.product(ROWS, SAMPLES):
        dtypes = [dtype for dtype in DTYPE_NAMES if dtype.kind in kinds]
        variants = list(itertools.product(dtypes, LAYOUTS))
        if not EXHAUSTIVE:
            rng = random.Random(code + pipeline + SEED)
            if pipeline == "native" and rng.random() > NATIVE_SHARE:
                continue
            # Each kind is as likely as any other, however many sizes it has.
            weights = [1 / sum(d.kind == dtype.kind for d in dtypes) for dtype, _ in variants]
            variants = rng.choices(variants, weights, k=SAMPLES[pipeline])
        for dtype, layout in dict.fromkeys(variants):
            yield pytest.param(
                code, inputs, dtype, layout, pipeline, id=f"{pipeline}-{dtype}-{layout}-{code}"
            )


@pytest.mark.parametrize(("code", "inputs", "dtype", "layout", "pipeline"), list(cases()))
def test_matches_numpy(code, inputs, dtype, layout, pipeline):
    check(code, inputs, dtype, layout, pipeline)


def _spellings(code):
    """`np.linalg.inv` for a function, and `.sum` for a method or an attribute."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.Attribute):
            text = ast.unparse(node)
            is_function = text.startswith("np.") and text.replace(".", "").isidentifier()
            if is_function and not isinstance(eval(ast.unparse(node.value), NAMESPACE), np.ufunc):
                yield text
            else:
                yield f".{node.attr}"


def test_every_registered_function_has_a_row():
    used = {spelling for code, _, _ in ROWS for spelling in _spellings(code)}
    missing = [entry.name for entry in numpy_entries() if entry.spelling not in used]
    assert missing == []
