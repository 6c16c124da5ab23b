"""Optimisers, which change weights in place, with clipping and schedules of the learning rate."""

from anfjit.optim._clipping import clip_grad_norm, clip_grad_value
from anfjit.optim._optimizers import SGD, Adam, AdamW
from anfjit.optim._schedules import CosineDecay, StepDecay

__all__ = ["SGD", "Adam", "AdamW", "CosineDecay", "StepDecay", "clip_grad_norm", "clip_grad_value"]
