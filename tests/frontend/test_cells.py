"""Cells and parameters, against the same code in CPython."""

import copy
import gc
import operator
import pickle
import weakref

import numpy as np
import pytest

import anfjit
from anfjit import Cell, Parameter, nn, optim
from anfjit.ir.types.models import weights_of
from anfjit.pipeline import Pipeline
from support.compare import assert_same_outcome
from support.derivatives import assert_close, numerical_gradient, slope

X = np.linspace(-1, 2, 6).reshape(2, 3)


@pytest.fixture(params=["vm", "native"])
def pipeline(request):
    return request.param


@pytest.fixture
def jit(pipeline):
    return lambda f: anfjit.jit(f, pipeline, strict=True)


@pytest.fixture
def counting(pipeline):
    """A pipeline that lists what it compiles."""
    counted = Pipeline.load(pipeline).insert(lambda r: counted.seen.append(r), after="parse")
    counted.seen = []
    return counted


def random(*shape, seed=0):
    return Parameter(np.random.default_rng(seed).normal(size=shape))


class Affine(Cell):
    def __init__(self, seed=0):
        self.w, self.b = random(3, 3, seed=seed), random(3, seed=seed + 1)
        self.gain = 1.5

    def construct(self, x):
        return np.tanh(x @ self.w + self.b) * self.gain


class Stack(Cell):
    def __init__(self):
        super().__init__()
        self.first, self.rest = Affine(), []
        for seed in (2, 4):
            self.rest.append(Affine(seed))
        self.rest[1].w = self.first.w
        self.heads = {"near": Affine(6), "scale": random()}
        self.calls = Parameter(np.zeros((), np.int64))

    def construct(self, x, depth=2):
        self.calls += 1
        x = self.first(x)
        for number, layer in enumerate(self.rest):
            if number < depth:
                x = x + layer(x)
        return self.heads["near"](x) * self.heads["scale"]


def in_python(function):
    """With every cell run by CPython."""

    def call(*arguments):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Cell, "__call__", lambda cell, *a, **k: cell.construct(*a, **k))
            return function(*arguments)

    return call


def state(cell):
    numbers = {name: x for name, x in vars(cell).items() if isinstance(x, float | np.ndarray)}
    return numbers | {name: own.value for name, own in weights_of(cell).items()}


def as_an_array(net, x):
    w = net.first.w
    joined = np.concatenate([w, net.first.b[None]]), np.stack(net.first.parameters()[:1])
    return -w, 2**w, w.T[0], w.sum(0), x.dot(w), w.shape, len(w), abs(w) > 1, joined, w.value @ w


def writes_in_order(net, x):
    before = net.first(x)
    net.first.w *= 2
    between = net.rest[1](x)
    net.first.b[1:] = x[0, :2]
    net.first.w.value -= net.first.b
    return before, between, net.first(x), net.calls + 0


def rebinds(net, x):
    old = net.first.w.value
    net.first.w.value = old + 1
    net.heads["scale"].value = x.sum()
    net.first.gain *= 2
    net.last = net(x)
    return old, net.last, net.first.gain


def goes_through_lists(net, x):
    for i in range(len(net.rest)):
        x = net.rest[i](x)
    for layer, scale in zip(reversed(net.rest), (1, 2.5)):
        x = layer(x) * scale
    first, *others = net.rest
    outputs = [layer(x) for layer in net.rest[:-1]]
    names = tuple(name for name, _ in net.named_parameters())
    return x, outputs, first is net.rest[0], len(others), names, [k for k, _ in net.heads.items()]


def slices_and_joins_lists(net, x):
    for layer in net.rest[1:] + net.rest:
        x = layer(x)
    net.heads["scale"] *= 2
    return x, type(net.rest[:1]) is list, net.rest[5:]


def chooses_at_run_time(net, x):
    chosen = net.first.w if x[0, 0] > 0 else net.rest[0].w
    return chosen * 2, net.rest[int(x[1, 2]) - 1](x), isinstance(chosen, Parameter)


def sums_its_parameters(net, x):
    return sum(np.sum(p**2) for p in net.parameters()), f"{net.heads['scale']:.3f}"


def switches_mode(net, x):
    was = net.rest[0].training
    net.train(x[0, 0] > 0)
    return was, net.rest[0].training, hasattr(net, "missing"), getattr(net.first, "gain", None)


def reads_what_is_missing(net, x):
    net.first.w += 1
    return net.missing


@pytest.mark.parametrize(
    "program",
    [
        *(as_an_array, writes_in_order, rebinds, goes_through_lists, chooses_at_run_time),
        *(sums_its_parameters, switches_mode, reads_what_is_missing, slices_and_joins_lists),
    ],
)
def test_a_program_with_cells_matches_cpython(program, jit):
    def runner(function):
        net = Stack()

        def run(x):
            try:
                return function(net, x), copy.deepcopy((state(net), state(net.first)))
            except AttributeError as error:
                return str(error), copy.deepcopy(state(net))

        return run

    expected, actual = runner(in_python(program)), runner(jit(program))
    for sign in (1, -1, 1, 1):
        assert_same_outcome(expected, actual, lambda: (X.copy() * [sign, 1, 1],), exact=False)


def test_parameters_have_dotted_names_and_shared_ones_are_listed_once():
    net = Stack()
    names = ["first.w", "first.b", "rest.0.w", "rest.0.b", "rest.1.b", "heads.near.w"]
    assert [name for name, _ in net.named_parameters()] == [*names, "heads.near.b", "heads.scale"]
    assert [own.name for own in net.first.parameters()] == names[:2]


def test_a_parameter_keeps_the_array_that_it_is_given():
    array = np.ones(3)
    assert Parameter(array).value is array
    with pytest.raises(TypeError, match="holds numbers"):
        Parameter(["a"])


def test_calling_a_cell_compiles_it_and_new_weights_need_no_recompile(counting):
    net = anfjit.jit(Stack(), counting, strict=True)
    for _ in range(4):
        assert_close(net(X), in_python(net)(X))
        net.first.w.value *= 0.5
        net.rest[0].b.value = net.rest[0].b + 1
    assert len(counting.seen) == 1


@pytest.mark.parametrize("pipeline", ["vm", "native"])
def test_a_parameter_may_be_an_argument(pipeline):
    compiled = anfjit.jit(lambda weight: (weight**2).sum(), pipeline, strict=True)
    for weight in (anfjit.Parameter(np.arange(3.0)), anfjit.Parameter(np.ones(3))):
        assert compiled(weight) == compiled(weight) == (weight.value**2).sum()


def test_a_function_takes_any_number_of_cells_and_lets_the_old_ones_go():
    compiled, first = anfjit.jit(lambda net: net.gain, "vm", strict=True), Affine()
    assert compiled(first) == 1.5
    first = weakref.ref(first)
    for number in range(80):
        (net := Affine()).gain = number
        assert compiled(net) == number
    gc.collect()
    assert first() is None


@pytest.mark.parametrize("pipeline", ["vm", "native", "data_parallel"])
def test_the_compiler_keeps_no_weight_of_a_function_that_is_gone(pipeline):
    net = Affine()
    gradient = anfjit.jit(lambda net: anfjit.grad(lambda: net(X).sum(), None, [net.w])(), pipeline)
    gradient(net)
    weight = weakref.ref(net.w)
    del net, gradient
    gc.collect()
    assert weight() is None


def test_the_disk_cache_serves_another_cell_of_the_same_structure(tmp_path, monkeypatch):
    monkeypatch.setenv("ANFJIT_CACHE_DIR", str(tmp_path))
    nets = [anfjit.jit(Stack(), strict=True) for _ in range(4)]
    nets[1].first.w *= 2
    nets[2].rest[1].w = random(3, 3, seed=8)
    nets[3].rest[0].gain = 0.5
    for net in nets:
        assert_close(net(X), in_python(net)(X))
    phases = (next(iter(net._compiled()._executor.phases.values())) for net in nets)
    assert [bool(resource.timings) for resource in phases] == [True, False, True, True]


CHANGES = {
    "a number": lambda net: setattr(net.first, "gain", 3.0),
    "a shape": lambda net: setattr(net.first.b, "value", np.ones((2, 1))),
    "a parameter": lambda net: setattr(net.first, "b", random(3, seed=9)),
    "a cell": lambda net: setattr(net, "first", Affine(9)),
    "an item": lambda net: operator.setitem(net.rest, 0, Affine(9)),
    "a longer list": lambda net: net.rest.insert(0, Affine(9)),
    "a shorter list": lambda net: net.rest.pop(),
    "an entry": lambda net: net.heads.update(scale=2.0),
    "a new parameter": lambda net: setattr(net.first, "spare", random(2)),
    "a frozen parameter": lambda net: setattr(net.first.b, "trainable", False),
    "a method": lambda net: setattr(net.first, "construct", np.sin),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_noticed_by_warm_calls(change, jit):
    net = Stack()

    def program(x):
        return net(x), len(net.parameters()), len(net.rest + net.rest)

    compiled = jit(program)
    before = [compiled(X) for _ in range(3)][-1]
    CHANGES[change](net)
    assert_same_outcome(in_python(program), compiled, lambda: (X,), exact=False)
    assert repr(compiled(X)) != repr(before)


def test_training_and_evaluation_are_each_compiled_once(counting):
    net = nn.Sequential(nn.Dropout(0.5), nn.relu)
    compiled, x = anfjit.jit(lambda x: net(x), counting, strict=True), np.ones(200)
    for _ in range(12):
        net.train()
        assert set(compiled(x)) == {0, 2}
        net.eval()
        assert set(compiled(x)) == {1}
    assert len(counting.seen) == len(compiled._executor.phases) == 2


def test_options_may_stand_on_the_class_or_on_construct(counting):
    @anfjit.jit(pipeline=counting)
    class Whole(Affine):
        pass

    class Part(Cell):
        @anfjit.jit(pipeline=counting)
        def construct(self, x):
            return x + 1

    assert_close(Whole()(X) + Part()(X), Affine().construct(X) + X + 1)
    assert len(counting.seen) == 2
    assert Part().compile(X).results["output"] is not None


def test_python_code_that_changes_a_cell_in_mid_call_is_seen(pipeline):
    net = Affine()

    def meddle():
        vars(net)["gain"] = eval("0.0")

    def program(x):
        before = net(x)
        meddle()
        return before, net(x)

    with pytest.warns(anfjit.FallbackWarning):
        before, after = anfjit.jit(program, pipeline)(X)
    assert before.all() and not after.any()


@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
def test_a_draw_in_a_loss_is_a_constant_and_an_unknown_function_is_an_error(pipeline):
    net = Affine()

    def loss(x, draw):
        return net(x).sum() * draw()

    gradient = anfjit.jit(anfjit.grad(loss, None, [net.b]), pipeline)
    (found,) = gradient(X, np.random.RandomState(0).tomaxint)
    scale = np.random.RandomState(0).tomaxint()
    assert_close(found / scale, numerical(lambda x: net(x).sum(), net.b, X))
    with pytest.raises(anfjit.CompileError, match="could use a weight"):
        gradient(X, map(lambda _: net.b.sum(), "a").__next__)


def test_a_weight_that_python_code_reads_is_never_left_out_of_a_gradient(pipeline):
    net, seen = Affine(), []
    log, hidden = eval("lambda: seen.append(1)", locals()), eval("lambda: net.b.sum()", locals())

    def logging(x):
        log()
        return net(x).sum()

    with pytest.warns(anfjit.FallbackWarning):
        found = anfjit.jit(anfjit.grad(logging, None, [net.b]), pipeline)(X)
    assert_close(found[0], numerical(lambda x: net(x).sum(), net.b, X))
    assert seen == [1]
    with pytest.raises(anfjit.CompileError, match="source of `<lambda>`"):
        anfjit.jit(anfjit.grad(lambda x: net(x).sum() + float(hidden()), None, [net.b]), pipeline)(
            X
        )


def numerical(loss, weight, *arguments):
    def at(value):
        weight.value = value
        return in_python(loss)(*arguments)

    original = weight.value
    found = numerical_gradient(at, original)
    weight.value = original
    return found


def test_gradients_by_weights_follow_finite_differences(jit):
    net = Stack()

    def loss(x):
        return np.sum(net(x) ** 2) + np.sum(net.first.w.value**3)

    weights = (*net.parameters(), random(2), net.first.b)
    by_x, by_weights = jit(anfjit.grad(loss, 0, weights))(X)
    assert net.calls.value == 1
    assert_close(by_x, numerical_gradient(in_python(loss), X))
    for weight, found in zip(weights, by_weights, strict=True):
        assert_close(found, numerical(loss, weight, X))


class Repeating(Affine):
    def construct(self, x, depth):
        return np.sum(x) if depth == 0 else self.again(super().construct(x), depth - 1)

    def again(self, x, depth):
        for _ in range(depth):
            x = x * self.b
        return self(x, depth)


def test_a_weight_is_followed_through_loops_and_recursion(jit):
    net = Repeating()
    value, found = jit(anfjit.value_and_grad(net, None, net.parameters()))(X, 3)
    assert value == pytest.approx(in_python(net)(X, 3))
    for weight, gradient in zip(net.parameters(), found, strict=True):
        assert_close(gradient, numerical(net, weight, X, 3))


def test_a_gradient_by_weights_can_be_differentiated_again(jit):
    net = Affine()

    def penalty(x):
        (by_w,) = anfjit.grad(lambda: net(x).sum(), argnums=None, weights=[net.w])()
        return np.sum(by_w**2)

    def by_hand(x):
        return np.sum((x.T @ (net.gain * (1 - np.tanh(x @ net.w + net.b) ** 2))) ** 2)

    for weight, found in zip(
        net.parameters(), jit(anfjit.grad(penalty, None, net.parameters()))(X)
    ):
        assert_close(found, numerical(by_hand, weight, X))


def test_a_weight_may_be_changed_under_its_own_gradient(jit):
    w = Parameter(np.array([1.0, 2.0]))

    def loss():
        before = np.sum(w * w)
        w[...] *= 3
        return before + np.sum(w) + np.sum(anfjit.stop_gradient(w))

    assert jit(anfjit.grad(loss, None, [w]))()[0].tolist() == [5, 7]
    assert w.value.tolist() == [3, 6]


@pytest.mark.parametrize("in_place", [True, False])
def test_an_epoch_is_one_call_that_matches_steps_from_python(in_place, jit):
    def loss(net, x):
        return np.mean(net(x) ** 2)

    def epoch(net, batches):
        for batch in batches:
            gradients = anfjit.grad(loss, None, net.parameters())(net, batch)
            for weight, gradient in zip(net.parameters(), gradients):
                if in_place:
                    weight.value -= 0.1 * gradient
                else:
                    weight.value = weight.value - 0.1 * gradient

    batches, ours, theirs = np.stack([X, -X, X * X]), Affine(), Affine()
    jit(epoch)(ours, batches)
    epoch(theirs, batches)
    assert_close(ours.w.value, theirs.w.value)
    assert not np.allclose(ours.w, Affine().w)


def test_bad_weights_are_refused_by_name(jit):
    net = Stack()
    with pytest.raises(TypeError, match="list of Parameters"):
        anfjit.grad(net, None, [np.ones(3)])
    with pytest.raises(anfjit.CompileError, match="int64"):
        jit(anfjit.grad(lambda x: net(x).sum(), None, [net.calls]))(X)

    def rebinding(x):
        net.first.b.value = x[0]
        return net(x).sum()

    with pytest.raises(anfjit.CompileError, match="gives a new array to a weight"):
        jit(anfjit.grad(rebinding, None, net.parameters()))(X)


def test_an_optimiser_checks_every_gradient_before_it_changes_a_weight(jit):
    net = Affine()
    optimizer = jit(optim.Adam(net.parameters()))
    with pytest.raises(ValueError, match=r"shape \(3,\) got a gradient of shape \(1,\)"):
        optimizer.step((np.ones((3, 3)), np.ones(1)))
    with pytest.raises(ValueError, match="2 weights got 1"):
        optimizer.step([np.ones((3, 3))])
    assert np.array_equal(net.w, Affine().w) and optimizer.steps.value == 0
    optimizer.step([np.ones((3, 3)), -np.ones(3)])
    assert_close(net.b - Affine().b, np.full(3, 1e-3))


def test_an_lstm_that_shares_out_its_batch_has_one_derivative_in_both_modes(jit):
    layer, rng = nn.LSTM(3, 40, dtype=float), np.random.default_rng(0)
    x, direction = rng.normal(size=(2, 35, 4, 3))

    def loss(x):
        outputs, (h, c) = layer(x)
        return np.sum(outputs**2) + np.sum(h * c)

    expected = slope(lambda step: in_python(loss)(x + step * direction))
    assert np.sum(jit(anfjit.grad(loss))(x) * direction) == pytest.approx(expected)
    assert jit(lambda x, d: anfjit.jvp(loss, (x,), (d,)))(x, direction)[1] == pytest.approx(
        expected
    )


def test_a_warm_up_climbs_to_the_rate(jit):
    schedule = jit(optim.CosineDecay(2.0, 8, final=1.0, warmup=4))
    assert [schedule(step) for step in (0, 1, 3, 4, 6, 8, 99)] == [0.5, 1, 2, 2, 1.5, 1, 1]


def test_dropout_draws_new_fair_masks_and_its_gradient_uses_the_same(jit):
    nn.seed(0)
    layer, x = nn.Dropout(0.25), np.ones((100, 20, 10), np.float32)
    twin = copy.deepcopy(layer)

    def total(x):
        y = layer(x)
        return y.sum(), y

    masks = []
    for _ in range(2):
        gradient, y = jit(anfjit.grad(total, has_aux=True))(x)
        np.testing.assert_array_equal(y, twin.construct(x), strict=True)
        np.testing.assert_array_equal(gradient, y)
        masks.append(y != 0)
    first, second = masks
    pairs = (first, second), (first[1:], first[:-1]), (first[..., 1:], first[..., :-1])
    assert first.mean() == pytest.approx(0.75, abs=0.01)
    assert [np.mean(a & b) for a, b in pairs] == pytest.approx([0.75**2] * 3, abs=0.015)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: nn.Dense(4, 2)(X), ValueError, "takes 4 inputs, not 3"),
        (lambda: nn.Embedding(4, 2)(np.array([-1])), IndexError, "negative"),
        (lambda: nn.Embedding(4, 2)(np.array([4])), IndexError, "4"),
        (lambda: nn.BatchNorm(3)(X[:1]), ValueError, "two values or more"),
        (lambda: nn.MaxPool2d(3)(X[None, None]), ValueError, "larger than"),
        (lambda: anfjit.jit(nn.mse_loss)(X[:, :1], X[:, 0]), ValueError, r"\(2, 1\).*\(2,\)"),
        (lambda: anfjit.jit(nn.cross_entropy)(X, np.array([0, 3])), IndexError, "3 classes"),
        (lambda: nn.Conv2d(4, 3, 1, groups=2), ValueError, "2 groups"),
        (lambda: nn.Sequential(nn.Flatten), TypeError, "cells and functions"),
        (lambda: Cell()(X), NotImplementedError, "construct"),
    ],
)
def test_a_misused_layer_names_the_cause(call, error, words, pipeline, monkeypatch):
    monkeypatch.setenv("ANFJIT_PIPELINE", pipeline)
    with pytest.raises(error, match=words):
        call()


def test_a_copy_of_a_cell_has_weights_of_its_own_and_keeps_what_is_shared(jit):
    net = jit(Stack())
    expected = net(X)
    for twin in (copy.deepcopy(net), pickle.loads(pickle.dumps(jit(nn.Sequential(nn.relu))))):
        assert twin._options == net._options
    twin = copy.deepcopy(net)
    net.first.w += 1
    assert twin.first.w is twin.rest[1].w
    np.testing.assert_array_equal(twin(X), expected)


def test_an_exported_cell_carries_its_weights(tmp_path, jit):
    net = nn.Sequential(nn.Conv2d(1, 3, 2), nn.BatchNorm(3), nn.sigmoid, nn.Dropout(), nn.Flatten())
    images = np.random.default_rng(0).normal(size=(5, 1, 4, 4)).astype(np.float32)
    anfjit.export(net.eval(), images, path=tmp_path / "net.anf", dynamic={"x": 0})
    expected = net(images[:3])
    net[0].weight[...] = 0
    np.testing.assert_allclose(jit(anfjit.load(tmp_path / "net.anf"))(images[:3]), expected, 1e-5)
