"""Attention, and rotary position embeddings."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.passes.library.nn.arithmetic import cast
from anfjit.passes.library.nn.operands import like, one_of
from anfjit.passes.library.nn.shapes import padded


def by_head(x: Any, heads: Any) -> Any:
    """From (batch, time, heads * width) to (batch, heads, time, width)."""
    if x.ndim == 4:
        return x
    return x.reshape(len(x), x.shape[1], heads, x.shape[2] // heads).transpose(0, 2, 1, 3)


def side_by_side(x: Any) -> Any:
    """The inverse of `by_head`."""
    batch, heads, steps, width = x.shape
    return np.ascontiguousarray(x.transpose(0, 2, 1, 3)).reshape(batch, steps, heads * width)


def _shared(x: Any, heads: int) -> Any:
    """Neighbouring heads share one of `x`."""
    if heads % x.shape[1]:
        raise ValueError("the numbers of heads do not divide each other")
    return x if heads == x.shape[1] else x[:, np.arange(heads) // (heads // x.shape[1])]


def attention(
    query: Any,
    key: Any,
    value: Any,
    mask: Any = None,
    past_key: Any = None,
    past_value: Any = None,
    lengths: Any = None,
    q_num_heads: Any = None,
    kv_num_heads: Any = None,
    scale: Any = None,
    is_causal: int = 0,
    softcap: float = 0.0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    qk_matmul_output_mode: int = 0,
    outputs: int = 1,
) -> Any:
    """Further outputs have all the keys, all the values, and the scores at some stage."""
    q = by_head(query, q_num_heads)
    key, value = by_head(key, kv_num_heads), by_head(value, kv_num_heads)
    offset: Any = 0 if lengths is None else lengths[:, None, None, None] - q.shape[2]
    if past_key is not None:
        key, value = np.concatenate((past_key, key), 2), np.concatenate((past_value, value), 2)
        offset = past_key.shape[2]
    scale = 1 / math.sqrt(q.shape[3]) if scale is None else scale
    raw = (q * scale) @ _shared(key, q.shape[1]).mT
    capped = softcap * np.tanh(raw / softcap) if softcap > 0 else raw
    scores, never = capped, like(-np.inf, q)
    if mask is not None:
        bias = prim.where(mask, like(0, q), never) if mask.dtype == bool else cast(mask, q.dtype)
        widths = ((0, 0),) * (mask.ndim - 1) + ((0, key.shape[2] - mask.shape[-1]),)
        scores = scores + padded(bias, widths, never)
    keys = np.arange(key.shape[2])
    ahead = keys - (np.arange(q.shape[2])[:, None] + offset)
    if is_causal or right_window_size >= 0:
        scores = prim.where(ahead > (0 if is_causal else right_window_size), never, scores)
    if left_window_size >= 0:
        scores = prim.where(ahead < -left_window_size, never, scores)
    if lengths is not None:
        scores = prim.where(keys >= lengths[:, None, None, None], never, scores)
    weights = _softmax_or_nothing(scores)
    result = cast(weights, value.dtype) @ _shared(value, q.shape[1])
    result = cast(result if query.ndim == 4 else side_by_side(result), q.dtype)
    if outputs == 1:
        return result
    return result, key, value, (raw, capped, scores, weights)[qk_matmul_output_mode]


def _softmax_or_nothing(scores: Any) -> Any:
    """A query that may see no key gets zeros."""
    peak = prim.stop_gradient(np.max(scores, -1, keepdims=True))
    is_blind = peak == -np.inf
    weights = np.exp(scores - prim.where(is_blind, like(0, scores), peak))
    return weights * (1 / (np.sum(weights, -1, keepdims=True) + is_blind))


def linear_attention(
    query: Any,
    key: Any,
    value: Any,
    past: Any = None,
    decay: Any = None,
    beta: Any = None,
    q_num_heads: int = 1,
    kv_num_heads: int = 1,
    v_num_heads: int = 0,
    scale: float = 0.0,
    update_rule: str = "gated_delta",
    outputs: int = 1,
) -> Any:
    """Further outputs have the last state, and the state after each step."""
    rule = one_of("update rule", update_rule, "linear", "gated", "delta", "gated_delta")
    heads = v_num_heads or kv_num_heads
    q = _shared(by_head(query, q_num_heads), v_num_heads or q_num_heads)
    k, v = _shared(by_head(key, kv_num_heads), heads), by_head(value, heads)
    shape = (len(q), heads, k.shape[3], v.shape[3])
    state = np.zeros(shape, q.dtype) if past is None else np.array(past, q.dtype, order="C")
    states = np.empty((len(q), q.shape[2] if outputs > 2 else 0) + shape[1:], q.dtype)
    result = np.empty(q.shape[:3] + v.shape[3:], q.dtype)
    for step in range(q.shape[2]):
        own, news = k[:, :, step, :, None], v[:, :, step]
        if rule in ("gated", "gated_delta"):
            state = state * np.exp(decay[:, step]).reshape(len(q), heads, -1, 1)
        if rule in ("delta", "gated_delta"):
            news = beta[:, step, :, None] * (news - np.sum(state * own, 2))
        state = state + own * news[:, :, None]
        result[:, :, step] = np.sum(_shared(state, q.shape[1]) * q[:, :, step, :, None], 2)
        if outputs > 2:
            states[:, step] = state
    result = side_by_side(result * (scale or 1 / math.sqrt(k.shape[3])))
    return result if outputs == 1 else (result, state, states)


def rotary_embedding(
    x: Any,
    cos: Any,
    sin: Any,
    positions: Any = None,
    interleaved: int = 0,
    rotary_embedding_dim: int = 0,
    num_heads: Any = None,
) -> Any:
    heads = by_head(x, num_heads)
    width = rotary_embedding_dim or heads.shape[3]
    if positions is not None:
        cos, sin = cos[positions], sin[positions]
    cos, sin = cos[:, None, :, : width // 2], sin[:, None, :, : width // 2]
    first = slice(0, width, 2) if interleaved else slice(0, width // 2)
    second = slice(1, width, 2) if interleaved else slice(width // 2, width)
    result = np.copy(heads)
    result[..., first] = cos * heads[..., first] - sin * heads[..., second]
    result[..., second] = sin * heads[..., first] + cos * heads[..., second]
    return result if x.ndim == 4 else side_by_side(result)
