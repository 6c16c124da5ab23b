"""Layers, activations and losses. Weights have PyTorch's shapes and start as its weights do."""

from anfjit.nn._activations import (
    gelu,
    leaky_relu,
    log_softmax,
    relu,
    sigmoid,
    silu,
    softmax,
    softplus,
    tanh,
)
from anfjit.nn._basic import Dense, Embedding, Flatten, Sequential
from anfjit.nn._convolutions import Conv1d, Conv2d, ConvTranspose1d, ConvTranspose2d
from anfjit.nn._losses import binary_cross_entropy_with_logits, cross_entropy, l1_loss, mse_loss
from anfjit.nn._norms import BatchNorm, GroupNorm, LayerNorm, RMSNorm
from anfjit.nn._pools import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AdaptiveMaxPool1d,
    AdaptiveMaxPool2d,
    AvgPool2d,
    MaxPool2d,
)
from anfjit.nn._random import Dropout, seed
from anfjit.nn._sequences import GRU, LSTM, MultiHeadAttention

__all__ = [
    "GRU",
    "LSTM",
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AvgPool2d",
    "BatchNorm",
    "Conv1d",
    "Conv2d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "Dense",
    "Dropout",
    "Embedding",
    "Flatten",
    "GroupNorm",
    "LayerNorm",
    "MaxPool2d",
    "MultiHeadAttention",
    "RMSNorm",
    "Sequential",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "gelu",
    "l1_loss",
    "leaky_relu",
    "log_softmax",
    "mse_loss",
    "relu",
    "seed",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "tanh",
]
