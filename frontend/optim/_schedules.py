"""Learning rates, as functions of the number of steps that have been taken."""

from __future__ import annotations

import math

from anfjit._cell import Cell
from anfjit.nn._checks import count


class StepDecay(Cell):
    """`lr`, times `factor` after every so many steps. With `every=1` the decay is exponential."""

    def __init__(self, lr: float, every: int, factor: float = 0.1) -> None:
        self.lr, self.every, self.factor = float(lr), count("every", every), float(factor)

    def construct(self, step: int) -> float:
        return self.lr * math.pow(self.factor, step // self.every)


class CosineDecay(Cell):
    """Up to `lr` in `warmup` equal steps, then along a cosine to `final`, reached at `steps`."""

    def __init__(self, lr: float, steps: int, final: float = 0.0, warmup: int = 0) -> None:
        self.lr, self.final, self.warmup = float(lr), float(final), count("warmup", warmup, 0)
        self.steps = count("steps", steps, warmup + 1)

    def construct(self, step: int) -> float:
        if step < self.warmup:
            return self.lr * (step + 1) / self.warmup
        done = (min(step, self.steps) - self.warmup) / (self.steps - self.warmup)
        return self.final + (self.lr - self.final) * (1 + math.cos(math.pi * done)) / 2
