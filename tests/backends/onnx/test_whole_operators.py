"""An imported model goes out again with its operators whole, and means the same."""

import numpy as np
import onnx
import onnxruntime
import pytest

import anfjit
from support.sampling import all_in_ci

# Each takes `x`, of shape (N, 4, 7, 6), and may use these weights.
WEIGHTS = {"w": (6, 2, 3, 2), "c": (4,), "six": (6,), "m": (5, 168), "five": (5,)}
WEIGHTS |= {"back": (4, 3, 3, 2), "square": (6, 6), "one": ()}
WEIGHTS |= {f"{x}{n}": (2, 2 * n, size) for n in (1, 3, 4) for x, size in (("w", 42), ("r", 2))}
CONSTANTS = """<float[4] scales = {1, 1, 2, 1.5}, int64[2] axes = {-1, 1}, int64 three = {3},
    int64[8] pads = {0, 1, 2, 0, 0, 0, 1, 3}, int32[2, 2] picks = {0, -1, 2, 2},
    int64[3] to_steps = {0, 4, 42}, int64[2] size = {9, 4}, float[0] roi = {}>"""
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
    *("PRelu(x, six)", "Selu(x)", "Softplus(x)", "Mish(x)", "Clip(x, , one)", "Pow(x, three)"),
    *("MatMul(x, square)", "Gather<axis=-2>(x, picks)", "Pad(x, pads, one)"),
    *(f"Reduce{name}(x, axes)" for name in ("Sum", "Mean", "Max", "L1", "SumSquare")),
    *(f"Reduce{name}<keepdims=0>(x, axes)" for name in ("Min", "L2")),
    "ConvTranspose<strides=[2, 3], pads=[1, 0, 0, 1], output_padding=[1, 0]>(x, back)",
    "Resize(x, roi, scales)",
    'Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, , , sizes)',
    'RNN<hidden_size=2, direction="bidirectional">(steps, w1, r1)',
    'GRU<hidden_size=2, direction="bidirectional", linear_before_reset=1>(steps, w3, r3)',
    'LSTM<hidden_size=2, direction="bidirectional">(steps, w4, r4)',
]
EXPANDED = [
    "MaxPool<kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1>(x)",
    'Resize<mode="cubic">(x, , scales)',
    'Pad<mode="edge">(x, pads)',
]
OPERANDS = """rows = Flatten(x) \n steps = Reshape(x, to_steps)
    first = Shape<end=2>(x) \n sizes = Concat<axis=0>(first, size)"""


def exported(folder, body, opset=18, inputs="float[N, 4, 7, 6] x"):
    """The loaded graph, and the file that it is exported to."""
    rng, header = np.random.default_rng(0), f'<ir_version: 10, opset_import: ["" : {opset}]>'
    model = onnx.parser.parse_model(f"{header} m ({inputs}) => (y) {CONSTANTS} {{ {body} }}")
    for name, shape in WEIGHTS.items():
        array = rng.uniform(0.5, 1, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.save(model, folder / "in.onnx")
    anfjit.export(graph := anfjit.load(folder / "in.onnx"), path=folder / "out.onnx")
    return graph, folder / "out.onnx"


def kinds_in(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def assert_same_results(graph, path, options=None):
    x = np.random.default_rng(1).normal(size=(3, 4, 7, 6)).astype(np.float32)
    [found] = onnxruntime.InferenceSession(path, options).run(None, {"x": x})
    np.testing.assert_allclose(found, anfjit.jit(graph, "vm")(x), 1e-4, 1e-5, strict=True)


@pytest.mark.parametrize("call", all_in_ci([*WHOLE, *EXPANDED], 0.3))
def test_an_operator_is_exported_as_it_came(call, tmp_path):
    graph, path = exported(tmp_path, f"{OPERANDS} \n y = {call}")
    assert (call.replace("<", "(").partition("(")[0] in kinds_in(path)) == (call in WHOLE)
    assert_same_results(graph, path)


LAYER_NORM = """mean = ReduceMean<axes=[-1]>(x) \n d = Sub(x, mean)
    two = Constant<value = float {2}>() \n squares = Pow(d, two)
    variance = ReduceMean<axes=[-1]>(squares) \n safe = Add(variance, one) \n root = Sqrt(safe)
    unit = Div(d, root) \n scaled = Mul(unit, six) \n y = Add(scaled, six)"""


@pytest.mark.parametrize(
    ("body", "opset", "fused"),
    [
        (LAYER_NORM, 11, "LayerNormalization"),
        ("y = Softmax<axis=3>(x)", 11, "Softmax"),
        ("y = Gelu(x)", 20, "Gelu"),
        ('z = Gelu<approximate="tanh">(x) \n y = Sin(z)', 20, "FastGelu Sin"),
    ],
    ids=["layer norm", "old softmax", "gelu", "tanh gelu"],
)
def test_the_engine_makes_one_operator_of_what_it_did_before(body, opset, fused, tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    assert_same_results(*exported(tmp_path, body, opset), options)
    assert kinds_in(tmp_path / "fused.onnx") == fused.split()


@pytest.mark.parametrize("call", WHOLE[:4])
def test_the_extents_of_windows_are_right_without_being_read(call, tmp_path):
    body = f"z = {call} \n y = Shape(z)"
    _, path = exported(tmp_path, body, inputs="float[N, 4, H, W] x")
    sessions = [onnxruntime.InferenceSession(own) for own in (tmp_path / "in.onnx", path)]
    assert kinds_in(path).count("Shape") == 1
    for extents in (7, 6), (8, 9), (3, 3):
        given = {"x": np.ones((2, 4, *extents), np.float32)}
        np.testing.assert_array_equal(*(session.run(None, given) for session in sessions))


def test_an_old_softmax_over_several_axes_keeps_its_meaning(tmp_path):
    assert_same_results(*exported(tmp_path, "y = LogSoftmax<axis=2>(x)", 11))


def test_an_index_out_of_range_is_still_an_error(tmp_path):
    _, path = exported(tmp_path, "y = Gather(square, x)", inputs="int64[N] x")
    with pytest.raises(Exception, match="out of data bounds"):
        onnxruntime.InferenceSession(path).run(None, {"x": np.array([0, 6])})


def test_each_name_goes_to_the_operator_that_does_the_work(tmp_path):
    body = """[turn] t = Transpose<perm=[0, 2, 1, 3]>(x) \n [squash] s = Tanh(t)
        [flat] rows = Flatten(s) \n [head] y = Gemm<transB=1>(rows, m)"""
    kinds = {node.name: node.op_type for node in onnx.load(exported(tmp_path, body)[1]).graph.node}
    wanted = {"turn": "Transpose", "squash": "Tanh", "flat": "Reshape", "head": "Gemm"}
    assert wanted.items() <= kinds.items()


def model_named(folder, body, outputs, weights, x="x"):
    """Each weight is three ones."""
    text = f'<ir_version: 10, opset_import: ["" : 18]> m (float[N, 3] "{x}") => ({outputs})'
    model = onnx.parser.parse_model(f"{text} {{ {body} }}")
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.ones(3, "f"), n) for n in weights
    )
    onnx.save(model, folder / "in.onnx")
    return anfjit.load(folder / "in.onnx")


@pytest.mark.parametrize("suffix", ["onnx", "mindir"])
def test_equal_weights_and_names_like_our_own_or_tensorflows_survive(suffix, tmp_path):
    weights = [f"t{n}" for n in range(8)]
    body = f'y = Sum("in:0", {", ".join(weights)})'
    anfjit.export(model_named(tmp_path, body, "y", weights, "in:0"), path=tmp_path / f"m.{suffix}")
    names = anfjit.load(tmp_path / f"m.{suffix}").names
    assert (sorted(names.weights), list(names.inputs.values())) == (weights, ["in:0"])


def test_an_input_that_is_an_output_too_costs_no_other_its_name(tmp_path):
    anfjit.export(model_named(tmp_path, "y = Relu(x)", "y, x", []), path=tmp_path / "m.onnx")
    assert [own.name for own in onnx.load(tmp_path / "m.onnx").graph.output] == ["y", "x_output"]


def test_an_operator_that_always_fails_is_named(tmp_path):
    with pytest.raises(anfjit.CompileError, match=r"(?s)always raises.*MatMul `wrong`"):
        exported(tmp_path, "z = Relu(x) \n [wrong] y = MatMul(z, five)")


@pytest.mark.parametrize(
    "body",
    ["[anfjit_1_Tanh] z = Relu(x) \n y = Tanh(z)", "z = Relu(x) \n [anfjit_0_Relu] y = Tanh(z)"],
)
def test_a_made_up_name_leaves_an_operator_its_own(body, tmp_path):
    graph, path = exported(tmp_path, body)
    kinds = {node.name: node.op_type for node in onnx.load(path).graph.node}
    assert kinds.get("anfjit_1_Tanh") == "Relu" or kinds["anfjit_0_Relu"] == "Tanh"
    assert_same_results(graph, path)


def test_a_bias_that_is_wider_than_the_product_still_broadcasts(tmp_path):
    body = "rows = Flatten(x) \n row = ReduceSum(m, first) \n y = Gemm<transB=1>(rows, row, five)"
    assert_same_results(*exported(tmp_path, f"first = Constant<value_ints=[0]>() \n {body}"))


@pytest.mark.parametrize("call", ["Clip(x)", "Pad(x, none)"])
def test_an_operator_that_changes_nothing_gives_the_same_array_in_an_export(call, tmp_path):
    body = f"none = Constant<value_ints=[0, 0, 0, 0]>() \n y = {call}"
    net = anfjit.Cell.from_graph(model_named(tmp_path, body, "y", []))

    def written(x):
        net(y := x * 2)[0] += 1
        return y

    anfjit.export(written, x := np.ones((2, 3), "f"), path=tmp_path / "m.onnx")
    found = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"x": x})
    np.testing.assert_array_equal(found[0], written(x))
