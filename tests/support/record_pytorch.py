"""Records what PyTorch makes of `layers.py`. Run `python -m support.record_pytorch` in tests."""

import numpy as np
import torch
import torch.nn.functional as F

from support.layers import (
    LAYERS,
    NORM_LIMIT,
    OPTIMIZERS,
    RECORDED,
    STEPS,
    VALUE_LIMIT,
    build,
    first_weights,
    floats,
    gradients_at,
    groups,
)


def conv(**options):
    return lambda w, x: F.conv2d(x, w["weight"], w["bias"], **options)


def batch_norm(training, momentum=0.1):
    names = "running_mean", "running_var", "weight", "bias"
    return lambda w, x: F.batch_norm(x, *(w[name] for name in names), training, momentum)


def lstm(w, x, state=None):
    given = {f"{name}_l0": w[name] for name in ("weight_ih", "weight_hh")}
    given |= {"bias_ih_l0": w["bias"], "bias_hh_l0": torch.zeros_like(w["bias"])}
    layer = torch.nn.LSTM(6, 4, batch_first=True, dtype=x.dtype)
    state = state and tuple(part[None] for part in state)
    outputs, (h, c) = torch.func.functional_call(layer, given, (x, state))
    return torch.cat([outputs, h[0][:, None], c[0][:, None]], 1)


def gru(w, x, state=None):
    layer = torch.nn.GRU(6, 4, batch_first=True, dtype=x.dtype)
    given = {f"{name}_l0": own for name, own in w.items()}
    outputs, h = torch.func.functional_call(
        layer, given, (x, state if state is None else state[None])
    )
    return torch.cat([outputs, h[0][:, None]], 1)


def attention(heads):
    def apply(w, x, context=None, mask=None):
        given = {}
        for part in ("weight", "bias"):
            inputs = [w[f"{name}.{part}"] for name in ("query", "key", "value")]
            given |= {f"in_proj_{part}": torch.cat(inputs), f"out_proj.{part}": w[f"output.{part}"]}
        layer = torch.nn.MultiheadAttention(6, heads, batch_first=True, dtype=x.dtype)
        seen = torch.ones(5, 5).tril().bool() if mask is None else mask.expand(5, -1)
        context = x if context is None else context
        options = {"attn_mask": ~seen}
        return torch.func.functional_call(layer, given, (x, context, context), options)[0]

    return apply


def plain(function, **options):
    return lambda _, *arguments: function(*arguments, **options)


def cross_entropy(_, logits, labels):
    return F.cross_entropy(logits.flatten(0, 1), labels.flatten(0, 1))


TWINS = {
    "dense": lambda w, x: F.linear(x, w["weight"], w["bias"]),
    "dense_without_bias": lambda w, x: F.linear(x, w["weight"]),
    "conv": conv(padding=1),
    "conv_same": conv(padding="same", dilation=(1, 2)),
    "conv_in_groups": conv(stride=2, padding=(0, 1), groups=2),
    "conv_1d": lambda w, x: F.conv1d(x, w["weight"], w["bias"], 2, 2, 2),
    "conv_transposed": lambda w, x: F.conv_transpose2d(x, w["weight"], w["bias"], 2, (1, 0), 1, 2),
    "conv_transposed_1d": lambda w, x: F.conv_transpose1d(x, w["weight"], w["bias"], dilation=2),
    "adaptive_avg_pool": plain(F.adaptive_avg_pool2d, output_size=(3, 2)),
    "adaptive_max_pool": plain(F.adaptive_max_pool1d, output_size=4),
    "group_norm": lambda w, x: F.group_norm(x, 2, w["weight"], w["bias"]),
    "rms_norm": lambda w, x: F.rms_norm(x, (6,), w["weight"]),
    "gru": gru,
    "gru_from_a_state": gru,
    "cross_entropy_ignoring": cross_entropy,
    "max_pool": plain(F.max_pool2d, kernel_size=2),
    "max_pool_overlapping": plain(F.max_pool2d, kernel_size=3, stride=2, padding=1),
    "avg_pool": plain(F.avg_pool2d, kernel_size=(2, 3), stride=2, padding=(1, 0)),
    "embedding": lambda w, x: F.embedding(x, w["weight"]),
    "layer_norm": lambda w, x: F.layer_norm(x, (6,), w["weight"], w["bias"]),
    "batch_norm": batch_norm(True),
    "batch_norm_of_rows": batch_norm(True, 0.3),
    "batch_norm_after_training": batch_norm(False),
    "lstm": lstm,
    "lstm_from_a_state": lstm,
    "attention": attention(2),
    "attention_to_a_context": attention(3),
    "flatten": plain(torch.flatten, start_dim=1),
    **{name: plain(getattr(F, name)) for name in ("relu", "leaky_relu", "tanh", "sigmoid", "silu")},
    "gelu": plain(F.gelu),
    "gelu_by_tanh": plain(F.gelu, approximate="tanh"),
    "softplus": plain(F.softplus, threshold=50),
    "softmax": plain(F.softmax, dim=-1),
    "log_softmax": plain(F.log_softmax, dim=-1),
    "cross_entropy": cross_entropy,
    "cross_entropy_of_probabilities": cross_entropy,
    "binary_cross_entropy": plain(F.binary_cross_entropy_with_logits),
    "mse_loss": plain(F.mse_loss),
    "l1_loss": plain(F.l1_loss),
}


def tensors(x):
    return tuple(map(tensors, x)) if isinstance(x, tuple | list) else torch.tensor(x)


def record_layer(name):
    _, arguments, weights = build(name)
    w = {key: torch.tensor(own.value, requires_grad=own.trainable) for key, own in weights.items()}
    x, *rest = tensors(arguments)
    y = TWINS[name](w, x.requires_grad_(x.is_floating_point()), *rest)
    (y * torch.tensor(floats(*y.shape, seed=9))).sum().backward()
    found = {key: own.grad if own.requires_grad else own for key, own in w.items()}
    return {"output": y, **found, **({"input": x.grad} if x.requires_grad else {})}


def record_optimizer(name):
    weights = [torch.tensor(own, requires_grad=True) for own in first_weights()]
    sgd, schedules = torch.optim.SGD, torch.optim.lr_scheduler
    optimizer = {
        "momentum": lambda: sgd(weights, 0.1, momentum=0.9, weight_decay=0.05),
        "nesterov": lambda: sgd(weights, 0.1, momentum=0.8, nesterov=True),
        "adam": lambda: torch.optim.Adam(weights, 0.05, weight_decay=0.1),
        "adamw": lambda: torch.optim.AdamW(weights, 0.05, (0.8, 0.95), 1e-3, 0.2),
        "sgd_in_groups": lambda: sgd(groups(weights, momentum=0.9), 0.1, weight_decay=0.05),
        "adamw_in_groups": lambda: torch.optim.AdamW(groups(weights, betas=(0.5, 0.9)), 0.05),
    }.get(name, lambda: sgd(weights, 0.1))()
    schedule = {
        "nesterov": lambda: schedules.StepLR(optimizer, 2, 0.5),
        "adamw": lambda: schedules.CosineAnnealingLR(optimizer, 6, 0.01),
    }.get(name, lambda: None)()
    for step in range(STEPS):
        for weight, gradient in zip(weights, gradients_at(step)):
            weight.grad = torch.tensor(gradient)
        if name == "clipped_norm":
            torch.nn.utils.clip_grad_norm_(weights, NORM_LIMIT)
        if name == "clipped_value":
            torch.nn.utils.clip_grad_value_(weights, VALUE_LIMIT)
        optimizer.step()
        if schedule:
            schedule.step()
    return dict(enumerate(weights))


if __name__ == "__main__":
    results = {name: record_layer(name) for name in LAYERS}
    results |= {name: record_optimizer(name) for name in OPTIMIZERS}
    arrays = {
        f"{name}:{key}": value.detach().numpy()
        for name, found in results.items()
        for key, value in found.items()
    }
    np.savez_compressed(RECORDED, **arrays)
