"""A dict with constant string keys has a type for each, and is still a dict in every way."""

import types
from collections import OrderedDict

import numpy as np
import pytest

import anfjit
from support.compare import assert_matches, assert_same_outcome

pytestmark = pytest.mark.parametrize("pipeline", ["vm", "native"])


def weights():
    rng = np.random.default_rng(0)
    norm = {"g": rng.random(3), "b": rng.random(3)}
    return {"w": rng.random((2, 3)), "ln": norm, "scale": 0.5}


def normed(x, g, b):
    return x * g + b


def loss(params, x):
    return np.sum(np.tanh(normed(x @ params["w"], **params["ln"]))) * params["scale"]


def mapped(function, tree, *others):
    if isinstance(tree, dict):
        return {k: mapped(function, v, *(other[k] for other in others)) for k, v in tree.items()}
    return function(tree, *others)


def test_nested_weights_have_a_gradient_of_their_shape(pipeline):
    def by_parts(w, g, b, scale):
        return np.sum(np.tanh(normed(np.ones(2) @ w, g, b))) * scale

    params = weights()
    parts = params["w"], *params["ln"].values(), params["scale"]
    w, g, b, scale = anfjit.jit(anfjit.grad(by_parts, (0, 1, 2, 3)), "vm")(*parts)
    gradient = anfjit.jit(anfjit.grad(loss), pipeline, strict=True)

    def expected(*_):
        return {"w": w.copy(), "ln": {"g": g.copy(), "b": b.copy()}, "scale": scale}

    assert_same_outcome(expected, gradient, lambda: (weights(), np.ones(2)), exact=False)


def test_a_training_loop_keeps_the_types_of_its_weights(pipeline):
    def train(params, x):
        for _ in range(len(x) + 3):
            params = mapped(lambda p, g: p - 0.1 * g, params, anfjit.grad(loss)(params, x))
        return params

    assert_matches(train, lambda: (weights(), np.ones(2)), pipeline, exact=False)


def in_stages(x):
    parts = {}
    parts["outer"] = np.outer(x, x)
    parts["sums"] = parts["outer"] @ x
    parts["name"] = "edge"
    parts["sums"] += 1
    return parts, np.pad(parts["outer"] @ parts["sums"], 1, parts["name"])


def by_numbered_keys(x):
    layers = {"W1": np.ones((3, 2)), "b1": x[:2], "W2": np.ones((2, 4)), "b2": 1.0}
    for layer in range(1, len(layers) // 2 + 1):
        x = x @ layers["W" + str(layer)] + layers[f"b{layer}"]
    return x.shape[0], x


def stores_ahead_of_the_loop(x):
    table = {"a": 1, "b": x, "c": 2.5}
    seen = []
    for place, (key, value) in enumerate(table.items()):
        table["c"] = 7.5
        seen.append((place, key, np.sum(value)))
    return seen, list(table), "b" in table, table.get("z", 0)


def grows_and_shrinks(x):
    table = {"first": 1, "second": 2.0}
    alias = [table]
    if x[0] > 5:
        table["never"] = 0
    table["third"] = 3
    table["first"] = table.pop("first")
    return alias, table.popitem(), table


def merged(x):
    defaults = dict(mode="constant", constant_values=2.0)
    options = {**defaults, "constant_values": x[1]} | {"pad_width": 2}
    return np.pad(x, **options), options, defaults == options, f"{defaults}"


def grows_a_tree(x):
    def tree(depth):
        return {"sum": x * depth, "next": tree(depth - 1) if depth else None}

    return tree(len(x))


def in_a_namespace(x):
    model = types.SimpleNamespace(w=np.outer(x, x), b=x)
    model.out = model.w @ model.b
    return model


@pytest.mark.parametrize(
    "function",
    [
        *(in_stages, by_numbered_keys, stores_ahead_of_the_loop, grows_and_shrinks, merged),
        *(grows_a_tree, in_a_namespace),
        lambda x: {"a": x, "b": 1}["c"],
        lambda x: normed(x, **({"g": 2, "b": x} if x[0] else {"b": 1.0, "g": x})),
    ],
)
def test_one_that_compiled_code_makes(function, pipeline):
    assert_matches(function, lambda: (np.arange(3.0),), pipeline, exact=False)


def test_the_callers_dict_gets_just_what_was_stored(pipeline):
    def step(state, same):
        state["x"] = state["matrix"] @ state["x"]
        state["steps"] += 1
        state["status"] = "running" if same["steps"] else state["status"]
        return state

    def twice():
        state = {"matrix": np.eye(2) * 2, "x": np.ones(2), "steps": 0, "status": "new"}
        return state, state

    assert_matches(step, twice, pipeline)


def test_keys_and_strings_that_change_are_data(pipeline):
    table = {}

    def look_up(given):
        return given["n"] + table["n"], given["name"] + table["name"], len(given) + len(table)

    jitted = anfjit.jit(look_up, pipeline, strict=True)
    for count in range(70):
        table.update({"n": count, "name": str(count), f"key {count}": 0.5})
        assert jitted(dict(reversed(table.items()))) == look_up(table)


def test_a_saved_graph_takes_them(pipeline, tmp_path):
    anfjit.export(loss, weights(), np.ones(2), path=tmp_path / "loss.anf")
    loaded = anfjit.jit(anfjit.load(tmp_path / "loss.anf"), pipeline, strict=True)
    assert_same_outcome(loss, loaded, lambda: (weights(), np.ones(2)), exact=False)


def test_a_recursion_takes_any_number_of_trees(pipeline):
    def summed(*trees):
        if isinstance(trees[0], dict):
            return {key: summed(*[tree[key] for tree in trees]) for key in trees[0]}
        if isinstance(trees[0], list):
            return [summed(*row) for row in zip(*trees)]
        return sum(trees)

    assert_matches(summed, lambda: ({"blocks": [weights()]}, {"blocks": [weights()]}), pipeline)


def test_an_ordered_dict_holds_nested_weights(pipeline):
    def normed_row(params):
        return params["w"] @ params["ln"]["g"]

    assert_matches(normed_row, lambda: (OrderedDict(weights()),), pipeline, exact=False)
    gradient = anfjit.jit(anfjit.grad(lambda p: p["a"] * p["b"]), pipeline, strict=True)
    assert repr(gradient(OrderedDict(a=2.0, b=3.0))) == repr(OrderedDict(a=3.0, b=2.0))


def test_layers_with_and_without_a_bias_have_a_gradient(pipeline):
    def output(layers):
        x = np.ones(1)
        for layer in layers:
            x = layer["w"] @ x + layer.get("b", 0.0)
        return x @ x

    layers = [{"w": np.array([[2.0]]), "b": np.ones(1)}, {"w": np.array([[5.0]])}]
    first, second = anfjit.jit(anfjit.grad(output), pipeline, strict=True)(layers)
    assert (first, second) == ({"w": 150, "b": 150}, {"w": 90})


def test_nested_loops_over_many_keys_are_not_unrolled(pipeline):
    def triples(table):
        return sum(
            x * y * z for x in table.values() for y in table.values() for z in table.values()
        )

    assert_matches(triples, lambda: ({f"k{i}": i % 2 or 0.5 for i in range(16)},), pipeline)


def test_a_dict_may_be_an_argument_and_one_of_many_in_another(pipeline):
    def connect(node, graph):
        node["b"] = 5.0
        graph["a"]["z"] = graph["a"]["b"]
        return len(node)

    def arguments():
        graph = {name: {following: 1.0} for name, following in zip("abcdefg", "bcdefgh")}
        return graph["a"], graph

    assert_matches(connect, arguments, pipeline)
