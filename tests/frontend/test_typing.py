"""A type checker follows a function through `jit` and `grad`, and a call through a `Cell`."""

import importlib
from pathlib import Path

import pytest

import anfjit

PROGRAM = """
from typing import Any, assert_type

import anfjit


def scaled(x: float, times: int = 2) -> float:
    return x * times


class Ruler:
    @anfjit.jit(strict=True)
    def length(self, text: str) -> int:
        return len(text)


@anfjit.jit(pipeline="vm")
class Double(anfjit.Cell):
    def construct(self, x: int) -> list[int]:
        return [x, x]


assert_type(anfjit.jit(scaled)(1.0, times=3), float)
assert_type(anfjit.value_and_grad(scaled)(1.0), tuple[float, Any])
assert_type(Ruler().length("abc"), int)
assert_type(anfjit.jit(Double())(1), list[int])
anfjit.jit(scaled).explain(1.0)
anfjit.jit(scaled)("a")  # type: ignore[arg-type]
anfjit.jit(scaled, strcit=True)  # type: ignore[call-overload]
anfjit.grad(scaled)(1.0, time=3)  # type: ignore[call-arg]
Double()("a")  # type: ignore[arg-type]
"""


@pytest.mark.slow
def test_mypy_sees_the_types_of_compiled_functions_and_cells(tmp_path, monkeypatch):
    from mypy import api

    # mypy cannot follow an editable install, so it reads links that are shaped like the wheel.
    (package := tmp_path / "anfjit").mkdir()
    entries = {entry.name: entry for entry in Path(anfjit.__file__).parent.iterdir()}
    for name in ("backends", "configs", "ir", "passes", "pipeline"):
        entries[name] = Path(importlib.import_module(f"anfjit.{name}").__file__).parent
    for name, entry in entries.items():
        (package / name).symlink_to(entry)
    monkeypatch.chdir(tmp_path)
    report, _, status = api.run(["--follow-imports=silent", "--warn-unused-ignores", "-c", PROGRAM])
    assert status == 0, report
