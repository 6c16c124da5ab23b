"""Saves the arrays and generators that a call may change, so that Python can redo the call."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir.types.bit_sources import set_state, state_of

READ, WRITTEN = 1, 2
_BYTES_PER_NANOSECOND, _PER_OBJECT, _PER_GENERATOR = 4, 500, 5000

Saved = list[tuple[Any, Any]]


def save(inputs: list[Any]) -> tuple[Saved, int]:
    """`inputs` has each object followed by its use. Also gives the rough cost in nanoseconds.

    An array that is only ever written needs no copy: Python will write the same again.
    """
    objects, uses = inputs[::2], inputs[1::2]
    read = [x for x, use in zip(objects, uses) if use & READ and isinstance(x, np.ndarray)]
    saved: Saved = []
    cost = _PER_OBJECT * len(objects)
    for generator in {id(x): x for x in objects if not isinstance(x, np.ndarray)}.values():
        saved.append((generator, state_of(generator)))
        cost += _PER_GENERATOR
    for value, use in zip(objects, uses):
        if isinstance(value, np.ndarray) and use & WRITTEN and value.flags.writeable:
            if use & READ or any(np.may_share_memory(value, other) for other in read):
                saved.append((value, value.copy("K")))
                cost += value.nbytes // _BYTES_PER_NANOSECOND
    return saved, cost


def restore(saved: Saved) -> None:
    for value, before in reversed(saved):
        if isinstance(value, np.ndarray):
            value[...] = before
        else:
            set_state(value, before)
