"""How each contender is given a workload's unchanged source, and what counts as its best effort."""

import types
from collections.abc import Callable
from typing import Any

import numpy as np

Function = Callable[..., Any]


class Contender:
    """Plain NumPy. Making a contender imports its library, which is not timed."""

    def compile(self, fn: Function, args: tuple) -> Function:
        return fn

    def arguments(self, args: tuple) -> tuple:
        return args

    def memoises(self, args: tuple) -> bool:
        """Whether a warm call only hands back an answer that was worked out while compiling."""
        return False


class Anfjit(Contender):
    def __init__(self) -> None:
        import anfjit

        self.jit = anfjit.jit

    def compile(self, fn: Function, args: tuple) -> Function:
        return self.jit(fn, pipeline="native", strict=True, cache=False)


class Numba(Contender):
    parallel = False

    def __init__(self) -> None:
        import numba

        self.njit = numba.njit(parallel=self.parallel)

    def compile(self, fn: Function, args: tuple) -> Function:
        return rebind(fn, self.njit)


class ParallelNumba(Numba):
    parallel = True


class Jax(Contender):
    def __init__(self) -> None:
        import jax

        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_enable_x64", True)
        self.jax = jax

    def compile(self, fn: Function, args: tuple) -> Function:
        return self.jit(rebind(fn, np=self.jax.numpy), args)

    def jit(self, fn: Function, args: tuple) -> Function:
        static = [i for i, arg in enumerate(args) if isinstance(arg, int)]
        traced = self.jax.jit(fn, static_argnums=static)
        wait = self.jax.block_until_ready
        return lambda *args: wait(traced(*args))

    def arguments(self, args: tuple) -> tuple:
        placed = tuple(self.jax.device_put(a) if isinstance(a, np.ndarray) else a for a in args)
        return self.jax.block_until_ready(placed)

    def memoises(self, args: tuple) -> bool:
        return all(isinstance(arg, int) for arg in args)


PEERS: dict[str, type[Contender]] = {
    "numpy": Contender,
    "numba": Numba,
    "numba-parallel": ParallelNumba,
    "jax": Jax,
}
CONTENDERS = {**PEERS, "anfjit": Anfjit}


def rebind(fn: Any, decorate: Function = lambda fn: fn, **overrides: Any) -> Function:
    """`fn` in a copy of its module, as if every function there had been written with `decorate`."""
    namespace = {**fn.__globals__, **overrides}
    for name, value in fn.__globals__.items():
        if isinstance(value, types.FunctionType) and value.__globals__ is fn.__globals__:
            copy = types.FunctionType(
                value.__code__, namespace, name, value.__defaults__, value.__closure__
            )
            namespace[name] = decorate(copy)
    return namespace[fn.__name__]
