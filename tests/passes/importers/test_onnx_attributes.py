"""Operators with many attributes agree with ONNX Runtime on seeded combinations of them."""

import os
import random

import numpy as np
import onnx
import onnxruntime
import pytest

import anfjit

ROUNDS = 60 if os.environ.get("ANFJIT_TEST_EXHAUSTIVE") else 2
rng = np.random.default_rng(0)


def normal(*shape):
    return rng.normal(size=shape).astype(np.float32)


def image(r):
    return normal(2, 4, *(r.randint(6, 9) for _ in range(r.randint(1, 2))))


def window(r, x):
    count = x.ndim - 2
    kernel = [r.randint(2, 3) for _ in range(count)]
    found = {"kernel_shape": kernel, "strides": [r.randint(1, n) for n in kernel]}
    if r.random() < 0.3:
        return found | {"auto_pad": r.choice(["VALID", "SAME_UPPER", "SAME_LOWER"])}
    found["dilations"] = [r.randint(1, 2) for _ in range(count)]
    return found | {"pads": [r.randint(0, 1) for _ in range(2 * count)]}


def pool(r):
    options, name = window(r, x := image(r)), r.choice(["MaxPool", "AveragePool"])
    if "pads" in options:
        options["ceil_mode"] = r.randint(0, 1)
    if name == "AveragePool" and r.random() < 0.5:
        options.pop("dilations", None)
        options["count_include_pad"] = 1
    return name, [x], options


def conv(r):
    options, group = window(r, x := image(r)), r.choice([1, 2, 4])
    w = normal(4, 4 // group, *options["kernel_shape"])
    if (name := r.choice(["Conv", "ConvTranspose"])) != "Conv" and "pads" in options:
        options["output_padding"] = [r.randrange(stride) for stride in options["strides"]]
    return name, [x, w, normal(4)], options | {"group": group}


def resize(r):
    alignments = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    options = {
        "mode": r.choice(["nearest", "linear", "cubic"]),
        "coordinate_transformation_mode": r.choice(alignments),
        "nearest_mode": r.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
    }
    x = normal(1, 2, 5, 8)
    if r.random() < 0.5:
        return "Resize", [x, None, np.float32([1, 1, *r.sample([0.5, 1, 1.5, 2, 3], 2)])], options
    return "Resize", [x, None, None, np.array([1, 2, r.randint(1, 12), r.randint(1, 12)])], options


def strided_slice(r):
    bounds = [*range(-9, 9), 2**63 - 1, -(2**63)]
    step = r.choice([1, 2, -1, -3])
    parts = r.choice(bounds), r.choice(bounds[:-2] if step < 0 else bounds), r.randint(-2, 1), step
    return "Slice", [normal(5, 6), *(np.array([part]) for part in parts)], {}


def pad(r):
    mode = r.choice(["constant", "edge", "reflect"])
    return "Pad", [normal(6, 7), np.array([r.randint(-1, 3) for _ in range(4)])], {"mode": mode}


def recurrent(r):
    name, gates = r.choice([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    options = {"hidden_size": 3, "direction": r.choice(["forward", "reverse", "bidirectional"])}
    ways, rows = 1 + (options["direction"] == "bidirectional"), 3 * gates
    inputs = [normal(4, 2, 5), normal(ways, rows, 5), normal(ways, rows, 3), normal(ways, 2 * rows)]
    inputs += [np.int32([r.randint(1, 4), 4]), normal(ways, 2, 3)]
    if name == "LSTM":
        inputs += [normal(ways, 2, 3), normal(ways, 9)]
    if name != "RNN":
        options["input_forget" if name == "LSTM" else "linear_before_reset"] = r.randint(0, 1)
    return name, inputs, options | r.choice([{}, {"clip": 1.5}])


@pytest.mark.parametrize("draw", [pool, conv, resize, strided_slice, pad, recurrent])
@pytest.mark.parametrize("seed", range(ROUNDS))
def test_an_operator_agrees_with_onnx_runtime(draw, seed, tmp_path):
    name, (x, *others), options = draw(random.Random(seed))
    given = {f"c{place}": array for place, array in enumerate(others) if array is not None}
    inputs = ["x", *(f"c{place}" * (array is not None) for place, array in enumerate(others))]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(name, inputs, ["y"], **options)],
        "m",
        [onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, x.shape)],
        [onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
        [onnx.numpy_helper.from_array(array, own) for own, array in given.items()],
    )
    opsets = [onnx.helper.make_opsetid("", 19)]
    onnx.save(
        onnx.helper.make_model(graph, ir_version=10, opset_imports=opsets), tmp_path / "m.onnx"
    )
    (expected,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"x": x})
    run = anfjit.jit(anfjit.load(tmp_path / "m.onnx"), ("vm", "native")[seed % 2], strict=True)
    np.testing.assert_allclose(run(x), expected, 1e-4, 1e-5, strict=True, err_msg=str(options))
