"""Hashes and generators that keep Python's `int` to 64 bits with masks."""

import numpy as np
import pytest

import anfjit
from support.compare import assert_matches, assert_same_outcome

pytestmark = pytest.mark.parametrize("pipeline", ["vm", "native"])
MASK = (1 << 64) - 1


def fnv(seed):
    state = 0xCBF29CE484222325
    for letter in f"text {seed % 1000}":
        state ^= ord(letter)
        state *= 0x100000001B3
        state %= 2**64
    return state, hex(state), state % 97, state // 10, state > seed


def congruential(seed):
    out, state = np.empty(5, np.uint64), seed
    for i in range(len(out)):
        state = (state * 6364136223846793005 + 1442695040888963407) & MASK
        out[i] = state
    return out, (state >> 11) * 2.0**-53, state / 2**64, out[state & 3], np.uint64(state)


def rotated(x, k):
    return ((x << k) | (x >> (64 - k))) & MASK


def mixed(seed):
    z = (seed + 0x9E3779B97F4A7C15) & MASK
    z = ((z ^ (z >> 30)) * 0xBF58476D1CE4E5B9) & MASK
    return [rotated(z, k) for k in range(1, 64, 9)], ~z & MASK, -z % 2**64, bool(z), f"{z:x}"


def as_a_number(seed):
    h = seed & MASK
    near = float(h)
    table = {h: 1, near: 2, np.uint64(h ^ 1): 3, -1: 4, h ^ 1: 5}
    signed = h - 2**64 if h >= 2**63 else h
    return table, list({h, h ^ 77, h >> 1}), signed, h / MASK, 7 / (h | 1), h < near, near == h


@pytest.mark.parametrize("function", [fnv, congruential, mixed, as_a_number])
def test_a_masked_computation(function, pipeline):
    jitted = anfjit.jit(function, pipeline, strict=True)
    for seed in (0, 42, 2**62 + 5, 2**64 - 1, 7, 2**63, 2**63 + 1024):
        assert_same_outcome(function, jitted, lambda: (seed,))


class Xorshift:
    def __init__(self, state):
        self.state = state

    def next(self):
        x = self.state
        x ^= (x << 13) & MASK
        x ^= x >> 7
        self.state = x = (x ^ (x << 17)) & MASK
        return x


@pytest.mark.parametrize("seed", [88172645463325252, 2**63 + 1])
def test_a_generator_keeps_its_state_in_an_attribute(seed, pipeline):
    def draw(source):
        return [source.next() % 6 for _ in range(len(source.__class__.__name__) * 9)]

    assert_matches(draw, lambda: (Xorshift(seed),), pipeline)


@pytest.mark.filterwarnings("ignore::anfjit.FallbackWarning")
@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: (a * a) >> 64,
        lambda a, b: (a + a) % 1000003,
        lambda a, b: a ^ b,
        lambda a, b: (a % b, a // b, a & b),
        lambda a, b: ((a * 3) & b, a / b),
        lambda a, b: (a << b) & MASK,
    ],
)
def test_what_needs_all_the_bits_is_left_to_python(function, pipeline):
    assert_matches(function, lambda: (2**64 - 59, -3), pipeline, strict=False)
