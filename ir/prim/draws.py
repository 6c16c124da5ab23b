"""Primitives on a `RandomState` or a `random.Random`. Each draws as its class does."""

from __future__ import annotations

import random
from collections.abc import Callable
from typing import Any

import numpy as np

from anfjit.ir.errors import CompileError
from anfjit.ir.primitive import Primitive
from anfjit.ir.types.abstract import BOOL, FLOAT, INT, NONE, Abstract, Array, Tuple
from anfjit.ir.types.bit_sources import TWISTER_WORDS
from anfjit.ir.types.lattice import join
from anfjit.ir.types.values import GENERATOR_TYPES, known_value

__all__ = [
    "draw_between",
    "draw_bits",
    "draw_gauss",
    "draw_uniform",
    "generator_state",
    "new_generator",
]

_NUMPY, _PYTHON = GENERATOR_TYPES[np.random.RandomState], GENERATOR_TYPES[random.Random]


def _draw(name: str, result: Abstract, evaluate: Any, *classes: Abstract) -> Primitive:
    def infer(generator: Abstract, *_: Abstract) -> Abstract:
        if generator not in classes:
            raise CompileError(f"`{name}` cannot draw from {generator}")
        return result

    return Primitive(name, infer, evaluate, reads=True, writes=True, draws=True)


def _gauss(generator: Any) -> float:
    if type(generator) is random.Random:
        return generator.gauss(-0.0, 1.0)  # adding 0.0 would lose the sign of a zero
    return generator.standard_normal()


def _between(generator: Any, low: int, high: int, endpoint: bool) -> int:
    if type(generator) is random.Random:
        return generator.randrange(low, high + endpoint)
    return int(generator.randint(low, high + endpoint, dtype=np.int64))


def _numpy_state(generator: Any) -> tuple[Any, ...]:
    """It starts with whether the bit generator is a twister."""
    if type(generator._bit_generator) is not np.random.MT19937:
        return False, np.zeros(TWISTER_WORDS, np.uint32), 0, 0, 0.0
    return True, *generator.get_state()[1:]


def _python_state(generator: random.Random) -> tuple[Any, ...]:
    _, words, gauss = generator.getstate()
    return np.array(words, np.int64), gauss


def _set_python_state(generator: random.Random, version: int, words: Any, gauss: Any) -> None:
    generator.setstate((version, tuple(words.tolist()), gauss))


_NUMPY_STATE = Tuple((BOOL, Array.fresh(np.dtype(np.uint32), (TWISTER_WORDS,)), INT, INT, FLOAT))
_PYTHON_STATE = Tuple((Array.fresh(np.dtype(np.int64), (TWISTER_WORDS + 1,)), join(NONE, FLOAT)))
_ACCESSES: dict[str, tuple[Callable[..., Any], Abstract]] = {
    "seed": (lambda generator, *given: generator.seed(*given), NONE),
    # Unlike the method, the function takes any bit generator. A mock may have the public name.
    "seed_global": (lambda _, seed, function=np.random.seed: function(seed), NONE),
    "get_state": (_numpy_state, _NUMPY_STATE),
    "set_state": (np.random.RandomState.set_state, NONE),
    "getstate": (_python_state, _PYTHON_STATE),
    "setstate": (_set_python_state, NONE),
}


def _infer_state(generator: Abstract, access: Abstract, *_: Abstract) -> Abstract:
    if generator not in (_NUMPY, _PYTHON) or known_value(access) not in _ACCESSES:
        raise CompileError(f"{generator} has no access {access} to its state")
    return _ACCESSES[known_value(access)][1]


def _access_state(generator: Any, access: str, *given: Any) -> Any:
    return _ACCESSES[access][0](generator, *given)


def _infer_new(cls: Abstract, _seed: Abstract) -> Abstract:
    if known_value(cls) not in (np.random.RandomState, random.Random):
        raise CompileError(f"{cls} is no class of generators")
    return GENERATOR_TYPES[known_value(cls)]


def _new_generator(cls: type, seed: Any) -> Any:
    return cls(seed)


# draw_uniform(generator): from [0, 1).
draw_uniform = _draw("draw_uniform", FLOAT, lambda g: g.random(), _NUMPY, _PYTHON)
# draw_gauss(generator): a standard normal. They come in pairs, and the generator keeps the second.
draw_gauss = _draw("draw_gauss", FLOAT, _gauss, _NUMPY, _PYTHON)
# draw_between(generator, low, high, endpoint): one of these integers, of which there must be some.
draw_between = _draw("draw_between", INT, _between, _NUMPY, _PYTHON)
# draw_bits(generator, count): from 0 to 63 of them.
draw_bits = _draw("draw_bits", INT, lambda g, count: g.getrandbits(count), _PYTHON)

# Native code leaves these two to NumPy and Python, which know every kind of seed.
# generator_state(generator, access, *arguments): seeds it, or reads or sets its state.
generator_state = Primitive(
    "generator_state", _infer_state, _access_state, raises=True, reads=True, writes=True, draws=True
)
# new_generator(class, seed)
new_generator = Primitive(
    "new_generator", _infer_new, _new_generator, raises=True, reads=True, draws=True
)
