"""Old and future opsets, and operators whose results turn on a rounding."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

import anfjit
from anfjit.passes.importers.onnx import NEWEST_OPSET

on_both = pytest.mark.parametrize("pipeline", ["vm", "native"])
ALIGNMENTS = [
    *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel_for_nn"),
    *("align_corners", "asymmetric", "tf_crop_and_resize"),
]
ROUNDINGS = ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
SCALES = [1 / 3, 2 / 3, 1 / 7, 0.3, 0.6, 0.7, 1.1, 1.2, 5 / 3, 7 / 3, 3]


@pytest.fixture
def save(tmp_path):
    def save(nodes, inputs, opset, **constants):
        """A model of open extents, with an output for each node."""
        declared = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(x.dtype),
                [None] * x.ndim if name == "x" else x.shape,
            )
            for name, x in inputs.items()
        ]
        outputs = [onnx.ValueInfoProto(name=node.output[0]) for node in nodes]
        fixed = [onnx.numpy_helper.from_array(x, name) for name, x in constants.items()]
        graph = helper.make_graph(nodes, "m", declared, outputs, fixed)
        model = helper.make_model(
            graph, ir_version=9, opset_imports=[helper.make_opsetid("", opset)]
        )
        onnx.save(model, path := tmp_path / "m.onnx")
        return path

    return save


def compiled(path, pipeline):
    return anfjit.jit(anfjit.load(path), pipeline, strict=True)


@pytest.mark.parametrize(
    ("alignment", "given", "pipeline"),
    [
        *itertools.product(ALIGNMENTS, ["scales"], ["vm"]),
        *itertools.product(["half_pixel", "asymmetric"], ["sizes"], ["vm"]),
        pytest.param("half_pixel", "scales", "native", marks=pytest.mark.slow),
    ],
)
def test_nearest_resize_takes_the_elements_that_onnx_runtime_does(save, alignment, given, pipeline):
    names = ["x", "roi", *[""] * (given == "sizes"), "target"]
    options = {"coordinate_transformation_mode": alignment, "extrapolation_value": -1.0}
    nodes = [helper.make_node("Resize", names, [r], nearest_mode=r, **options) for r in ROUNDINGS]
    calls = [
        {
            "x": np.arange(length, dtype=np.float32),
            "target": np.float32([scale]) if given == "scales" else np.array([int(length * scale)]),
        }
        for length, scale in itertools.product((10, 12, 14, 21, 50), SCALES)
    ]
    path = save(nodes, calls[0], 19, roi=np.float32([0.1, 1.2]))
    session, run = onnxruntime.InferenceSession(path), compiled(path, pipeline)
    for call in calls:
        np.testing.assert_equal(list(run(**call)), session.run(None, call), str(call))


@on_both
@pytest.mark.parametrize(
    ("opset", "length", "scale", "expected"),
    [(10, 4, 0.6, [0, 2]), (10, 2, 2.5, [0, 0, 0, 1, 1]), (11, 12, 1 / 3, [0, 3, 6, 9])],
)
def test_nearest_resize_by_a_constant_scale(save, pipeline, opset, length, scale, expected):
    x, options = np.arange(length, dtype=np.float32), {}
    if opset > 10:
        options = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    node = helper.make_node("Resize", ["x", *["roi"] * (opset > 10), "s"], ["y"], **options)
    path = save([node], {"x": x}, opset, s=np.float32([scale]), roi=np.float32([]))
    assert compiled(path, pipeline)(x).tolist() == expected
    assert onnxruntime.InferenceSession(path).run(None, {"x": x})[0].tolist() == expected


@on_both
@pytest.mark.parametrize("spatial", [0, 1])
def test_batch_normalization_of_opset_7(save, pipeline, spatial):
    rng = np.random.default_rng(0)
    x = rng.random((2, 3, 4, 5), np.float32)
    weights = dict(zip("sbmv", rng.random((4, 3) if spatial else (4, 3, 4, 5), np.float32)))
    node = helper.make_node("BatchNormalization", [*"xsbmv"], ["y"], spatial=spatial, momentum=0.5)
    path = save([node], {"x": x}, 7, **weights)
    (expected,) = onnxruntime.InferenceSession(path).run(None, {"x": x})
    np.testing.assert_allclose(compiled(path, pipeline)(x), expected, 1e-5, 1e-5, strict=True)


@on_both
@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        (np.float32([-1, -0.0, -2]), np.int32(2**24 + 1), [-1, -0.0, -np.inf]),
        (np.float32([-1, -1]), np.float64([2**24 + 1, 2**24 + 2]), [-1, 1]),
        (np.float32([-1, -2, -3]), np.int64([2**60 + 1, -(2**60) - 1, 3]), [-1, -0.0, -27]),
        (np.float64([-1, 1]), np.uint64(2**64 - 1), [-1, 1]),
        (np.int32([0, -1, 2, -3]), np.int64([2**32, 2**31 + 1, -1, 3]), [0, -1, 0, -27]),
    ],
)
def test_an_exponent_is_not_rounded_to_the_type_of_the_base(save, pipeline, x, y, expected):
    path = save([helper.make_node("Pow", ["x", "n"], ["y"])], {"x": x}, 15, n=np.asarray(y))
    with np.errstate(over="ignore"):
        found = compiled(path, pipeline)(x)
    assert repr(found) == repr(np.array(expected, x.dtype))


def test_an_opset_from_the_future_loads_with_a_warning(save, recwarn):
    nodes, inputs = [helper.make_node("Neg", ["x"], ["y"])], {"x": np.ones(2)}
    anfjit.load(save(nodes, inputs, NEWEST_OPSET))
    assert not recwarn
    run = compiled(save(nodes, inputs, NEWEST_OPSET + 1), "vm")
    warning = recwarn.pop(UserWarning)
    assert f"opset {NEWEST_OPSET + 1}" in str(warning.message) and warning.filename == __file__
    assert run(**inputs).tolist() == [-1, -1]
