"""A training step in eager PyTorch, with its fused Adam, attention and LSTM."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from networks import HEADS, LEARNING_RATE

Weights = dict[str, torch.Tensor]


def dense(w: Weights, name: str, x: torch.Tensor) -> torch.Tensor:
    return F.linear(x, w[f"{name}.weight"], w[f"{name}.bias"])


def norm(w: Weights, name: str, x: torch.Tensor) -> torch.Tensor:
    return F.layer_norm(x, x.shape[-1:], w[f"{name}.weight"], w[f"{name}.bias"])


def mlp(w: Weights, x: torch.Tensor) -> torch.Tensor:
    return dense(w, "layers.4", dense(w, "layers.2", dense(w, "layers.0", x).relu_()).relu_())


def lstm(w: Weights, x: torch.Tensor) -> torch.Tensor:
    own = [w[f"lstm.{name}"] for name in ("weight_ih", "weight_hh", "bias")]
    start = torch.zeros(1, len(x), own[1].shape[1])
    options = True, 1, 0.0, True, False, True  # as torch.nn.LSTM(batch_first=True) passes them
    outputs = torch.lstm(x, (start, start), [*own, torch.zeros_like(own[2])], *options)[0]
    return dense(w, "head", outputs)


def convnet(w: Weights, x: torch.Tensor) -> torch.Tensor:
    for name in ("layers.0", "layers.2"):
        x = F.conv2d(x, w[f"{name}.weight"], w[f"{name}.bias"], padding=1).relu_()
    return dense(w, "layers.8", dense(w, "layers.6", F.max_pool2d(x, 2).flatten(1)).relu_())


def transformer(w: Weights, codes: torch.Tensor) -> torch.Tensor:
    x = F.embedding(codes, w["letters.weight"]) + w["places.weight"]
    for block in ("blocks.0", "blocks.1"):
        seen = norm(w, f"{block}.first_norm", x)
        parts = (dense(w, f"{block}.attention.{own}", seen) for own in ("query", "key", "value"))
        heads = (part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in parts)
        mixed = F.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).flatten(2)
        x = x + dense(w, f"{block}.attention.output", mixed)
        wide = F.gelu(dense(w, f"{block}.widen", norm(w, f"{block}.second_norm", x)))
        x = x + dense(w, f"{block}.narrow", wide)
    return dense(w, "head", norm(w, "norm", x))


def make_step(name: str, weights: dict, x: np.ndarray, y: np.ndarray) -> Callable[[], float]:
    w = {key: torch.tensor(value, requires_grad=True) for key, value in weights.items()}
    optimizer = torch.optim.Adam(w.values(), LEARNING_RATE, fused=True)
    network, batch, labels = globals()[name], torch.tensor(x), torch.tensor(y).flatten()

    def step() -> float:
        optimizer.zero_grad()
        loss = F.cross_entropy(network(w, batch).flatten(0, -2), labels)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step
