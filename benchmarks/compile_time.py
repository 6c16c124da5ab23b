"""How long large programs take to compile: `python benchmarks/compile_time.py`.

Each program runs in a new process with an empty disk cache, and then in another with the cache
that the first left. `--against PYTHON` does the same with the anfjit of another environment.
"""

import argparse
import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import anfjit
from anfjit import nn, optim

Call = Callable[[], Any]
VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


class Residual(anfjit.Cell):
    def __init__(self, width: int) -> None:
        self.norm, self.dense = nn.LayerNorm(width), nn.Dense(width, width)

    def construct(self, x: np.ndarray) -> np.ndarray:
        return x + nn.relu(self.dense(self.norm(x)))


def _loss(net: Any, x: np.ndarray, labels: np.ndarray) -> Any:
    return nn.cross_entropy(net(x), labels)


def _step(net: Any, optimizer: Any, x: np.ndarray, labels: np.ndarray) -> Any:
    value, gradients = anfjit.value_and_grad(_loss, None, net.parameters())(net, x, labels)
    optimizer.step(gradients)
    return value


def residual(depth: int) -> Call:
    net = nn.Sequential(*(Residual(64) for _ in range(depth)), nn.Dense(64, 10))
    optimizer, rng = optim.Adam(net.parameters(), 1e-3), np.random.default_rng(0)
    x, labels = rng.normal(size=(32, 64)).astype("f"), rng.integers(10, size=32)
    step = anfjit.jit(_step, strict=True)
    return lambda: step(net, optimizer, x, labels)


def transformer() -> Call:
    sys.path.append(str(Path(__file__).resolve().parent.parent / "examples"))
    import char_transformer

    net, rng = char_transformer.Transformer(96), np.random.default_rng(0)
    optimizer, codes = optim.AdamW(net.parameters(), 1e-3), rng.integers(96, size=(2, 16, 64))
    step = anfjit.jit(_step, strict=True)
    return lambda: step(net, optimizer, *codes)


def _generated(name: str, lines: list[str], *arguments: Any) -> Call:
    """The function `f(x)` with this body, in a file of the cache's folder, which lasts as long."""
    path = Path(os.environ["ANFJIT_CACHE_DIR"], f"{name}.py")
    path.write_text("import numpy as np\ndef f(x):\n" + "".join(f"    {x}\n" for x in lines))
    sys.path.append(str(path.parent))
    function = anfjit.jit(runpy.run_path(str(path))["f"], strict=True)
    return lambda: function(*arguments)


def medians() -> Call:
    lines = ["total = 0.0", *(f"total += np.median(x * {k}.5)" for k in range(90)), "return total"]
    return _generated("medians", lines, np.random.default_rng(0).random(1000))


def dict_literal() -> Call:
    items = ", ".join(f"{7 * k}: {k}.5" for k in range(2000))
    return _generated("table", [f"table = {{{items}}}", "return table[x]"], 70)


def named_dict_literal() -> Call:
    items = ", ".join(f"'name{k}': {k}.5" for k in range(2000))
    return _generated("names", [f"table = {{{items}}}", "return table[f'name{x}']"], 70)


def float_literal() -> Call:
    items = ", ".join(map(repr, np.random.default_rng(0).random(5000).tolist()))
    return _generated("floats", [f"values = [{items}]", "return values[x]"], 70)


def long_sum() -> Call:
    terms = [f"{k}.5 * x[{k % 40}] * x[{k * k % 37}]" for k in range(1200)]
    return _generated("terms", [f"return {' + '.join(terms)}"], np.linspace(0, 1, 40))


def voice() -> Call:
    from huggingface_hub import hf_hub_download

    path, speak = hf_hub_download(*VOICE), []
    scales = np.array([0, 1, 0], "f")  # without noise

    def at_two_lengths() -> None:
        speak[:] = speak or [anfjit.jit(anfjit.load(path))]
        for length in (20, 31):
            speak[0](np.arange(1, length + 1)[None], np.array([length]), scales)

    return at_two_lengths


PROGRAMS: dict[str, Callable[[], Call]] = {
    "residual_8": lambda: residual(8),
    "residual_32": lambda: residual(32),
    **{
        make.__name__: make
        for make in (
            *(transformer, medians, dict_literal, named_dict_literal, float_literal, long_sum),
            voice,
        )
    },
}


def _seconds(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def work(name: str) -> None:
    call = PROGRAMS[name]()
    first, warm = _seconds(call), [_seconds(call) for _ in range(3)]
    end = time.perf_counter() + 0.5 - sum(warm)
    while time.perf_counter() < end:
        warm.append(_seconds(call))
    print(json.dumps([first, min(warm)]))


def measure(python: str, name: str) -> tuple[float, float, float]:
    """Seconds of the first call with an empty cache and with a full one, and of a warm call."""
    with tempfile.TemporaryDirectory() as folder:
        command, environment = [python, __file__, "--worker", name], {"ANFJIT_CACHE_DIR": folder}
        (cold, warm), (cached, again) = (
            json.loads(subprocess.check_output(command, env=os.environ | environment))
            for _ in range(2)
        )
    return cold, cached, min(warm, again)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(PROGRAMS), help="all if omitted")
    parser.add_argument("--against", metavar="PYTHON", help="an interpreter with another anfjit")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.names) - set(PROGRAMS):
        parser.error(f"no such program: {', '.join(unknown)}")
    if options.worker:
        return work(*options.names)
    print("| Program | First call | From the cache | Warm call |\n|---|--:|--:|--:|")
    for name in options.names:
        ours = measure(sys.executable, name)
        cells = [f"{ours[0]:.2f} s", f"{ours[1]:.2f} s", f"{ours[2] * 1e3:.3g} ms"]
        if options.against:
            ratios = np.divide(ours, measure(options.against, name))
            cells = [f"{cell} ({ratio:.2f})" for cell, ratio in zip(cells, ratios)]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
