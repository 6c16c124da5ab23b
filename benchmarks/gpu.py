"""Time `cuda` beside CuPy, JAX and torch.compile, with every argument on the GPU already.

Answers are checked against those of `native`. The exit status is 1 if one of anfjit's is wrong.
"""

import argparse
import statistics
import sys
import warnings
from typing import Any

import numpy as np
from peers import Function, rebind
from processes import add_choice
from worker import assert_similar_values, cases, summary, time_calls

import anfjit

# No peer takes a loop over elements: CuPy would launch a kernel for each, and the others unroll it.
LOOPS = ("escape_counts", "sparse_matvec", "gravity", "blur")
# `maximum.accumulate` is such a loop in JAX, and the others lack it.
LOOPS += ("worst_drawdown",)
STEPS = ("heat", "life", "eliminate")  # which only CuPy takes in time
ARRAYS = ("option_prices", "great_circle", "softmax", "standardize_columns", "nearest_centre")
ARRAYS += ("attention",)


def copied(a: Any) -> Any:
    return a.copy()


def scaled_sum(a: Any, b: Any) -> Any:
    return 2 * a + b


def row_sums(a: Any) -> Any:
    return a.sum(axis=1)


class OnGpu:
    """How a contender compiles, and how arrays reach it and come back. This one is anfjit."""

    def __init__(self) -> None:
        import cupy

        self.cupy = cupy

    def compile(self, fn: Function, args: tuple) -> Function:
        return anfjit.jit(fn, "cuda", strict=True)

    def place(self, array: np.ndarray) -> Any:
        return self.cupy.asarray(array)

    def fetch(self, result: Any) -> Any:
        return self.cupy.asnumpy(result)

    def wait(self, result: Any) -> Any:
        self.cupy.cuda.Device().synchronize()
        return result


class Cupy(OnGpu):
    def compile(self, fn: Function, args: tuple) -> Function:
        return rebind(fn, np=self.cupy)


class Jax(OnGpu):
    def __init__(self) -> None:
        import jax

        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_default_matmul_precision", "highest")
        self.jax, self.wait, self.fetch = jax, jax.block_until_ready, np.asarray
        self.gpu = jax.devices("gpu")[0]  # by default, a JAX with no GPU would time the processor

    def place(self, array: np.ndarray) -> Any:
        return self.jax.device_put(array, self.gpu)

    def compile(self, fn: Function, args: tuple) -> Function:
        static = [i for i, arg in enumerate(args) if isinstance(arg, int)]
        return self.jax.jit(rebind(fn, np=self.jax.numpy), static_argnums=static)


class Torch(OnGpu):
    def __init__(self) -> None:
        import torch

        super().__init__()
        self.torch = torch

    def compile(self, fn: Function, args: tuple) -> Function:
        return self.torch.compile(self.torch.compiler.wrap_numpy(fn), dynamic=False)

    def place(self, array: np.ndarray) -> Any:
        return self.torch.from_numpy(array).cuda()

    def fetch(self, result: Any) -> Any:
        return result.cpu().numpy()


CONTENDERS = {"anfjit": OnGpu, "cupy": Cupy, "jax": Jax, "torch": Torch}


def seconds(contender: OnGpu, fn: Function, args: tuple, expected: Any) -> float:
    """Later calls take the arguments as the earlier ones have left them."""
    placed = tuple(contender.place(x) if isinstance(x, np.ndarray) else x for x in args)
    compiled = contender.compile(fn, args)
    assert_similar_values(expected, contender.fetch(compiled(*placed)))
    return statistics.median(
        time_calls(lambda *x: contender.wait(compiled(*x)), lambda: placed, 0.3)
    )


def row(name: str, fn: Function, args: tuple, names: list[str]) -> dict[str, float]:
    copies = (x.copy() if isinstance(x, np.ndarray) else x for x in args)
    expected, times = anfjit.jit(fn, "native", strict=True)(*copies), {}
    for own in names:
        try:
            times[own] = seconds(CONTENDERS[own](), fn, args, expected)
        except Exception as error:
            print(f"{name}, {own}: {summary(error)}", file=sys.stderr)
    return times


def bandwidth(scale: float) -> bool:
    """Of two kernels that memory bounds, as a share of that of a copy."""
    a, has_all = np.ones((int(4096 * scale), 2048), np.float32), True
    copy = seconds(Cupy(), copied, (a,), a)
    for fn, args, arrays_moved in ((scaled_sum, (a, a), 3), (row_sums, (a,), 1)):
        if own := row(fn.__name__, fn, args, ["anfjit"]).get("anfjit"):
            print(f"`{fn.__name__}`: {arrays_moved / own / (2 / copy):.0%} of a copy's bandwidth")
        has_all &= bool(own)
    return has_all


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_choice(parser, "--workloads", [*ARRAYS, *STEPS, *LOOPS])
    parser.add_argument("--scale", type=float, default=30, help="a factor on the work (default 30)")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    is_right, leads = bandwidth(options.scale), []
    print(f"\n| Workload, in ms | {' | '.join(CONTENDERS)} | Lead |\n|---|{'--:|' * 5}")
    for name in options.workloads:
        fn, make_args = cases.load("speed")[name]
        names = list(CONTENDERS)[: 1 if name in LOOPS else 2 if name in STEPS else None]
        times = row(name, fn, make_args(options.scale), names)
        peers = [own for contender, own in times.items() if contender != "anfjit"]
        is_right &= "anfjit" in times
        lead = [min(peers) / times["anfjit"]] if peers and "anfjit" in times else []
        cells = [f"{1e3 * times[own]:.3g}" if own in times else "" for own in CONTENDERS]
        print(f"| `{name}` | {' | '.join(cells)} | {''.join(f'{x:.2f}' for x in lead)} |")
        leads += lead
    if leads:
        print(f"| Geometric mean |{' |' * 4} {statistics.geometric_mean(leads):.2f} |")
    return not is_right


if __name__ == "__main__":
    sys.exit(main())
