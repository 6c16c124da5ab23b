"""The networks of training.py. The peers' twins take the same weights, by name."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

import anfjit
from anfjit import nn

sys.path.append(str(Path(__file__).resolve().parent.parent / "examples"))
import char_transformer
import digits

LEARNING_RATE, HEADS = 1e-3, 4


class Recurrent(anfjit.Cell):
    def __init__(self) -> None:
        self.lstm, self.head = nn.LSTM(32, 128), nn.Dense(128, 32)

    def construct(self, x: np.ndarray) -> np.ndarray:
        return self.head(self.lstm(x)[0])


def _perceptron() -> nn.Sequential:
    layers = nn.Dense(784, 256), nn.relu, nn.Dense(256, 128), nn.relu, nn.Dense(128, 10)
    return nn.Sequential(*layers)


def _convolutional() -> nn.Sequential:
    """Without its dropout, so that all the contenders' losses can be compared."""
    return nn.Sequential(*(own for own in digits.make_net() if not isinstance(own, nn.Dropout)))


# What makes each network, the shape of its batch and of its labels, and the number of classes.
NETWORKS = {
    "mlp": (_perceptron, (128, 784), (128,), 10),
    "lstm": (Recurrent, (32, 50, 32), (32, 50), 32),
    "convnet": (_convolutional, (64, 1, 8, 8), (64,), 10),
    "transformer": (lambda: char_transformer.Transformer(96), (16, 64), (16, 64), 96),
}


def build(name: str, scale: int = 1) -> tuple[Any, np.ndarray, np.ndarray]:
    """The network, a batch that is `scale` times the usual one, and its labels."""
    make, inputs, labels, classes = NETWORKS[name]
    inputs, labels = ((scale * shape[0], *shape[1:]) for shape in (inputs, labels))
    nn.seed(0)
    rng = np.random.default_rng(0)
    is_text = name == "transformer"
    x = rng.integers(classes, size=inputs) if is_text else rng.normal(size=inputs).astype("f")
    return make(), x, rng.integers(classes, size=labels)
