"""Recurrent layers. The first axis of a weight or a state is that of the directions."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.passes.library.meta import unrolled
from anfjit.passes.library.nn import activations as act
from anfjit.passes.library.nn.arithmetic import matmul
from anfjit.passes.library.nn.operands import like, one_of
from anfjit.passes.library.registry import compile_time


def _affine(x: Any, alpha: float = 1.0, beta: float = 0.0) -> Any:
    return alpha * x + beta


def _scaled_tanh(x: Any, alpha: float = 1.0, beta: float = 1.0) -> Any:
    return alpha * np.tanh(beta * x)


# Each with how many of alpha and beta it takes.
_FUNCTIONS = {
    "affine": (_affine, 2),
    "elu": (act.elu, 1),
    "hardsigmoid": (act.hard_sigmoid, 2),
    "leakyrelu": (act.leaky_relu, 1),
    "relu": (act.relu, 0),
    "scaledtanh": (_scaled_tanh, 2),
    "sigmoid": (act.sigmoid, 0),
    "softplus": (act.softplus, 0),
    "softsign": (act.softsign, 0),
    "tanh": (np.tanh, 0),
    "thresholdedrelu": (act.thresholded_relu, 1),
}


@compile_time
def _gates(names: Any, alphas: Any, betas: Any, usual: Any, direction: str) -> Any:
    """For each direction, its activations as `(function, *parameters)`."""
    count = 1 + (direction == "bidirectional")
    pending, found = (list(alphas or ()), list(betas or ())), []
    for name in names or usual * count:
        function, taken = _FUNCTIONS[one_of("activation", name.lower(), *_FUNCTIONS)]
        found.append((function, *(own.pop(0) for own in pending[:taken] if own)))
    return tuple(tuple(found[way * len(usual) :][: len(usual)]) for way in range(count))


def _activate(gate: Any, x: Any, clip: Any) -> Any:
    return gate[0](x if clip is None else np.clip(x, -clip, clip), *gate[1:])


def _run(
    cell: Any,
    option: Any,
    x: Any,
    weights: Any,
    lengths: Any,
    initial: Any,
    gates: Any,
    direction: str,
    layout: int,
    clip: Any,
) -> Any:
    """The hidden state after every step, and then the last of each state."""
    one_of("direction", direction, "forward", "reverse", "bidirectional")
    x, (w, r, bias, peepholes) = x.swapaxes(0, 1) if layout else x, weights
    steps, size = len(x), r.shape[2]
    shape = (len(gates), x.shape[1], size)
    history = np.zeros((steps,) + shape, x.dtype)
    states: Any = ()
    for given in initial:
        own = np.zeros(shape, x.dtype)
        if given is not None:
            own[...] = given.swapaxes(0, 1) if layout else given
        states += (own,)
    for way in unrolled(len(gates)):
        fed, fed_back = matmul(x, w[way].T), np.zeros(w.shape[1], x.dtype)
        if bias is not None:
            fed, fed_back = fed + bias[way, : w.shape[1]], bias[way, w.shape[1] :]
        own_weights = r[way].T, fed_back, None if peepholes is None else peepholes[way]
        for count in range(steps):
            step = steps - 1 - count if way or direction == "reverse" else count
            before = states[0][way], states[-1][way]
            after = cell(fed[step], before, own_weights, gates[way], clip, option)
            is_live: Any = True if lengths is None else (step < lengths)[:, None]
            history[step, way] = prim.where(is_live, after[0], like(0, x))
            for place in unrolled(len(states)):
                states[place][way] = prim.where(is_live, after[place], before[place])
    results = (history.transpose(2, 0, 1, 3) if layout else history,)
    for own in states:
        own = own if lengths is None else own * (lengths > 0)[:, None]
        results += (own.swapaxes(0, 1) if layout else own,)  # type: ignore[assignment]
    return results


def _rnn_cell(fed: Any, before: Any, weights: Any, gates: Any, clip: Any, _: Any) -> Any:
    return (_activate(gates[0], fed + before[0] @ weights[0] + weights[1], clip),)


def _gru_cell(fed: Any, before: Any, weights: Any, gates: Any, clip: Any, resets_last: int) -> Any:
    hidden, (r, bias, _), size = before[0], weights, before[0].shape[1]
    mixed = fed[:, : 2 * size] + hidden @ r[:, : 2 * size] + bias[: 2 * size]
    opened = _activate(gates[0], mixed, clip)
    update, reset = opened[:, :size], opened[:, size:]
    recalled = (hidden if resets_last else reset * hidden) @ r[:, 2 * size :] + bias[2 * size :]
    news = _activate(
        gates[1], fed[:, 2 * size :] + (reset * recalled if resets_last else recalled), clip
    )
    return ((1 - update) * news + update * hidden,)


def _lstm_cell(fed: Any, before: Any, weights: Any, gates: Any, clip: Any, couples: int) -> Any:
    (hidden, memory), (r, bias, peepholes), size = before, weights, before[0].shape[1]
    mixed = fed + hidden @ r + bias
    admit, emit, keep = mixed[:, :size], mixed[:, size : 2 * size], mixed[:, 2 * size : 3 * size]
    if peepholes is not None:
        admit, keep = admit + peepholes[:size] * memory, keep + peepholes[2 * size :] * memory
    admit = _activate(gates[0], admit, clip)
    keep = 1 - admit if couples else _activate(gates[0], keep, clip)
    memory = keep * memory + admit * _activate(gates[1], mixed[:, 3 * size :], clip)
    if peepholes is not None:
        emit = emit + peepholes[size : 2 * size] * memory
    return _activate(gates[0], emit, clip) * _activate(gates[2], memory, None), memory


def rnn(
    x: Any,
    w: Any,
    r: Any,
    bias: Any = None,
    lengths: Any = None,
    hidden: Any = None,
    direction: str = "forward",
    layout: int = 0,
    clip: Any = None,
    activations: Any = None,
    activation_alpha: Any = None,
    activation_beta: Any = None,
) -> Any:
    gates = _gates(activations, activation_alpha, activation_beta, ("tanh",), direction)
    weights = w, r, bias, None
    return _run(_rnn_cell, None, x, weights, lengths, (hidden,), gates, direction, layout, clip)


def gru(
    x: Any,
    w: Any,
    r: Any,
    bias: Any = None,
    lengths: Any = None,
    hidden: Any = None,
    direction: str = "forward",
    layout: int = 0,
    clip: Any = None,
    activations: Any = None,
    activation_alpha: Any = None,
    activation_beta: Any = None,
    linear_before_reset: int = 0,
) -> Any:
    """The gates are stacked in the order update, reset, candidate."""
    gates = _gates(activations, activation_alpha, activation_beta, ("sigmoid", "tanh"), direction)
    weights, option = (w, r, bias, None), linear_before_reset
    return _run(_gru_cell, option, x, weights, lengths, (hidden,), gates, direction, layout, clip)


def lstm(
    x: Any,
    w: Any,
    r: Any,
    bias: Any = None,
    lengths: Any = None,
    hidden: Any = None,
    memory: Any = None,
    peepholes: Any = None,
    direction: str = "forward",
    layout: int = 0,
    clip: Any = None,
    activations: Any = None,
    activation_alpha: Any = None,
    activation_beta: Any = None,
    input_forget: int = 0,
) -> Any:
    """The gates are stacked in the order input, output, forget, candidate."""
    usual = ("sigmoid", "tanh", "tanh")
    gates = _gates(activations, activation_alpha, activation_beta, usual, direction)
    weights, state = (w, r, bias, peepholes), (hidden, memory)
    return _run(
        _lstm_cell, input_forget, x, weights, lengths, state, gates, direction, layout, clip
    )
