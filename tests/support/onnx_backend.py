"""anfjit behind ONNX's backend interface, and the node tests of the installed `onnx` package.

As a program it counts how they end: `python tests/support/onnx_backend.py [PATTERN]`.
"""

import argparse
import collections
import copy
import dataclasses
import functools
import re
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner
from onnx.reference import ReferenceEvaluator

import anfjit
from anfjit.ir.errors import FormatError

PLAIN_TYPES = {
    getattr(onnx.TensorProto, name)
    for name in "BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT DOUBLE".split()
}


class Prepared(BackendRep):
    def __init__(self, function):
        self.function = function

    def run(self, inputs, **_):
        found = self.function(*map(np.asarray, inputs))
        return found if isinstance(found, tuple) else (found,)


class Anfjit(Backend):
    @classmethod
    def prepare(cls, model, device="CPU", pipeline="native", **_):
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(model, path := Path(folder, "model.onnx"))
            return Prepared(anfjit.jit(anfjit.load(path), pipeline, strict=True, cache=False))

    @classmethod
    def supports_device(cls, device):
        return device == "CPU"


@functools.cache
def node_tests():
    """By name, those whose inputs and outputs are tensors of bool, integers or float32/64."""
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    return {
        case.name: case
        for case in cases
        if all(
            value.type.tensor_type.elem_type in PLAIN_TYPES
            for value in (*case.model.graph.input, *case.model.graph.output)
        )
    }


def as_arrays(values):
    return [
        onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x)
        for x in values
    ]


def with_constants(case, first):
    """The test with its inputs from number `first` on as constants, as real models have them."""
    model, (inputs, expected) = copy.deepcopy(case.model), case.data_sets[0]
    for value, array in list(zip(model.graph.input, as_arrays(inputs)))[first:]:
        tensor = onnx.numpy_helper.from_array(array)
        model.graph.node.insert(
            0, onnx.helper.make_node("Constant", [], [value.name], value=tensor)
        )
    del model.graph.input[first:]
    return dataclasses.replace(case, model=model, data_sets=[(inputs[:first], expected)])


def outcome(case, pipeline):
    """How a test ends, and why: "passed", "refused", "disputed", "wrong" or "crashed".

    A test is disputed if ONNX's own evaluator fails it too, and we agree with that evaluator.
    """
    try:
        prepared = Anfjit.prepare(case.model, pipeline=pipeline)
        results = [prepared.run(as_arrays(inputs)) for inputs, _ in case.data_sets]
    except (FormatError, anfjit.CompileError, NotImplementedError) as error:
        return "refused", str(error)
    except Exception as error:
        return "crashed", repr(error)
    for found, (inputs, expected) in zip(results, case.data_sets):
        if why := difference(case, as_arrays(expected), found):
            names = [value.name for value in case.model.graph.input]
            own = ReferenceEvaluator(case.model).run(None, dict(zip(names, as_arrays(inputs))))
            agrees = difference(case, as_arrays(expected), own) and not difference(case, own, found)
            return "disputed" if agrees else "wrong", why
    return "passed", ""


def difference(case, expected, found):
    try:
        Runner.assert_similar_outputs(expected, found, case.rtol, case.atol)
    except AssertionError as error:
        return str(error)
    return ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--pipeline", default="native")
    options = parser.parse_args()
    counts = collections.Counter()
    for name, case in node_tests().items():
        if re.search(options.pattern, name):
            with np.errstate(all="ignore"):
                result, why = outcome(case, options.pipeline)
            counts[result] += 1
            if why:
                print(result, name, " ".join(why.split())[:300], flush=True)
    share = counts["passed"] / counts.total()
    print(f"onnx {onnx.__version__}: {dict(counts)} of {counts.total()}; {share:.1%} pass")


if __name__ == "__main__":
    main()
