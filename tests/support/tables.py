"""The tables of NumPy calls, as functions with arguments.

Each `table_*.py` of `tests/passes/library/numpy` has `ROWS` of `(code, dtype kinds)`. The code is
an expression, or assignments joined by `;`, on the names in `INPUTS` and in the table's own
`INPUTS`, if any.
"""

import ast
import dataclasses
import functools
import linecache
import runpy
import warnings
import zlib
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from anfjit.ir.types.abstract import DTYPE_NAMES
from support.compare import observe

FOLDER = Path(__file__).resolve().parents[1] / "passes" / "library" / "numpy"
NAMESPACE = {"np": np, "as_strided": as_strided, "sliding_window_view": sliding_window_view}
NOT_FOR_HALVES = ("np.fft.", "np.nextafter", "np.spacing", "subtract.reduce(", "divide.reduce(")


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


def _reversed(array):
    return np.flip(np.flip(array).copy())


# Those under one name have one type, and so share a compilation.
LAYOUTS = {"C": [np.asarray], "Fortran": [np.asfortranarray], "strided": [_with_gaps, _reversed]}


@dataclasses.dataclass(frozen=True, eq=False)
class Row:
    code: str
    kinds: str
    inputs: dict

    @functools.cached_property
    def parameters(self):
        names = [node for node in ast.walk(ast.parse(self.code)) if isinstance(node, ast.Name)]
        bound = {node.id for node in names if isinstance(node.ctx, ast.Store)}
        return sorted({node.id for node in names if node.id in self.inputs} - bound)

    @functools.cached_property
    def function(self):
        statements = ast.parse(self.code).body
        is_expression = len(statements) == 1 and isinstance(statements[0], ast.Expr)
        source = f"def row({', '.join(self.parameters)}):\n"
        source += f"    {'return ' * is_expression}{self.code}\n"
        file = f"<row {zlib.crc32(self.code.encode())}>"
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
        namespace = {**NAMESPACE, "__name__": "row"}
        exec(compile(source, file, "exec"), namespace)
        return namespace["row"]

    def arguments(self, dtype, lay_out=np.asarray):
        made = (
            self.inputs[name](np.random.default_rng(list(name.encode())), dtype)
            for name in self.parameters
        )
        return tuple(lay_out(x) if isinstance(x, np.ndarray) else x for x in made)

    @functools.cached_property
    def dtypes(self):
        refused = [np.float16] if any(name in self.code for name in NOT_FOR_HALVES) else []
        return [d for d in DTYPE_NAMES if d.kind in self.kinds and d not in refused]

    @functools.cached_property
    def layouts(self):
        """Those that make a difference to its arguments."""
        rank = max(map(np.ndim, self.arguments(self.dtypes[0])), default=0)
        return ["C", "strided", "Fortran"][: rank + 1]

    def raises(self, dtype):
        """Whether NumPy does."""
        with warnings.catch_warnings(action="ignore"):
            return observe(self.function, self.arguments(dtype)).error is not None

    @functools.cached_property
    def main_dtype(self):
        """The most telling of those on which NumPy gets to the row's end, if it does on any."""
        dtypes = sorted(self.dtypes, key=lambda d: ("ficub".index(d.kind), -d.itemsize))
        return next((dtype for dtype in dtypes if not self.raises(dtype)), dtypes[0])

    @functools.cached_property
    def spellings(self):
        """`np.linalg.inv` for a function, and `.sum` for a method or an attribute."""
        return set(_spellings(ast.walk(ast.parse(self.code))))

    @functools.cached_property
    def calls(self):
        """The spellings of what it calls."""
        nodes = ast.walk(ast.parse(self.code))
        return set(_spellings(node.func for node in nodes if isinstance(node, ast.Call)))


def _spellings(nodes):
    for node in nodes:
        if isinstance(node, ast.Name):
            yield node.id
        elif isinstance(node, ast.Attribute):
            text = ast.unparse(node)
            is_function = text.startswith("np.") and text.replace(".", "").isidentifier()
            if is_function and not isinstance(eval(ast.unparse(node.value), NAMESPACE), np.ufunc):
                yield text
            else:
                yield f".{node.attr}"


ROWS = [
    Row(code, kinds, INPUTS | table.get("INPUTS", {}))
    for table in (runpy.run_path(str(path)) for path in sorted(FOLDER.glob("table_*.py")))
    for code, kinds in table["ROWS"]
]
