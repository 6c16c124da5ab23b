"""How each contender is given a workload's unchanged source, and what counts as its best effort."""

import contextlib
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

Function = Callable[..., Any]


class Contender:
    """Plain NumPy. Making a contender imports its library, which is not timed."""

    unrolls = False  # whether it copies a Python loop's body once for each pass
    builds_on = ""  # a contender that takes every program that this one does
    preload: tuple[str, ...] = ()  # modules too slow to import anew for each workload

    def compile(self, fn: Function, args: tuple) -> Function:
        return fn

    def ready(self, fn: Function, args: tuple) -> Function:
        """A function that has nothing left to compile, and has not run yet."""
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
        return self.jit(fn, pipeline="native", strict=True)

    def ready(self, fn: Function, args: tuple) -> Function:
        return self.jit(fn, pipeline="native", strict=True).compile(*args).results["output"]


class Numba(Contender):
    parallel = False

    def __init__(self) -> None:
        import numba

        self.njit = numba.njit(parallel=self.parallel)

    def compile(self, fn: Function, args: tuple) -> Function:
        return rebind(fn, self.njit)


class ParallelNumba(Numba):
    parallel = True
    builds_on = "numba"


class Jax(Contender):
    unrolls = True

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


class Torch(Contender):
    """`torch.compile` translates NumPy calls, and leaves to Python what it cannot."""

    unrolls = True
    preload = ("torch._dynamo", "torch._inductor.compile_fx", "torch._inductor.codegen.cpp")

    def __init__(self) -> None:
        import torch._inductor.config

        torch._inductor.config.compile_threads = 1  # a pool would start up beside the timed calls
        torch._inductor.config.cpp.vec_isa_ok = True  # saves a trial of each instruction set
        self.torch = torch

    def compile(self, fn: Function, args: tuple) -> Function:
        return self.torch.compile(fn, dynamic=False)


PEERS: dict[str, type[Contender]] = {
    "numpy": Contender,
    "numba": Numba,
    "numba-parallel": ParallelNumba,
    "jax": Jax,
    "torch": Torch,
}
CONTENDERS = {**PEERS, "anfjit": Anfjit}


def lines_run(fn: Any, make_args: Function, limit: int) -> int:
    """How many lines of its own module a plain call runs. The count stops just past `limit`."""
    count, args = 0, make_args()

    def trace(frame: types.FrameType, event: str, _: object) -> Function | None:
        nonlocal count
        count += event == "line"
        if count > limit:
            raise InterruptedError
        return trace if frame.f_globals is fn.__globals__ else None

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        with contextlib.suppress(InterruptedError):
            fn(*args)
    finally:
        sys.settrace(previous)
    return count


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
