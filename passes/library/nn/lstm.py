"""The recurrence of an LSTM, and its backward pass.

The derivative that the compiler would find is right, but it takes a small product for the weights
at each step, and its threads meet at each. Here a thread takes some sequences from end to end.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.types.markers import FasterRule, prange

_SHARE = 16  # sequences that go together: enough to repay reading the weights
_MAX_SHARED_WIDTH = (
    256  # beyond this, the weights leave a core's cache and one step is worth threads
)


def _share_of(batch: int, width: int) -> int:
    parts = max(batch // _SHARE, 1) if width <= _MAX_SHARED_WIDTH else 1
    return max((batch + parts - 1) // parts, 1)


def _forward(driven: Any, weight: Any, h: Any, c: Any) -> Any:
    batch, steps, n = len(driven), driven.shape[1], weight.shape[1]
    recurrent, gates = np.ascontiguousarray(weight.T), np.empty((batch, steps, 4 * n), h.dtype)
    hs, cs = np.empty((batch, steps + 1, n), h.dtype), np.empty((batch, steps + 1, n), h.dtype)
    hs[:, 0], cs[:, 0] = h, c
    share = _share_of(batch, n)
    for part in prange((batch + share - 1) // share):
        own = slice(part * share, (part + 1) * share)
        _advance(driven[own], recurrent, gates[own], hs[own], cs[own])
    return (hs[:, 1:], hs[:, steps], cs[:, steps]), (weight, gates, hs, cs)


def _advance(driven: Any, recurrent: Any, gates: Any, hs: Any, cs: Any) -> None:
    n = len(recurrent)
    for t in range(driven.shape[1]):
        z, given, gate = hs[:, t] @ recurrent, driven[:, t], gates[:, t]
        gate[:, : 2 * n] = prim.sigmoid(z[:, : 2 * n] + given[:, : 2 * n])
        gate[:, 2 * n : 3 * n] = np.tanh(z[:, 2 * n : 3 * n] + given[:, 2 * n : 3 * n])
        gate[:, 3 * n :] = prim.sigmoid(z[:, 3 * n :] + given[:, 3 * n :])
        c = gate[:, n : 2 * n] * cs[:, t] + gate[:, :n] * gate[:, 2 * n : 3 * n]
        cs[:, t + 1] = c
        hs[:, t + 1] = gate[:, 3 * n :] * np.tanh(c)


def _backward(saved: Any, cotangents: Any) -> Any:
    weight, gates, hs, cs = saved
    batch, steps, n = len(gates), gates.shape[1], weight.shape[1]
    by_gates = np.empty(gates.shape, gates.dtype)
    by_h, by_c = np.array(cotangents[1], order="C"), np.array(cotangents[2], order="C")
    share = _share_of(batch, n)
    for part in prange((batch + share - 1) // share):
        own = slice(part * share, (part + 1) * share)
        given = cotangents[0][own], by_h[own], by_c[own]
        _retreat(weight, gates[own], cs[own], by_gates[own], *given)
    earlier = np.ascontiguousarray(hs[:, :steps]).reshape(batch * steps, n)
    return by_gates, by_gates.reshape(batch * steps, 4 * n).T @ earlier, by_h, by_c


def _retreat(
    weight: Any, gates: Any, cs: Any, by_gates: Any, by_outputs: Any, by_h: Any, by_c: Any
) -> None:
    n = weight.shape[1]
    for t in range(gates.shape[1] - 1, -1, -1):
        gate, found = gates[:, t], by_gates[:, t]
        i, f, g, o = gate[:, :n], gate[:, n : 2 * n], gate[:, 2 * n : 3 * n], gate[:, 3 * n :]
        squashed, dh = np.tanh(cs[:, t + 1]), by_h + by_outputs[:, t]
        dc = by_c + dh * o * (1 - squashed * squashed)
        found[:, :n] = dc * g * (i * (1 - i))
        found[:, n : 2 * n] = dc * cs[:, t] * (f * (1 - f))
        found[:, 2 * n : 3 * n] = dc * i * (1 - g * g)
        found[:, 3 * n :] = dh * squashed * (o * (1 - o))
        by_c[...] = dc * f
        by_h[...] = found @ weight


def _lstm(driven: Any, weight: Any, h: Any, c: Any) -> Any:
    """All the outputs and the last state. `driven` is what the inputs add to the gates."""
    outputs, h, c = _forward(driven, weight, h, c)[0]
    return outputs.copy(), h.copy(), c.copy()


lstm = FasterRule(_lstm, _forward, _backward)
