"""`grad` and its relatives, as a user meets them."""

import functools
import math
import pickle
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

import anfjit
from anfjit import (
    CompileError,
    grad,
    hessian,
    jacobian,
    jit,
    jvp,
    stop_gradient,
    value_and_grad,
    vjp,
)
from support.derivatives import assert_close, assert_gradient

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
X = np.array([0.5, -1.5, 2.0])


@pytest.fixture(params=["vm", "native"])
def pipeline(request):
    return request.param


@pytest.fixture
def strictly(pipeline):
    return functools.partial(jit, pipeline=pipeline, strict=True)


def cube(x):
    return np.sum(x**3)


def test_grad_and_jit_compose_in_any_order(strictly):
    assert_close(grad(cube)(X), 3 * X**2)
    assert_close(strictly(grad(cube))(X), 3 * X**2)
    assert_close(grad(strictly(cube))(X), 3 * X**2)
    assert_close(strictly(lambda x: x - 0.1 * grad(cube)(x))(X), X - 0.3 * X**2)


def test_grad_of_a_jitted_function_keeps_its_pipeline():
    assert grad(jit(cube, pipeline="vm")).compile(X).backend == "vm"


def test_the_dumps_show_the_request_and_then_the_backward_code():
    snapshots = grad(lambda x: np.sum(np.sin(x))).compile(X).snapshots
    assert "differentiate" in snapshots["abstract_specialize"]
    assert "cos" not in snapshots["abstract_specialize"]
    assert "differentiate" not in snapshots["optimize"]
    assert "cos" in snapshots["optimize"]


@pytest.mark.parametrize(
    "middle", [[], ["optimize"], [{"optimize": {"passes": ["inline", "dce"]}}]]
)
def test_a_pipeline_need_not_name_the_pass(middle, tmp_path):
    path = tmp_path / "short.yaml"
    actions = ["parse", "symbol_resolve", "abstract_specialize", *middle, "execute"]
    path.write_text(f"name: short\nactions: {actions}")
    assert_close(jit(grad(cube), pipeline=path)(X), 3 * X**2)


def test_asking_again_compiles_nothing():
    assert grad(cube) is grad(cube)
    assert grad(cube) is not grad(cube, has_aux=True)


def test_a_gradient_function_pickles():
    assert_close(pickle.loads(pickle.dumps(grad(cube)))(X), 3 * X**2)


def test_argnums_aux_stars_and_keywords(strictly):
    def f(*args, scale=1.0):
        return scale * args[0] * np.sum(args[2] ** 2), {"n": args[1]}

    (value, aux), (dx, da) = strictly(value_and_grad(f, (-1, 0), has_aux=True))(
        2.0, 7, X, scale=3.0
    )
    assert (value, aux, da) == (6 * X @ X, {"n": 7}, 3 * X @ X)
    assert_close(dx, 12 * X)
    assert strictly(grad(f, has_aux=True))(2.0, 7, X) == (X @ X, {"n": 7})


def test_an_argument_that_decides_a_type_becomes_static(strictly):
    compiled = strictly(grad(lambda a, axis: np.sum(a.sum(axis) ** 2)))
    a = np.arange(6.0).reshape(2, 3)
    for axis in (0, 1):
        assert_close(compiled(a, axis), np.broadcast_to(2 * a.sum(axis, keepdims=True), a.shape))


@dataclass(frozen=True)
class Model:
    weights: np.ndarray
    bias: float
    name: str | None = None

    def loss(self, x):
        return (self.weights @ x + self.bias) ** 2


class Pair(NamedTuple):
    left: float
    right: list


def test_the_gradient_has_the_structure_and_dtypes_of_the_argument(strictly):
    def f(p):
        model, pair = p["model"][0], p["model"][1]
        return model.loss(X) + pair.left * sum(np.sum(w**2) for w in pair.right)

    layers = [np.ones((2, 2), np.float32), X]
    found = strictly(grad(f))({"model": (Model(X, 1.0, "m"), Pair(np.float32(2), layers))})
    model, pair = found["model"]
    assert (type(model), type(pair), type(pair.right), model.name) == (Model, Pair, list, "m")
    assert (type(model.bias), type(pair.left), pair.right[0].dtype) == (
        float,
        np.float32,
        np.float32,
    )
    assert_close(model.weights, 2 * (X @ X + 1) * X)
    assert_close(pair.left, 4 + X @ X)
    assert_close(pair.right[0], 4 * layers[0])
    assert_close(pair.right[1], 4 * X)


def test_methods_and_partials(strictly):
    model = Model(X.copy(), 1.0)
    compiled = strictly(grad(model.loss))
    for _ in range(2):
        assert_close(compiled(X), 2 * (model.weights @ X + 1) * model.weights)
        model.weights[0] += 1
    assert_close(
        strictly(grad(functools.partial(Model.loss, x=X)))(model).bias, 2 * (model.weights @ X + 1)
    )


def test_differentiated_arguments_stay_and_the_others_change_once(strictly):
    def f(x, state, rng):
        x *= 2
        state += x * rng.normal(size=3)
        return state @ state

    x, state, rng, twin = X.copy(), np.ones(3), np.random.default_rng(0), np.random.default_rng(0)
    noise = twin.normal(size=3)
    assert_close(strictly(grad(f))(x, state, rng), 4 * (1 + 2 * X * noise) * noise)
    assert x.tolist() == X.tolist()
    assert_close(state, 1 + 2 * X * noise)
    assert rng.random() == twin.random()


def test_one_array_as_both_arguments_gives_the_partial_derivative(strictly):
    def f(x, y):
        y *= 2
        return x @ y

    x = X.copy()
    assert_close(strictly(grad(f))(x, x), 2 * X)


def test_other_arguments_that_overlap_and_change_are_refused(strictly):
    def f(x, a, b):
        a += x
        return b @ b

    compiled, both = strictly(grad(f)), np.ones(4)
    assert_close(compiled(X, np.ones(3), np.ones(3)), np.zeros(3))
    with pytest.raises(ValueError, match="share memory"):
        compiled(X, both[1:], both[:3])


def test_sizes_generalise_and_a_size_of_one_broadcasts(strictly):
    compiled = strictly(grad(lambda x, y, n: np.sum(np.sin(x[:n] * y))))
    for size, n in ((3, 3), (4, 4), (5, 1), (6, 6)):
        x, y = np.linspace(1, 2, size), np.linspace(2, 3, size)
        terms = y * np.cos(x[:n] * y)
        assert_close(compiled(x, y, n), terms if n > 1 else np.eye(size)[0] * terms.sum())


def test_levels_are_not_confused(strictly):
    def outer(x):
        return x * grad(lambda y: x + y)(1.0) + x * jvp(lambda y: x * y * y, (x,), (1.0,))[1]

    assert strictly(grad(outer))(2.0) == 1 + 6 * 2.0**2


def test_any_order(strictly):
    assert strictly(grad(grad(grad(grad(lambda x: math.sin(2 * x))))))(0.3) == pytest.approx(
        16 * math.sin(0.6)
    )


def polar(v, r):
    return r * np.stack((np.cos(v), np.sin(v)))


def test_jvp_and_vjp(strictly):
    value, tangent = jvp(strictly(polar), (X, 2.0), (np.ones(3), 0.5))
    assert_close(value, polar(X, 2.0))
    assert_close(tangent, polar(X + np.pi / 2, 2.0) + polar(X, 0.5))
    x = X.copy()
    value, pullback = vjp(strictly(polar), x, 2.0)
    x[:] = 0
    for row, (dv, dr) in enumerate([(-2 * np.sin(X), np.cos(X)), (2 * np.cos(X), np.sin(X))]):
        found = pullback(np.eye(2)[row][:, None] * np.ones(3))
        assert_close(found[0], dv)
        assert_close(found[1], dr.sum())
    assert_close(strictly(lambda x: vjp(np.exp, x)[1](x)[0])(X), X * np.exp(X))
    with pytest.raises(ValueError, match="shape"):
        pullback(np.ones(3))
    with pytest.raises(ValueError, match="shape"):
        jvp(strictly(polar), (X, 2.0), (np.ones(1), 0.5))


def test_a_pullback_notices_that_the_function_has_changed():
    factor = np.ones(3)
    _, pullback = vjp(lambda x: x * factor, X)
    factor *= 2
    with pytest.raises(RuntimeError, match="another result"):
        pullback(X)


def test_jacobians_by_columns_and_by_rows(strictly):
    by_v, by_r = strictly(jacobian(polar, (0, 1)))(X, 2.0)
    assert_close(by_v, polar(X + np.pi / 2, 2.0)[..., None] * np.eye(3))
    assert_close(by_r, polar(X, 1.0))
    a = np.arange(6.0).reshape(2, 3)
    assert_close(strictly(jacobian(lambda a: a @ X))(a), np.eye(2)[..., None] * X)


def test_hessians(strictly):
    assert_close(
        strictly(hessian(lambda x: cube(x) + x[0] * x[1]))(X),
        np.diag(6 * X) + [[0, 1, 0], [1, 0, 0], [0, 0, 0]],
    )
    assert strictly(hessian(lambda x, y: x * x * y, (0, 1)))(3.0, 5.0) == ((10.0, 6.0), (6.0, 0.0))


def test_what_runs_several_times_must_not_draw_or_write():
    with pytest.raises(CompileError, match="random generator"):
        jacobian(lambda x, rng: x * rng.normal())(X, np.random.default_rng(0))


def test_stop_gradient(strictly):
    def f(x):
        held = stop_gradient({"x": x})["x"]
        return np.sum(x**2 * held)

    assert f(X) == cube(X)
    assert_close(strictly(grad(f))(X), 2 * X**2)
    assert_close(strictly(hessian(f))(X), np.diag(2 * X))


@anfjit.custom_vjp
def clipped(limit, x):
    return x * 1.0


clipped.defvjp(
    lambda limit, x: (clipped(limit, x), limit),
    lambda limit, g: (None, np.clip(g, -limit, limit)),
)


def test_a_custom_rule_replaces_the_derivative(strictly):
    def f(x):
        for _ in range(2):
            x = 2 * clipped(5.0, x)
        return x @ x

    assert strictly(f)(X) == f(X)
    assert_close(strictly(grad(f))(X), np.clip(2 * np.clip(16 * X, -5, 5), -5, 5))
    assert_close(strictly(hessian(lambda x: cube(clipped(1.0, x))))(X), np.diag([1.0, 0, 0]))
    with pytest.raises(CompileError, match="custom_vjp"):
        jvp(f, (X,), (X,))


def black_box(x):
    return np.polynomial.polynomial.Polynomial((0, 0, 1))(x)


@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
def test_a_custom_rule_lets_python_take_part(pipeline):
    squares = anfjit.custom_vjp(black_box)
    squares.defvjp(lambda x: (black_box(x), x), lambda x, g: (g * black_box(x) * 2 / x,))
    total = anfjit.custom_vjp(lambda x: black_box(x).sum(), like=lambda x: 0.0)
    total.defvjp(lambda x: (black_box(x).sum(), x), lambda x, g: (2 * g * x,))
    compiled = jit(grad(lambda x: np.sum(np.sin(squares(x))) + 3 * total(x)), pipeline=pipeline)
    assert_close(compiled(X), 2 * X * np.cos(X**2) + 6 * X)
    total.like = None
    assert_close(compiled(X), 2 * X * np.cos(X**2) + 6 * X)


@pytest.mark.parametrize(
    ("fn", "x", "expected"),
    [
        (lambda x: np.linalg.norm(x), np.zeros(2), [0, 0]),
        (lambda x: np.abs(x).sum() + np.hypot(x[0], x[1]), np.zeros(2), [0, 0]),
        (lambda x: x.max() + np.maximum(x[2], 0.0), np.array([1.0, 1.0, 0.0]), [0.5, 0.5, 0.5]),
        (lambda x: max(x[0], x[1]), np.ones(2), [1, 0]),
        (lambda x: np.where(x > 0, np.log(x), 0.0).sum(), np.array([0.0, -1, 2]), [0, 0, 0.5]),
        (
            lambda x: math.sqrt(x[0]) + x[1] ** 0 + 0.0 ** x[2],
            np.array([0.0, 0, 2]),
            [np.inf, 0, 0],
        ),
        (lambda x: np.linalg.det(x.reshape(2, 2)), np.array([1.0, 2, 2, 4]), [4, -2, -2, 1]),
        (lambda x: np.linalg.eigh(np.diag(x))[0].sum(), np.ones(2), [1, 1]),
    ],
)
def test_documented_values_where_it_is_not_smooth(fn, x, expected, strictly):
    np.testing.assert_allclose(strictly(grad(fn))(x), expected, atol=1e-12)


def test_masked_rows_of_a_matrix_product_add_nothing(strictly):
    def f(w, a):
        y = a @ w
        return np.where(np.isnan(y), 0.0, y).sum()

    a = np.arange(600.0).reshape(200, 3)
    a[7, 1] = np.nan
    assert_close(strictly(grad(f))(X, a), np.delete(a, 7, 0).sum(0))


def returns_an_array(x):
    return x * 2


def calls_python(x):
    return float(black_box(x).sum())


def reads_bits(x):
    return (x.view(np.int64) >> 1).view(np.float64).sum()


class Chain:
    def __init__(self, value, rest):
        self.value, self.rest = value, rest


def walks_a_chain(x):
    chain = None
    for value in x:
        chain = Chain(value, chain)
    return chain.rest.value


@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
@pytest.mark.parametrize(
    ("fn", "x", "words"),
    [
        (cube, 2, "`int`.*def cube"),
        (cube, np.arange(3), "array of int64"),
        (returns_an_array, X, r"one real number.*return x \* 2"),
        (lambda x: int(x[0]), X, "an integer"),
        (calls_python, X, "runs in Python.*test_derivatives.py"),
        (reads_bits, X, "bits of a float.*x.view"),
        (walks_a_chain, X, "holds its own kind"),
        (lambda x: max({x[0], x[1]}), X, "key of a dict or set"),
    ],
)
def test_what_has_no_derivative_is_an_error_that_names_the_line(fn, x, words):
    with pytest.raises(CompileError, match=f"(?s){words}"):
        grad(fn)(x)


def test_python_may_print_and_compute_constants(capsys):
    def f(x, c):
        print("at", x[0])
        return float(black_box(c).sum()) * cube(x)

    with pytest.warns(anfjit.FallbackWarning):
        assert_close(grad(f)(X, np.ones(2)), 6 * X**2)
    assert capsys.readouterr().out == "at 0.5\n"


def catches_a_domain_error(x):
    total = 0.0
    for value in x:
        try:
            total += math.log(value) * value
        except ValueError:
            total *= value
    return total


def keeps_a_window(x):
    window, total = deque(maxlen=2), 0.0
    for value in x:
        window.appendleft(value * value)
        total += window[0] * window[-1]
    return total


def counts_with_nonlocal(x):
    total, best = 1.0, None

    def visit(value):
        nonlocal total, best
        total *= math.sin(value) + 2
        best = x * value if best is None else best + total

    for value in x:
        visit(value)
    return total + best.sum()


def groups_in_a_dict(x):
    sums = {}
    for position, value in enumerate(x):
        sums[position % 2] = sums.get(position % 2, 1.0) * value
    sums[5] = sums.pop(0) ** 2
    return sum(key * value for key, value in sums.items())


def sorts_a_list_and_yields(x):
    def running(values):
        total = 0.0
        for value in values:
            total = total * value + 1
            yield total

    return sum(a * b for a, b in zip(running(sorted(x)), x, strict=True))


def windows_and_broadcasts(x):
    windows = np.lib.stride_tricks.sliding_window_view(x, 2)
    return np.sum(np.sin(windows * np.broadcast_to(x[:2], (2, 2))))


def special_functions(x):
    return math.erf(x[0]) * math.lgamma(x[1]) + math.gamma(x[2]) * math.erfc(x[0])


def returns_an_array_early(x):
    def first_large(a):
        for _ in range(9):
            if a.sum() > 4:
                return a * a
            a = a * 1.5
        return a

    return first_large(x).sum()


@pytest.mark.parametrize(
    "fn",
    [
        catches_a_domain_error,
        keeps_a_window,
        counts_with_nonlocal,
        groups_in_a_dict,
        sorts_a_list_and_yields,
        windows_and_broadcasts,
        special_functions,
        returns_an_array_early,
    ],
)
def test_the_rest_of_the_language(fn, pipeline):
    assert_gradient(fn, (X,), pipeline)


def test_an_exception_that_leaves_work_half_done_is_refused(strictly):
    def f(x):
        try:
            for position in range(4):
                x[position] *= x[position]
        except IndexError:
            pass
        return x.sum()

    with pytest.raises(NotImplementedError, match="exception that was caught"):
        strictly(grad(f))(X)
    assert jvp(strictly(f), (X,), (np.ones(3),))[1] == 2 * X.sum()


def test_a_function_that_cannot_be_compiled_is_refused_by_name():
    with pytest.raises(anfjit.CompileError, match="source"):
        anfjit.grad(eval("lambda x: x * x"))(2.0)
