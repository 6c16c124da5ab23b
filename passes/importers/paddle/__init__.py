"""PaddlePaddle's inference models: `.pdmodel` of 2.x and `.json` of 3.x, with `.pdiparams`.

Each format's reader gives the same `Program`, whose operators share one table of converters.
"""

from __future__ import annotations

from pathlib import Path

from anfjit.ir.graph import FuncGraph
from anfjit.passes.importers.builder import Builder
from anfjit.passes.importers.paddle import control, layers, pdmodel, pir  # noqa: F401
from anfjit.passes.importers.paddle.converters import TABLE
from anfjit.passes.importers.paddle.parameters import read_weights
from anfjit.passes.importers.paddle.program import Scope


def load(path: Path) -> FuncGraph:
    reader = pir if path.suffix.lower() == ".json" else pdmodel
    program = reader.read(path.read_bytes())
    TABLE.check(operator.name for operator in program.body.all_operators())
    b = Builder(path)
    scope = Scope(b, TABLE, {})
    for name, array in read_weights(path, program.weights).items():
        with b.converting(f"the weight `{name}`", is_operator=False):
            scope.values[name] = b.weight(name, array)
    for key, (name, kind) in program.inputs.items():
        scope.values[key] = b.parameter(name, kind.dtype, kind.shape)
    results = scope.run(program.body)
    with b.converting("its outputs", is_operator=False):
        return b.finish(results)
