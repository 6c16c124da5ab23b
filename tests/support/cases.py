"""Loads the example programs of tests/cases/ and the workloads of benchmarks/."""

import functools
import importlib.util
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = (ROOT / "tests" / "cases", ROOT / "benchmarks")
# The modules whose programs compile under `strict=True`.
STRICT = "language language_corners mutation edges arrays array_algorithms everyday".split()


@functools.cache
def load(module_name):
    """The cases of one module, such as "language" or "speed", as {name: (fn, make_args)}."""
    registered = _import("registry", "registry").CASES
    start = len(registered)
    _import(module_name, f"cases_{module_name}")
    return {fn.__name__: (fn, make_args) for fn, make_args in registered[start:]}


def strict_cases():
    return {name: case for module in STRICT for name, case in load(module).items()}


@functools.cache
def _import(file_stem, module_name):
    paths = [folder / f"{file_stem}.py" for folder in FOLDERS]
    path = next((path for path in paths if path.exists()), None)
    if path is None:
        raise LookupError(f"no module of cases at {' or '.join(map(str, paths))}")
    spec = importlib.util.spec_from_file_location(module_name, path)
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
