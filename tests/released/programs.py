"""What the samples were made from. The files hold these as they were, so do not edit them."""

import collections
import dataclasses
import enum
from typing import NamedTuple

import numpy as np

import anfjit
from anfjit import nn, optim

WEIGHTS = np.arange(12.0).reshape(3, 4) / 16 - 0.3


class Diverged(ValueError):
    pass


class Mode(enum.Enum):
    SLOW, FAST = 2, 1


class Span(NamedTuple):
    start: int
    end: float


@dataclasses.dataclass
class Particle:
    x: float
    mass: int
    charge: float


class Tally:
    def __init__(self, total):
        self.total = total
        self.count = 0
        self.best = -1.5


def rows(count):
    return np.sin(np.arange(3.0 * count)).reshape(count, 3)


def depth(n):
    return 0 if n < 2 else 1 + depth(n // 2)


def control_flow(x, limit):
    steps = 0
    while np.abs(x).max() < limit:
        x, steps = 2 * x, steps + 1
        if steps == 9:
            raise Diverged(f"after {steps} steps")
    for i in range(len(x)):
        if x[i, 0] < 0:
            continue
        try:
            x[i, 1] = 1 / (i % 3)
        except ZeroDivisionError:
            x[i] = -x[i]
        if i > 3:
            break
    return x, steps, depth(steps + 9)


def loss(x):
    h = np.tanh(x @ WEIGHTS)
    for i in range(1, len(h)):
        h[i] += h[i - 1] ** 2 if h[i, 0] > 0 else np.sin(h[i - 1])
    return np.log(np.exp(h).sum(axis=1)).mean()


def library_calls(x):
    """`solve`, `cholesky` and `eigvalsh` have derivative rules, which the file names."""
    gram = x.T @ x + np.eye(3)
    fit = np.linalg.solve(gram, np.cumsum(x, axis=0)[-1])
    spectrum = np.abs(np.fft.rfft(np.concatenate((x[:, 0], fit))))
    sizes = np.linalg.cholesky(gram).sum() + np.linalg.eigvalsh(gram)[0]
    return sizes + np.sort(spectrum)[-2] + np.einsum("ij,j->", x, fit)


def takes_objects(particle, tally, span, prices, label):
    particle.x += particle.charge / particle.mass
    tally.total, tally.count = tally.total + span.end, tally.count + span.start
    prices["tea"] = prices["milk"] - tally.best
    return f"{label.upper()}: {particle.x:.2f}", particle, span


def makes_objects(x, text):
    tally = Tally(0.5)
    for value in x[:, 0]:
        tally.total, tally.count = tally.total + float(value), tally.count + 1
    counts = collections.Counter()
    for word in text.split():
        counts[word + str(len(x))] += 1
    particles = [Particle(float(row[0]), i, float(row[2])) for i, row in enumerate(x)]
    found = {"z": tally.total, "a": 2.0}
    return tally, particles, Span(len(x), tally.best), found, counts, Mode.SLOW


def network(seed):
    rng = np.random.default_rng(seed)
    net = nn.Sequential(nn.Dense(3, 4), nn.LayerNorm(4), nn.tanh, nn.Dense(4, 2))
    for weight in net.parameters():
        weight.value[...] = rng.uniform(-1, 1, weight.value.shape)
    return net


def trainee(seed):
    net = network(seed)
    return net, optim.AdamW(net.parameters(), optim.CosineDecay(0.1, 10, warmup=2))


def train(net, optimizer, steps):
    x = rows(5).astype(np.float32)
    for _ in range(steps):
        optimizer.step(anfjit.grad(lambda: np.mean(net(x) ** 2), None, optimizer.weights)())


def objects():
    return Particle(0.5, 4, 3.0), Tally(7.0), Span(2, 0.25), {"milk": 1.5, "jam": 4.0}, "größe"


# By the name of the file: what was exported, a maker of its arguments, and the dynamic axes.
GRAPHS = {
    "control_flow": (control_flow, lambda: (rows(6), 5.0), {"x": 0}),
    "gradient": (anfjit.value_and_grad(loss), lambda: (rows(4),), {0: 0}),
    "library_calls": (library_calls, lambda: (rows(5),), False),
    "takes_objects": (takes_objects, objects, False),
    "makes_objects": (makes_objects, lambda: (rows(3), "to be or not to be"), False),
    "network": (network(0), lambda: (rows(2).astype(np.float32),), False),
}
