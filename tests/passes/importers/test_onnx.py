"""An ONNX model becomes an ordinary graph that computes what ONNX Runtime computes."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download

import anfjit
from anfjit._cli import main
from anfjit.ir import manage, prim
from anfjit.ir.errors import FormatError
from anfjit.ir.graph import all_nodes

rng = np.random.default_rng(0)
on_both = pytest.mark.parametrize("pipeline", ["vm", "native"])


def normal(*shape):
    return rng.normal(size=shape).astype(np.float32)


@pytest.fixture
def save(tmp_path):
    def save(text, opset=18, name="m.onnx", weights=(), **options):
        head = f'<ir_version: 10, opset_import: ["" : {opset}, "own" : 1]>'
        model = onnx.parser.parse_model(head + text)
        for own, array in dict(weights).items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, own))
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        onnx.save(model, path, **options)
        return path

    return save


def check(path, pipeline, *calls, graph=None):
    session = onnxruntime.InferenceSession(path)
    run = anfjit.jit(graph or anfjit.load(path), pipeline, strict=True)
    for call in calls:
        call = list(map(np.asarray, call))
        names = [given.name for given in session.get_inputs()]
        found, expected = run(*call), session.run(None, dict(zip(names, call, strict=True)))
        for one, other in zip(found if expected[1:] else [found], expected, strict=True):
            assert type(one) is np.ndarray and one.flags.writeable
            np.testing.assert_allclose(one, other, 1e-5, 1e-6, strict=True)
    return run


DENSE = "m (float[N, 4] x) => (float[N, 3] y) { p = MatMul(x, w) s = Add(p, b) y = Tanh(s) }"
WEIGHTS = {"w": normal(4, 3), "b": normal(3)}

HEADS = """m (float[B, S, 6] x) => (float[B, 2, S, 3] y, float[B, S] z) {
    zero = Constant <value_ints = [0]> ()
    two = Constant <value_ints = [2]> ()
    rest = Constant <value_ints = [-1]> ()
    shape = Shape(x)
    lead = Slice(shape, zero, two)
    wanted = Concat <axis = 0> (lead, two, rest)
    heads = Reshape(x, wanted)
    turned = Transpose <perm = [0, 2, 1, 3]> (heads)
    y = Softmax(turned)
    is_open = Equal(lead, rest)
    kept = Where(is_open, two, lead)
    z = ConstantOfShape <value = float[1] {7}> (kept)
}"""


@on_both
def test_extents_keep_their_names_through_shape_arithmetic(save, pipeline):
    calls = [[normal(*shape, 6)] for shape in ((2, 3), (4, 5), (1, 1))]
    graph = check(save(HEADS), pipeline, *calls).compile(normal(3, 7, 6)).graph
    assert [item.shape for item in graph.output.type.items] == [("n0", 2, "n1", 3), ("n0", "n1")]
    assert not [node for node in all_nodes(graph) if node.callee is prim.pack]


@on_both
def test_a_test_on_a_shape_may_decide_a_rank(save, pipeline):
    text = """m (float[A, B] x) => (float[] y) {
        one = Constant <value_ints = [1]> ()
        last = Shape <start = 1> (x)
        is_one = Equal(last, one)
        kept = If(is_one) <
            then_branch = a () => (float[] s) { s = Squeeze(x, one) },
            else_branch = b () => (float[] t) { t = Identity(x) }>
        y = Neg(kept)
    }"""
    model = onnx.load(path := save(text))
    model.graph.output[0].type.tensor_type.ClearField("shape")
    onnx.save(model, path)
    check(path, pipeline, [normal(3, 1)], [normal(3, 2)])


LOOP = """m (int64 limit, bool go, float[N] x) => (float[N] y, float[K, N] trace, float[G] all) {
    y, all, trace = Loop(limit, go, x, x) <body = b (int64 i, bool c, float[N] v, float[H] seen)
            => (bool more, float[N] next, float[J] grown, float[N] kept) {
        hundred = Constant <value_float = 100.0> ()
        total = ReduceL1 <keepdims = 0> (v)
        more = Less(total, hundred)
        step = Cast <to = 1> (i)
        next = If(more) <
            then_branch = t () => (float[N] a) { d = Mul(v, x) a = Add(d, step) },
            else_branch = e () => (float[N] n) { n = Neg(v) }>
        grown = Concat <axis = 0> (seen, next)
        kept = Identity(v)
    }>
}"""


@on_both
def test_a_loop_stops_by_its_count_or_its_test_and_may_grow_a_tensor(save, pipeline):
    x = np.array([2, 3], np.float32)
    run = check(save(LOOP), pipeline, [2, True, x], [50, True, x])
    for limit, go in (0, True), (5, False):  # numbers will do for tensors without dimensions
        y, trace, _ = run(limit, go, x)
        assert np.array_equal(y, x) and trace.shape == (0, 2)


@on_both
def test_a_loop_fills_a_sequence(save, pipeline):
    text = """m (int64 n, float[2] x) => (float[K, 2] y) {
        empty = SequenceEmpty()
        go = Constant <value = bool {1}> ()
        full = Loop(n, go, empty) <body = b (int64 i, bool c, seq(float[2]) s)
                => (bool d, seq(float[2]) t) {
            d = Identity(c)
            k = Cast <to = 1> (i)
            item = Mul(x, k)
            t = SequenceInsert(s, item)
        }>
        y = ConcatFromSequence <axis = 0, new_axis = 1> (full)
    }"""
    check(save(text), pipeline, [3, normal(2)])


@on_both
def test_the_models_own_functions_are_expanded(save, pipeline):
    text = """m (float[2, 3] x) => (float[2, 3] y) {
        a = own.Leak <slope = 0.5> (x)
        y = own.Twice(a)
    }
    <domain: "own", opset_import: ["" : 18]>
    Leak <slope: float = 0.125> (v) => (r) { r = LeakyRelu <alpha: float = @slope> (v) }
    <domain: "own", opset_import: ["" : 18, "own" : 1]>
    Twice (v) => (r) { t = own.Leak(v) r = Add(t, v) }"""
    check(save(text), pipeline, [normal(2, 3)])


@on_both
def test_attributes_that_later_became_inputs_and_the_old_softmax(save, pipeline):
    text = """m (float[2, 3, 4] x) => (float[2, 3, 4] y, float[1, 1, 4] a, float[1, 2, 4] b) {
        y = Softmax(x)
        s = ReduceSum <axes = [0], keepdims = 0> (x)
        u = Unsqueeze <axes = [0]> (s)
        a, b = Split <axis = 1, split = [1, 2]> (u)
    }"""
    check(save(text, opset=11), pipeline, [normal(2, 3, 4)])


def test_noise_is_new_at_each_call_and_follows_its_seed(save):
    text = """m (float[N] x) => (float[N] y, double[2] z) {
        y = RandomNormalLike <mean = 3.0, scale = 0.5, seed = 1.5> (x)
        z = RandomNormal <shape = [2], dtype = 11> ()
    }"""
    x, runs = normal(4000), [anfjit.jit(anfjit.load(save(text)), own) for own in ("vm", "native")]
    (y, z), (same, other) = (run(x) for run in runs)
    assert (y.dtype, z.dtype, z.shape) == (np.float32, np.float64, (2,))
    assert (y.mean(), y.std()) == pytest.approx((3, 0.5), abs=0.03)
    assert np.array_equal(y, same) and np.all(z != other) and np.all(runs[1](x)[0] != y)


def test_nodes_may_be_out_of_order_and_weights_listed_as_inputs(save):
    text = """m (float[N, 4] x, float[4, 3] w) => (float[N, 3] y, float[3] b) {
        y = Tanh(p) p = MatMul(x, w)
    }"""
    run = check(save(text, weights=WEIGHTS), "vm", [x := normal(2, 4)])
    run(x)[1][:] = 0
    assert np.array_equal(run(x)[1], WEIGHTS["b"])


def test_inputs_go_by_name_and_are_checked(save):
    text = 'm (float[N, 4] "input.1", float "if") => (float[N, 4] y) { y = Mul("input.1", "if") }'
    run, x = anfjit.jit(anfjit.load(save(text)), "vm"), normal(3, 4)
    assert np.array_equal(run(if_=2.0, input_1=x), 2 * x)
    with pytest.raises(TypeError, match=re.escape("`input_1` takes f32[?,4], not f64[3,4]")):
        run(x.astype(float), 2.0)
    with pytest.raises(TypeError, match=re.escape("`if_` takes f32[], not f64")):
        run(x, np.float64(2))


@on_both
def test_a_model_is_edited_saved_and_differentiated(save, tmp_path, pipeline):
    graph, x = anfjit.load(save(DENSE, weights=WEIGHTS)), normal(5, 4)
    assert "$matmul(%x, " in str(graph)
    manager = manage(graph)
    (node,) = manager.find("tanh")
    manager.replace(node, graph.new_cnode(prim.erf, *node.operands))
    anfjit.export(graph, path=tmp_path / "m.anf")
    edited = save(DENSE.replace("Tanh", "Erf"), weights=WEIGHTS)
    check(edited, pipeline, [x], graph=anfjit.load(tmp_path / "m.anf"))

    weight = manager.add_parameter(graph, "w")
    manager.set_input(manager.find("matmul")[0], 2, weight)
    graph.set_output(graph.new_cnode(np.sum, graph.output))
    slopes = anfjit.jit(anfjit.grad(graph, (0, 1)), pipeline, strict=True)(x, WEIGHTS["w"])
    inner = 2 / np.sqrt(np.pi) * np.exp(-((x @ WEIGHTS["w"] + WEIGHTS["b"]) ** 2))
    np.testing.assert_allclose(slopes[0], inner @ WEIGHTS["w"].T, 1e-4, 1e-6)
    np.testing.assert_allclose(slopes[1], x.T @ inner, 1e-4, 1e-6)


@on_both
def test_the_gradient_of_a_convolutional_net_matches_finite_differences(save, pipeline):
    text = """m (float[1, 2, 5, 5] x) => (float y) {
        c = Conv <pads = [1, 1, 1, 1]> (x, w)
        p = MaxPool <kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1> (c)
        t = ConvTranspose <strides = [2, 2]> (p, w)
        s = LogSoftmax <axis = 1> (t)
        y = ReduceMean <keepdims = 0> (s)
    }"""
    path = save(text, weights={"w": normal(3, 2, 3, 3) / 3})
    x, way, session = normal(1, 2, 5, 5), normal(1, 2, 5, 5), onnxruntime.InferenceSession(path)
    slope = anfjit.jit(anfjit.grad(anfjit.load(path)), pipeline, strict=True)(x)
    up, down = (session.run(None, {"x": x + step * way})[0] for step in (1e-3, -1e-3))
    assert np.sum(slope * way) == pytest.approx((up - down) / 2e-3, rel=0.01, abs=1e-3)


def test_a_model_is_recognised_without_its_suffix(save):
    path = save(DENSE, weights=WEIGHTS)
    check(path.rename(path.with_name("3fa9")), "vm", [normal(2, 4)])


def test_the_command_line_runs_a_model(save, capsys):
    path = save("m (float[2] x) => (float[2] y) { y = Exp(x) }", name="My model.ONNX")
    np.save(operand := path.with_name("x.npy"), np.zeros(2, np.float32))
    assert not main(["run", str(path), str(operand), "--pipeline", "vm"])
    assert "[1., 1.]" in capsys.readouterr().out.replace("[1. 1.]", "[1., 1.]")


def test_all_unsupported_operators_are_listed_in_one_error(save):
    text = """m (bool c, float[2] x) => (float[2] y) {
        a = own.Fused(x) b = own.Fused(a)
        y = If(c) <then_branch = t () => (float[2] r) { r = Bernoulli(b) },
                   else_branch = e () => (float[2] s) { s = Relu(b) }>
    }"""
    with pytest.raises(FormatError, match=r"not supported: Bernoulli, own.Fused \(2 times\)$"):
        anfjit.load(save(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(float[2] x) => (float[2] y) { y = Relu <slope = 2.0> (x) }", "Relu: .*slope"),
        ("(float[2] x) => (float[2] y) { y = Add(x) }", "Add is malformed"),
        ("(float[2] x) => (float[2] y) { y = Add(x, z) }", "nothing computes the value `z`"),
        ("(float[2] x) => (float[2] y) { y = Neg(z) z = Neg(y) }", "cycle"),
        ("(float16[2] x) => (float16[2] y) { y = Neg(x) }", "`x` holds float16"),
        ("(float[2] x) => (float16[2] y) { y = Cast <to = 10> (x) }", "computes in float16"),
        ("(string[2] x) => (string[2] y) { y = Identity(x) }", "type string is not supported"),
    ],
)
def test_what_cannot_be_imported_is_named(save, text, message):
    with pytest.raises(FormatError, match=message):
        anfjit.load(save(f"m {text}"))


def test_a_compile_error_names_the_operator(save):
    path = save('m (float[1, 1, 2] x) => (float[] y) { [up] y = Resize <mode = "odd"> (x, , , n) }',
                weights={"n": np.array([1, 1, 4])})  # fmt: skip
    with pytest.raises(anfjit.CompileError, match=r"(?s)'odd'.*<m.onnx>:1.*Resize `up`"):
        anfjit.jit(anfjit.load(path))(normal(1, 1, 2))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "no graph"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        (b"<!DOCTYPE html><html></html>", "web page"),
    ],
)
def test_a_failed_download_is_recognised(tmp_path, data, message):
    (tmp_path / "m.onnx").write_bytes(data)
    with pytest.raises(FormatError, match=message):
        anfjit.load(tmp_path / "m.onnx")


def test_a_cut_file_is_refused_and_a_changed_one_never_breaks_the_loader(save):
    path = save(LOOP, weights=WEIGHTS)
    data, refused = path.read_bytes(), 0
    for length in range(0, data.rindex(b"own") - 12, 7):
        path.write_bytes(data[:length])
        with pytest.raises(FormatError, match=re.escape(str(path))):
            anfjit.load(path)
    for place in range(0, len(data), 3):
        path.write_bytes(data[:place] + rng.bytes(1) + data[place + 1 :])
        try:
            anfjit.load(path)
        except FormatError:
            refused += 1
    assert refused > len(data) / 6


@pytest.fixture
def external(save):
    options = {"save_as_external_data": True, "location": "w.bin", "size_threshold": 0}
    return save(DENSE, name="model/m.onnx", weights=WEIGHTS, **options)


def relocate(path, location):
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        next(entry for entry in tensor.external_data if entry.key == "location").value = location
    path.write_bytes(model.SerializeToString())


def test_external_weights_are_read_wherever_the_process_runs(external, tmp_path):
    check(external, "vm", [normal(2, 4)])
    # Hugging Face's cache links both files to a folder of blobs.
    (tmp_path / "snapshot").mkdir()
    for name in ("m.onnx", "w.bin"):
        (tmp_path / "snapshot" / name).symlink_to(external.with_name(name))
    check(external, "vm", [normal(2, 4)], graph=anfjit.load(tmp_path / "snapshot/m.onnx"))


@pytest.mark.parametrize("location", ["../w.bin", "..\\w.bin", "{}/w.bin", "link", "up/w.bin"])
def test_external_weights_outside_the_folder_are_refused(external, tmp_path, location):
    external.with_name("w.bin").rename(tmp_path / "w.bin")
    external.with_name("link").symlink_to(tmp_path / "w.bin")
    external.with_name("up").symlink_to(tmp_path)
    relocate(external, location.format(tmp_path))
    with pytest.raises(FormatError, match="outside the model's folder"):
        anfjit.load(external)


def test_external_weights_that_are_short_or_missing_are_refused(external):
    data = external.with_name("w.bin")
    data.write_bytes(data.read_bytes()[:-1])
    with pytest.raises(FormatError, match="`b` lie beyond the end of 'w.bin'"):
        anfjit.load(external)
    data.unlink()
    with pytest.raises(FormatError, match="'w.bin' are missing"):
        anfjit.load(external)


def test_loading_needs_protobuf_but_not_onnx(save):
    script = """if True:
        import sys, anfjit
        sys.modules["onnx"] = sys.modules["google.protobuf"] = None
        try:
            anfjit.load(sys.argv[1])
        except ImportError as error:
            print(error)
        del sys.modules["google.protobuf"]
        print(anfjit.load(sys.argv[1]).name)"""
    command = [sys.executable, "-c", script, save(DENSE, weights=WEIGHTS)]
    assert subprocess.check_output(command, text=True).endswith('pip install ".[onnx]"\nm\n')


@pytest.mark.slow  # it downloads a model
def test_minilm_matches_onnx_runtime():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    session, run = onnxruntime.InferenceSession(path), anfjit.jit(anfjit.load(path), strict=True)
    for batch, length in (2, 9), (3, 40), (8, 17), (5, 128):
        tokens = rng.integers(0, 30522, (batch, length))
        mask = np.arange(length) < rng.integers(1, length + 1, (batch, 1))
        given = {"input_ids": tokens, "attention_mask": mask * 1, "token_type_ids": tokens % 2}
        np.testing.assert_allclose(run(**given), session.run(None, given)[0], 0, 1e-4, strict=True)


@pytest.mark.slow  # it downloads a model
def test_the_example_edits_minilm_and_the_engines_agree():
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples/edit_minilm.py"))
    vectors = example["main"](["onnxruntime", "openvino"])
    tokens, mask = example["tokenize"](example["SENTENCES"])
    given = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": 0 * tokens}
    session = onnxruntime.InferenceSession(hf_hub_download(example["MODEL"], "onnx/model.onnx"))
    unedited = example["pooled"](session.run(None, given)[0], mask)
    np.testing.assert_allclose(vectors["openvino"], vectors["onnxruntime"], atol=1e-5)
    assert 1e-5 < np.abs(vectors["onnxruntime"] - unedited).max() < 1e-2
