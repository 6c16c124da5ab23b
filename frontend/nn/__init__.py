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
from anfjit.nn._images import AvgPool2d, Conv2d, MaxPool2d
from anfjit.nn._losses import binary_cross_entropy_with_logits, cross_entropy, l1_loss, mse_loss
from anfjit.nn._norms import BatchNorm, LayerNorm
from anfjit.nn._random import Dropout, seed
from anfjit.nn._sequences import LSTM, MultiHeadAttention

__all__ = [
    "LSTM",
    "AvgPool2d",
    "BatchNorm",
    "Conv2d",
    "Dense",
    "Dropout",
    "Embedding",
    "Flatten",
    "LayerNorm",
    "MaxPool2d",
    "MultiHeadAttention",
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
