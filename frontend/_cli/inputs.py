"""From words on the command line to functions, graphs and arguments."""

from __future__ import annotations

import ast
import contextlib
import importlib.util
import json
import re
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from anfjit._loading import is_model_file, load
from anfjit.ir.errors import CompileError, FormatError, PipelineError, describe_placeholders
from anfjit.ir.graph import FuncGraph
from anfjit.ir.types.abstract import DTYPES

_BELOW_GRAPHS = ".kernels", ".loops", ".cl", ".cu", ".ll", ".s", ".dot", ".html", ".error"
_TYPE = re.compile(r"([a-z]+\d+)\[(.*)\]")


class UsageError(Exception):
    """The command line asks for what cannot be had."""


class ProgramError(Exception):
    """The user's own code raised."""


@contextlib.contextmanager
def users_code(doing: str) -> Iterator[None]:
    try:
        yield
    except (CompileError, PipelineError):
        raise
    except Exception as error:
        told = "".join(traceback.format_exception_only(error)).rstrip()
        raise ProgramError(f"{doing} raised {told}") from None


@contextlib.contextmanager
def blaming_placeholders(name: str, target: Any) -> Iterator[None]:
    """Much works on a graph that lacks some constants. What does not, fails for that reason."""
    try:
        yield
    except (UsageError, OSError):
        raise
    except Exception as error:
        if not (isinstance(target, FuncGraph) and target.placeholders):
            raise
        raise FormatError(
            f"{name}: {describe_placeholders(target.placeholders)}, and this needs their values\n"
            "  hint: start from the source, as `file.py:function`, or from a saved `.anf` graph"
        ) from error


def read_text(name: str) -> str:
    try:
        raw = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
        return raw.decode(json.detect_encoding(raw))
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{name} is not Unicode text; save it as UTF-8") from None


def read_graph(name: str) -> FuncGraph:
    from anfjit.ir import verify
    from anfjit.ir.text import TextError, from_text

    if is_model_file(name) and Path(name).is_file():
        return load(name)
    if Path(name).suffix in _BELOW_GRAPHS:
        raise UsageError(f"{name} is no graph; of a dump's files, those that end in .ir are")
    try:
        graph = from_text(read_text(name))
    except TextError as error:
        raise FormatError(f"{name}: {error}") from None
    with blaming_placeholders(name, graph):
        verify(graph)
    return graph


def read_target(target: str) -> Any:
    file, colon, name = target.rpartition(":")
    if not (colon and file.endswith(".py")):
        if target.endswith(".py"):
            raise UsageError(f"say which function, as in {target}:main")
        return read_graph(target)
    path = Path(file).resolve()
    if not path.is_file():
        raise UsageError(f"cannot find {file}")
    module_name = path.stem if path.stem not in sys.modules else f"_{path.stem}"
    spec: Any = importlib.util.spec_from_file_location(module_name, path)
    found = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))  # as `python file.py` would
    with users_code(f"importing {file}"):
        spec.loader.exec_module(found)
    for part in name.split("."):
        if not hasattr(found, part):
            from anfjit.pipeline.config.steps import unknown

            own = [n for n in dir(found) if n[0] != "_" and callable(getattr(found, n, None))]
            raise UsageError(f"{file}: {unknown('function', part, own)}")
        found = getattr(found, part)
    return found


def read_argument(word: str, rng: np.random.Generator) -> Any:
    if word.lower().endswith(".npy"):
        try:
            with open(word, "rb") as file:
                return np.lib.format.read_array(file, allow_pickle=False)
        except (OSError, ValueError, EOFError, MemoryError) as error:
            raise UsageError(f"cannot read {word}: {error}") from None
    if typed := _TYPE.fullmatch(word):
        return _random_array(word, typed[1], typed[2], rng)
    try:
        return ast.literal_eval(word)
    except (ValueError, TypeError, SyntaxError, RecursionError):
        raise UsageError(
            f"the argument `{word}` is no .npy file, no type such as f32[128,64], and no Python "
            "literal; a string needs quotes of its own"
        ) from None


def _random_array(word: str, kind: str, extents: str, rng: np.random.Generator) -> Any:
    if kind not in DTYPES:
        raise UsageError(f"`{word}` has an unknown dtype; use one of {', '.join(DTYPES)}")
    try:
        shape, dtype = [int(n) for n in extents.split(",") if n.strip()], DTYPES[kind]
        if dtype.kind in "biu":
            return rng.integers(2 if dtype.kind == "b" else 10, size=shape).astype(dtype)
        values: Any = rng.standard_normal(shape)
        return np.asarray(
            values + 1j * rng.standard_normal(shape) if "c" in kind else values, dtype
        )
    except (ValueError, MemoryError) as error:
        raise UsageError(f"cannot make `{word}`: {error}") from None
