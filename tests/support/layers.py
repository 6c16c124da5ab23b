"""The layers and optimisers that are compared with PyTorch, and the file of its results."""

from pathlib import Path

import numpy as np

from anfjit import nn, optim

RECORDED = Path(__file__).with_name("pytorch.npz")
F64 = {"dtype": np.float64}


def floats(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def whole(bound, *shape):
    return np.random.default_rng(1).integers(bound, size=shape)


def with_ties(*shape):
    return np.maximum(floats(*shape), 0)


def flat(result):
    """A recurrent layer's nest, as one array."""
    if not isinstance(result, tuple):
        return result
    if not isinstance(result[1], tuple):
        return np.concatenate((result[0], result[1][:, None]), 1)
    return np.concatenate((result[0], result[1][0][:, None], result[1][1][:, None]), 1)


IMAGES, LINES = floats(2, 4, 7, 6), floats(2, 5, 6)
WIDE = np.array([-800, -30, -2.5, -0.1, 0, 0.3, 4, 30, 800])

# By name: what makes the layer or gives the function, and its arguments.
LAYERS = {
    "dense": (lambda: nn.Dense(6, 3, **F64), LINES),
    "dense_without_bias": (lambda: nn.Dense(6, 40, False, **F64), floats(30, 6)),
    "conv": (lambda: nn.Conv2d(4, 3, 3, padding=1, **F64), IMAGES),
    "conv_same": (lambda: nn.Conv2d(4, 3, (2, 3), padding="same", dilation=(1, 2), **F64), IMAGES),
    "conv_in_groups": (lambda: nn.Conv2d(4, 6, 3, 2, (0, 1), groups=2, **F64), IMAGES),
    "conv_1d": (lambda: nn.Conv1d(5, 4, 3, 2, 2, 2, **F64), LINES),
    "conv_transposed": (lambda: nn.ConvTranspose2d(4, 6, (3, 2), 2, (1, 0), 1, 2, **F64), IMAGES),
    "conv_transposed_1d": (lambda: nn.ConvTranspose1d(5, 3, 3, dilation=2, **F64), LINES),
    "adaptive_avg_pool": (lambda: nn.AdaptiveAvgPool2d((3, 2)), IMAGES),
    "adaptive_max_pool": (lambda: nn.AdaptiveMaxPool1d(4), LINES),
    "group_norm": (lambda: nn.GroupNorm(2, 4, **F64), IMAGES),
    "rms_norm": (lambda: nn.RMSNorm(6, **F64), LINES),
    "gru": (lambda: nn.GRU(6, 4, **F64), LINES),
    "gru_from_a_state": (lambda: nn.GRU(6, 4, **F64), LINES, floats(2, 4)),
    "cross_entropy_ignoring": (
        lambda: lambda logits, labels: nn.cross_entropy(logits, labels, ignore_index=-100),
        *(LINES, np.where(whole(3, 2, 5) == 0, -100, whole(6, 2, 5))),
    ),
    "max_pool": (lambda: nn.MaxPool2d(2), with_ties(2, 3, 7, 6)),
    "max_pool_overlapping": (lambda: nn.MaxPool2d(3, 2, 1), -with_ties(2, 3, 7, 6)),
    "avg_pool": (lambda: nn.AvgPool2d((2, 3), 2, (1, 0)), IMAGES),
    "embedding": (lambda: nn.Embedding(5, 3, **F64), whole(5, 2, 6)),
    "layer_norm": (lambda: nn.LayerNorm(6, **F64), LINES),
    "batch_norm": (lambda: nn.BatchNorm(4, **F64), IMAGES),
    "batch_norm_of_rows": (lambda: nn.BatchNorm(6, momentum=0.3, **F64), floats(5, 6)),
    "batch_norm_after_training": (lambda: nn.BatchNorm(4, **F64).eval(), IMAGES),
    "lstm": (lambda: nn.LSTM(6, 4, **F64), LINES),
    "lstm_from_a_state": (lambda: nn.LSTM(6, 4, **F64), LINES, tuple(floats(2, 2, 4))),
    "attention": (lambda: nn.MultiHeadAttention(6, 2, causal=True, **F64), LINES),
    "attention_to_a_context": (
        lambda: nn.MultiHeadAttention(6, 3, **F64),
        *(LINES, floats(2, 4, 6, seed=2), np.array([True, False, True, True])),
    ),
    "flatten": (nn.Flatten, IMAGES),
    **{
        name: (lambda name=name: getattr(nn, name), WIDE)
        for name in ("relu", "leaky_relu", "tanh", "sigmoid", "silu", "gelu", "softplus")
    },
    "gelu_by_tanh": (lambda: lambda x: nn.gelu(x, approximate=True), WIDE),
    "softmax": (lambda: nn.softmax, 300 * LINES[:, :, :2] // 100 + 900),
    "log_softmax": (lambda: nn.log_softmax, 400 * LINES),
    "cross_entropy": (lambda: nn.cross_entropy, LINES, whole(6, 2, 5)),
    "cross_entropy_of_probabilities": (lambda: nn.cross_entropy, LINES, with_ties(2, 5, 6)),
    "binary_cross_entropy": (lambda: nn.binary_cross_entropy_with_logits, WIDE, WIDE % 1),
    "mse_loss": (lambda: nn.mse_loss, LINES, floats(2, 5, 6, seed=3)),
    "l1_loss": (lambda: nn.l1_loss, LINES, with_ties(2, 5, 6)),
}


def groups(weights, **own):
    return [{"params": weights[:1], "lr": 0.3, "weight_decay": 0}, {"params": weights[1:], **own}]


OPTIMIZERS = {
    "sgd": lambda w: optim.SGD(w, 0.1),
    "momentum": lambda w: optim.SGD(w, 0.1, momentum=0.9, weight_decay=0.05),
    "nesterov": lambda w: optim.SGD(w, optim.StepDecay(0.1, 2, 0.5), 0.8, nesterov=True),
    "adam": lambda w: optim.Adam(w, 0.05, weight_decay=0.1),
    "adamw": lambda w: optim.AdamW(w, optim.CosineDecay(0.05, 6, 0.01), (0.8, 0.95), 1e-3, 0.2),
    "sgd_in_groups": lambda w: optim.SGD(groups(w, momentum=0.9), 0.1, weight_decay=0.05),
    "adamw_in_groups": lambda w: optim.AdamW(groups(w, betas=(0.5, 0.9)), 0.05),
    "clipped_norm": lambda w: optim.SGD(w, 0.1),
    "clipped_value": lambda w: optim.SGD(w, 0.1),
}
STEPS, NORM_LIMIT, VALUE_LIMIT = 6, 3.0, 0.5


def first_weights():
    return floats(3, 2), floats(4, seed=1), floats(seed=2)


def gradients_at(step):
    return tuple(floats(*w.shape, seed=10 + step) for w in first_weights())


def build(name):
    """The layer with every parameter random, its arguments, and its parameters by name."""
    from anfjit.ir.types.models import weights_of

    make, *arguments = LAYERS[name]
    weights = weights_of(layer := make())
    for seed, (key, weight) in enumerate(weights.items()):
        values = floats(*weight.shape, seed=seed + 5) / 2
        weight.value = np.abs(values) if key == "running_var" else values
    return layer, arguments, weights
