"""Values, gradients and steps, against what record_pytorch.py got from PyTorch 2.13."""

import numpy as np
import pytest

import anfjit
from anfjit import optim
from support import layers
from support.sampling import all_in_ci

pytestmark = pytest.mark.parametrize("pipeline", ["vm", "native"])


def assert_as_recorded(name, found):
    with np.load(layers.RECORDED) as recorded:
        keys = [key.partition(":")[2] for key in recorded if key.startswith(f"{name}:")]
        assert sorted(keys) == sorted(map(str, found))
        for key, value in found.items():
            expected = recorded[f"{name}:{key}"]
            np.testing.assert_allclose(value, expected, 1e-9, 1e-12, err_msg=key, strict=True)


@pytest.mark.parametrize("name", all_in_ci(layers.LAYERS, 0.3))
def test_a_layer_and_its_gradients_match(name, pipeline):
    layer, arguments, weights = layers.build(name)
    twin = layers.build(name)[0]
    in_python = layers.flat(getattr(twin, "construct", twin)(*arguments))
    mix = layers.floats(*in_python.shape, seed=9)
    trained = {key: own for key, own in weights.items() if own.trainable}

    def loss(*arguments):
        y = layers.flat(layer(*arguments))
        return np.sum(y * mix), y

    argnums = 0 if arguments[0].dtype.kind == "f" else None
    gradient = anfjit.grad(loss, argnums, list(trained.values()), has_aux=True)
    gradients, output = anfjit.jit(gradient, pipeline, strict=True)(*arguments)
    found = {key: own.value for key, own in weights.items()} | {"output": output}
    if argnums is not None:
        found["input"], gradients = gradients
    assert_as_recorded(name, found | dict(zip(trained, gradients, strict=True)))
    np.testing.assert_allclose(in_python, output, 1e-9, 1e-12)


@pytest.mark.parametrize("name", layers.OPTIMIZERS)
def test_the_steps_of_an_optimiser_match(name, pipeline):
    arrays = layers.first_weights()
    optimizer = layers.OPTIMIZERS[name]([anfjit.Parameter(array) for array in arrays])

    @anfjit.jit(pipeline=pipeline, strict=True)
    def step(gradients):
        if name == "clipped_norm":
            optim.clip_grad_norm(gradients, layers.NORM_LIMIT)
        if name == "clipped_value":
            optim.clip_grad_value(gradients, layers.VALUE_LIMIT)
        optimizer.step(gradients)

    for number in range(layers.STEPS):
        step(layers.gradients_at(number))
    assert_as_recorded(name, dict(enumerate(arrays)))
