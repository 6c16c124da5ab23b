"""A cell's state as a dict, its tree, and a loaded model as a cell."""

import copy
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest

import anfjit
from anfjit import checkpoint, nn, optim
from anfjit.ir import VerifyError, manage

NET = """<ir_version: 10, opset_import: ["" : 18]>
net (float[N, 2] x) => (float[N, 2] y) <
    float[2, 3] w = {1, 2, 3, 4, -5, 6}, float[3] scale = {1, 2, 1}, float[3] shift = {0, 1, 0},
    float[3] mean = {0, 1, 2}, float[3] var = {1, 2, 4}, float[3, 2] head = {1, 0, -1, 2, 1, 1}
> {
    [product] h = MatMul(x, w)
    n = BatchNormalization(h, scale, shift, mean, var)
    a = Tanh(n)
    [last] y = MatMul(a, head)
}"""
X = np.random.default_rng(0).normal(size=(6, 2)).astype(np.float32)


@pytest.fixture
def graph(tmp_path):
    """With names that Python does not allow."""
    model = onnx.parser.parse_model(NET)
    model.graph.initializer[0].name = model.graph.node[0].input[1] = "onnx::fc.weight"
    model.graph.input[0].name = model.graph.node[0].input[0] = "input.1"
    model.graph.output[0].name = model.graph.node[-1].output[0] = "logits/0"
    onnx.save(model, tmp_path / "net.onnx")
    return anfjit.load(tmp_path / "net.onnx")


class Tensor:
    """As PyTorch's, which gives no array while it wants a gradient."""

    def __init__(self, array):
        self.detach = lambda: array


def small():
    return nn.Sequential(nn.Dense(2, 3), nn.relu, nn.BatchNorm(3), nn.Dropout(), nn.Dense(3, 1))


def test_a_state_is_a_copy_that_loads_back():
    net, other = small().eval(), small().eval()
    state, before = net.state_dict(), net(X)
    net[0].weight.value[...] = 0
    assert other.load_state_dict(state) == ([], []) and np.array_equal(other(X), before)


def test_a_state_that_does_not_fit_changes_nothing_and_a_part_may_be_loaded():
    net, weight = small(), np.ones((3, 2))
    before = net.state_dict()
    with pytest.raises(
        ValueError, match=r"(?s)'layers.0.bias' is not given.*'spare' is given, but"
    ):
        net.load_state_dict({"layers.0.weight": weight, "spare": weight})
    with pytest.raises(ValueError, match=r"given as float64\[3, 2\], but is float32\[1, 3\]"):
        net.load_state_dict({"layers.0.weight": weight, "layers.4.weight": weight}, strict=False)
    assert all(np.array_equal(own, before[name]) for name, own in net.state_dict().items())
    left = net.load_state_dict({"layers.0.weight": weight, "spare": weight}, strict=False)
    assert left.unexpected_keys == ["spare"] and "layers.0.bias" in left.missing_keys
    assert net[0].weight.value.tolist() == weight.tolist() and net[0].weight.dtype == np.float32


def test_a_tensor_of_bfloat16_is_widened():
    half, net = Tensor(None), nn.Dense(1, 1)
    half.dtype, half.float = "torch.bfloat16", lambda: Tensor(np.full(1, 1.5, np.float32))
    net.load_state_dict({"bias": half}, strict=False)
    assert net.bias.value.tolist() == [1.5]


def test_pytorchs_names_and_tensors_are_taken():
    net = nn.Sequential(nn.Sequential(nn.BatchNorm(2), nn.Dropout()), nn.LSTM(2, 1))
    net.attention = nn.MultiHeadAttention(2, 1)
    joined = np.arange(12.0).reshape(6, 2)
    given = {
        f"0.0.{name}": np.ones(2) for name in ("weight", "bias", "running_mean", "running_var")
    }
    given |= {"0.0.num_batches_tracked": np.array(3), "1.weight_ih_l0": np.ones((4, 2))}
    given |= {"1.weight_hh_l0": np.ones((4, 1)), "1.bias_ih_l0": np.ones(4)}
    given |= {"1.bias_hh_l0": np.full(4, 2.0), "attention.in_proj_weight": joined}
    given |= {"attention.in_proj_bias": joined[:, 0], "attention.out_proj.weight": joined[:2]}
    given |= {"attention.out_proj.bias": joined[0]}
    assert net.load_state_dict({name: Tensor(own) for name, own in given.items()}) == ([], [])
    assert net[1].bias.tolist() == [3] * 4
    assert np.array_equal(net.attention.value.weight.value, joined[4:])


def test_requires_grad_freezes_and_thaws():
    net = small()
    names = [name for name, _ in net.named_parameters()]
    net[0].bias.requires_grad = False
    assert [name for name, _ in net.named_parameters()] == [names[0], *names[2:]]
    net[0].bias.requires_grad = True
    assert [name for name, _ in net.named_parameters()] == names
    with pytest.raises(TypeError, match="uint32 can have no gradient"):
        net[3].state.requires_grad = True


def test_a_cell_prints_as_a_tree():
    dense = nn.Dense(20, 100)
    assert str(nn.Sequential(dense, nn.relu, dense)).splitlines() == [
        "Sequential",
        "  layers: list (2,100)",
        "    0: Dense (2,100)",
        "      weight: float32[100, 20]",
        "      bias: float32[100]",
        "    1: relu",
        "    2: Dense, as above",
        "2,100 numbers, 2,100 of them trainable",
    ]


def test_a_group_has_settings_of_its_own_and_follows_the_optimiser_in_the_rest(tmp_path):
    net = nn.Dense(1, 1)
    net.load_state_dict({"weight": [[0.0]], "bias": [0.0]})
    optimizer = optim.SGD([{"params": [net.bias], "lr": 1}, {"params": net.weight}], 2, 0.5)
    gradients = np.ones(1, np.float32), np.ones((1, 1), np.float32)
    optimizer.step(gradients)
    optimizer.lr, optimizer.groups[0].lr = 4.0, 0.5
    optimizer.step(gradients)
    assert (net.bias.item(), net.weight.item(), len(optimizer.compilations)) == (-1.75, -8, 1)
    checkpoint.save(tmp_path / "state", net, optimizer)
    checkpoint.load(tmp_path / "state", net, resumed := optim.SGD(net.parameters(), 1, 0.5))
    assert resumed.velocities[0].item() == 1.5
    with pytest.raises(TypeError, match="not 'betas'"):
        optim.SGD([{"params": [net.bias], "betas": (0, 0)}])


def test_names_survive_loading_dumps_and_both_formats(graph, tmp_path):
    typed = anfjit.jit(graph).compile(X).snapshots["optimize"]
    assert all(
        "$onnx_fc.weight" in text and "MatMul `last`" in text for text in (str(graph), typed)
    )
    anfjit.export(graph, path=tmp_path / "saved.anf")
    for source in (graph, anfjit.load(tmp_path / "saved.anf"), anfjit.Cell.from_graph(graph)):
        anfjit.export(source, path=tmp_path / "again.onnx")
        written = onnx.load(tmp_path / "again.onnx").graph
        assert (written.input[0].name, written.output[0].name) == ("input.1", "logits/0")
        assert {"onnx::fc.weight", "head"} <= {own.name for own in written.initializer}
        assert {"product", "last"} <= {node.name for node in written.node}


@pytest.mark.parametrize("pipeline", ["vm", "native"])
def test_a_loaded_model_trains_with_a_new_head_and_exports(graph, tmp_path, pipeline):
    net, original = anfjit.Cell.from_graph(graph), anfjit.jit(graph, "vm")(X)
    assert [name for name, _ in net.named_parameters()] == [
        "onnx::fc.weight",
        "scale",
        "shift",
        "head",
    ]
    np.testing.assert_allclose(anfjit.jit(net, pipeline, True)(input_1=X), original, 1e-5)
    net.head = anfjit.Parameter(np.zeros((3, 4), np.float32))
    optimizer, labels = optim.Adam(net.parameters(), 0.1), np.arange(6) % 4

    @anfjit.jit(pipeline=pipeline, strict=True)
    def step(x):
        loss = anfjit.value_and_grad(
            lambda: nn.cross_entropy(net(x), labels), None, net.parameters()
        )
        value, gradients = loss()
        optimizer.step(gradients)
        return value

    losses = [step(X) for _ in range(20)]
    assert losses[-1] < 0.8 * losses[0] and net.mean.tolist() == [0, 1, 2] != net.shift.tolist()
    assert np.array_equal(anfjit.jit(graph, "vm")(X), original)
    anfjit.export(net, path=tmp_path / "tuned.onnx")
    [found] = onnxruntime.InferenceSession(tmp_path / "tuned.onnx").run(None, {"input.1": X})
    np.testing.assert_allclose(found, net(X), 1e-4, 1e-5)


def test_a_cell_from_a_saved_graph_has_the_names_and_copies_like_any_other(tmp_path):
    source = small().eval()
    anfjit.export(source, X, path=tmp_path / "net.anf")
    net = anfjit.Cell.from_graph(anfjit.load(tmp_path / "net.anf"))
    assert "layers.4.weight" in net.state_dict()
    np.testing.assert_allclose((twin := copy.deepcopy(net))(X), source(X), 1e-5)
    getattr(twin, "layers.4.bias").value += 1
    np.testing.assert_allclose(twin(X), net(X) + 1, 1e-5)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(twin))(X), twin(X))


SHAPED = """<ir_version: 10, opset_import: ["" : 18]>
net (float[N, 2] x) => (y) <int64[1] last = {-1}, float zero = {0}> {
    h = MatMul(x, w)
    picked = Gather<axis=1>(h, picks)
    extents = Shape(x)
    longer = Concat<axis=0>(extents, last)
    folded = Reshape(picked, longer)
    total = ReduceSum<keepdims=0>(x)
    is_up = Greater(total, zero)
    y = If(is_up) <
        then_branch = up () => (a) { a = Relu(folded) },
        else_branch = down () => (b) { b = Mul(folded, gain) }
    >
}"""


@pytest.fixture
def shaped(tmp_path):
    """With a branch, arithmetic on shapes, and weights of floats and of integers."""
    model, rng = onnx.parser.parse_model(SHAPED), np.random.default_rng(0)
    weights = {"w": rng.normal(size=(2, 9000)).astype("f"), "picks": rng.integers(0, 9000, 40)}
    for name, array in (weights | {"gain": np.full(20, 3, "f")}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.save(model, tmp_path / "shaped.onnx")
    return anfjit.load(tmp_path / "shaped.onnx")


@pytest.mark.parametrize("pipeline", ["vm", "native"])
@pytest.mark.parametrize("is_saved", [False, True])
def test_a_cell_from_a_graph_is_pickled_with_each_weight_once(shaped, tmp_path, pipeline, is_saved):
    anfjit.export(shaped, path=tmp_path / "shaped.anf")
    net = anfjit.Cell.from_graph(anfjit.load(tmp_path / "shaped.anf") if is_saved else shaped)
    net.gain = anfjit.Parameter(np.full(20, -2, np.float32))
    data = pickle.dumps(anfjit.jit(net, pipeline, True), protocol=4)
    twin, engine = pickle.loads(data), onnxruntime.InferenceSession(tmp_path / "shaped.onnx")
    assert len(data) < 1.5 * net.w.nbytes and not twin.picks.trainable
    for x, factor in (abs(X), 1), (-abs(X), -2 / 3):
        np.testing.assert_allclose(twin(x), engine.run(None, {"x": x})[0] * factor, 1e-5, 1e-6)
    twin.w.value[...] = 0
    assert not twin(X).any() and net.w.any()


def test_a_weight_that_the_graph_reads_cannot_be_deleted(shaped):
    net = anfjit.Cell.from_graph(shaped)
    with pytest.raises(AttributeError, match="`gain`, which the graph reads"):
        del net.gain
    assert "gain" in net.state_dict()


def test_a_cell_from_a_graph_goes_to_a_worker_in_another_process(shaped):
    net = anfjit.jit(anfjit.Cell.from_graph(shaped), "vm")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        np.testing.assert_array_equal(pool.submit(net, X).result(), net(X))


def test_weights_and_a_new_head_keep_their_names_inside_a_function(shaped, tmp_path):
    net = anfjit.Cell.from_graph(shaped)
    anfjit.export(lambda x: net(x) + 1, X, path=tmp_path / "out.onnx")
    assert {"w", "picks"} <= {x.name for x in onnx.load(tmp_path / "out.onnx").graph.initializer}
    net.head = nn.Dense(20, 1)
    anfjit.export(lambda x: net.head(net(x)), X, path=tmp_path / "out.onnx")
    assert "head.bias" in {x.name for x in onnx.load(tmp_path / "out.onnx").graph.initializer}


@pytest.mark.parametrize("pipeline", ["vm", "native"])
def test_a_model_is_cut_at_a_named_tensor_and_loses_its_head(graph, tmp_path, pipeline):
    whole, manager = anfjit.jit(graph, "vm")(X), manage(graph)
    head = graph.names.weights["head"]
    manager.cut_after(manager.named("a"))
    body = anfjit.Cell.from_graph(graph)
    assert list(body.state_dict()) == ["onnx::fc.weight", "scale", "shift", "mean", "var"]
    np.testing.assert_allclose(anfjit.jit(body, pipeline, True)(X) @ head, whole, 1e-5, 1e-6)
    anfjit.export(body, path=tmp_path / "body.onnx")
    assert [own.name for own in onnx.load(tmp_path / "body.onnx").graph.output] == ["a"]


def test_a_cut_at_a_wrong_place_says_why_and_changes_nothing(shaped):
    manager, before = manage(shaped), str(shaped)
    with pytest.raises(ValueError, match=r"no tensor named 'fold'; the nearest are \['folded'"):
        manager.named("fold")
    with pytest.raises(VerifyError, match="no operation of shaped itself"):
        manager.cut_after(manager.named("b"))
    assert str(shaped) == before
    manager.named("a").name = "b"
    with pytest.raises(ValueError, match="2 tensors named 'b'"):
        manager.named("b")


def test_two_models_from_files_of_one_name_lend_each_other_no_names(graph, tmp_path):
    (tmp_path / "other").mkdir()
    onnx.save(onnx.parser.parse_model(NET.replace("product", "own")), tmp_path / "other/net.onnx")
    first, second = anfjit.jit(graph), anfjit.jit(anfjit.load(tmp_path / "other/net.onnx"))
    anfjit.export(lambda x: second(first(x)), X, path=tmp_path / "both.anf")
    text = str(anfjit.load(tmp_path / "both.anf"))
    assert "`last`" in text and "`product`" not in text and "`own`" not in text


def test_an_export_keeps_a_write_through_the_output_of_a_model(tmp_path):
    anfjit.export(lambda x: x.T, np.ones((2, 3), "f"), path=tmp_path / "turn.onnx")
    turn = anfjit.jit(anfjit.load(tmp_path / "turn.onnx"))

    def program(x):
        turn(x)[0] += 1
        return x * 2

    anfjit.export(program, np.ones((2, 3), "f"), path=tmp_path / "program.anf")
    saved = anfjit.jit(anfjit.load(tmp_path / "program.anf"))
    np.testing.assert_array_equal(saved(np.ones((2, 3), "f")), program(np.ones((2, 3), "f")))
