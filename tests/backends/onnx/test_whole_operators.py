"""An imported model goes out again with its operators whole, and means the same."""

import numpy as np
import onnx
import onnxruntime
import pytest

import anfjit
from support.sampling import all_in_ci

# Each takes `x`, of shape (N, 4, 7, 6), and may use these weights.
WEIGHTS = {"w": (6, 2, 3, 2), "c": (4,), "six": (6,), "m": (5, 168), "five": (5,)}
WHOLE = [
    "Conv<group=2, strides=[2, 1], pads=[1, 0, 2, 1], dilations=[1, 2]>(x, w, six)",
    'Conv<group=2, auto_pad="SAME_LOWER">(x, w)',
    "MaxPool<kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 1]>(x)",
    "AveragePool<kernel_shape=[3, 3], pads=[1, 1, 1, 1], count_include_pad=1>(x)",
    "GlobalAveragePool(x)",
    "GlobalMaxPool(x)",
    "BatchNormalization<epsilon=0.5>(x, c, c, c, c)",
    "InstanceNormalization(x, c, c)",
    "LayerNormalization(x, six)",
    "Gemm<transB=1, alpha=2.0>(rows, m, five)",
    *("Relu(x)", "LeakyRelu<alpha=0.3>(x)", "Elu(x)", "Sigmoid(x)", "HardSigmoid<beta=0.1>(x)"),
    *("HardSwish(x)", "Softmax<axis=1>(x)", "LogSoftmax(x)"),
]
EXPANDED = ["PRelu(x, six)", "MaxPool<kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1>(x)"]


@pytest.mark.parametrize("call", all_in_ci([*WHOLE, *EXPANDED], 0.3))
def test_an_operator_is_exported_as_it_came(call, tmp_path):
    rng, header = np.random.default_rng(0), '<ir_version: 10, opset_import: ["" : 18]>'
    body = f"{{ rows = Flatten(x) \n y = {call} }}"
    model = onnx.parser.parse_model(f"{header} m (float[N, 4, 7, 6] x) => (y) {body}")
    for name, shape in WEIGHTS.items():
        array = rng.uniform(0.5, 1, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.save(model, tmp_path / "in.onnx")
    anfjit.export(graph := anfjit.load(tmp_path / "in.onnx"), path=tmp_path / "out.onnx")
    kinds = [node.op_type for node in onnx.load(tmp_path / "out.onnx").graph.node]
    assert (call.replace("<", "(").partition("(")[0] in kinds) == (call in WHOLE)
    x = rng.normal(size=(3, 4, 7, 6)).astype(np.float32)
    [found] = onnxruntime.InferenceSession(tmp_path / "out.onnx").run(None, {"x": x})
    np.testing.assert_allclose(found, anfjit.jit(graph, "vm")(x), 1e-4, 1e-5, strict=True)


def test_a_name_goes_to_the_operator_and_not_to_a_reshape_before_it(tmp_path):
    header = '<ir_version: 10, opset_import: ["" : 18]> m (float[2, 3, 4] x, float[12, 5] w) => (y)'
    model = onnx.parser.parse_model(header + "{ rows = Flatten(x) \n y = Gemm(rows, w) }")
    model.graph.node[1].name = "head"
    onnx.save(model, tmp_path / "in.onnx")
    anfjit.export(anfjit.load(tmp_path / "in.onnx"), path=tmp_path / "out.onnx")
    nodes = onnx.load(tmp_path / "out.onnx").graph.node
    assert [node.op_type for node in nodes if node.name == "head"] == ["Gemm"]
