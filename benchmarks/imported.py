"""Time all-MiniLM-L6-v2 and ResNet-18 under anfjit and ONNX Runtime, with as many threads.

The two take turns in one process. Before each turn there is a pause, in which the other's threads
stop spinning. The exit status is 1 if the answers differ by more than 1e-4.

The last column is the time of anfjit's export over that of the original file, both in ONNX Runtime
on one thread. MiniLM's export is the one that `examples/fine_tune.py` writes.
"""

import argparse
import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from processes import add_choice
from report import duration
from resnet import write_resnet18
from rich import box
from rich.console import Console
from rich.table import Table

import anfjit

Inputs = dict[str, np.ndarray]
PAUSE, TURN, PAIRS = 0.3, 0.4, 3.0  # seconds


def take_turn(call: Callable[[], object]) -> float:
    time.sleep(PAUSE)
    call()
    times: list[float] = []
    while sum(times) < TURN:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def time_ratio(original: Any, export: Any, given: Inputs) -> float:
    """The median over pairs of calls, in processor time, so that other work disturbs it little."""
    ratios: list[float] = []
    end = time.perf_counter() + PAIRS
    while len(ratios) < 9 or time.perf_counter() < end:
        before, after = (
            timeit.timeit(
                functools.partial(session.run, None, given), timer=time.thread_time, number=1
            )
            for session in (original, export)
        )
        ratios.append(after / before)
    return statistics.median(ratios)


def text_inputs(batch: int, length: int) -> Inputs:
    tokens = np.random.default_rng(0).integers(0, 30522, (batch, length))
    ones, zeros = np.ones_like(tokens), np.zeros_like(tokens)
    return {"input_ids": tokens, "attention_mask": ones, "token_type_ids": zeros}


def image_inputs(batch: int) -> Inputs:
    return {"images": np.random.default_rng(0).standard_normal((batch, 3, 224, 224), np.float32)}


def minilm(exported: Path) -> tuple[str, list[Inputs]]:
    example = Path(__file__).parents[1] / "examples/fine_tune.py"
    subprocess.run([sys.executable, example, "--path", exported], check=True)
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    return path, [text_inputs(*shape) for shape in [(1, 16), (1, 128), (8, 64), (32, 128)]]


def resnet18(exported: Path) -> tuple[str, list[Inputs]]:
    write_resnet18(path := exported.with_name("resnet18.onnx"))
    anfjit.export(anfjit.load(path), path=exported)
    return str(path), [image_inputs(1), image_inputs(8)]


MODELS = {"minilm": minilm, "resnet18": resnet18}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    add_choice(parser, "--models", list(MODELS))
    parser.add_argument("--threads", type=int, default=cores)
    parser.add_argument("--turns", type=int, default=5)
    options = parser.parse_args()

    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read on import
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    anfjit.set_num_threads(options.threads)

    def opened(path: str | Path, threads: int) -> Any:
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = threads
        return onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"])

    columns = "model", "input", "anfjit", "ONNX Runtime", "ratio", "largest difference"
    table, worst = Table(*columns, "export's ratio", box=box.MARKDOWN), 0.0
    for name in options.models:
        with tempfile.TemporaryDirectory() as folder:
            path, inputs = MODELS[name](exported := Path(folder, "exported.onnx"))
            session, pair = opened(path, options.threads), (opened(path, 1), opened(exported, 1))
            model = anfjit.jit(anfjit.load(path), "native", strict=True)
        for given in inputs:
            calls = functools.partial(model, **given), functools.partial(session.run, None, given)
            difference = float(np.abs(calls[0]() - calls[1]()[0]).max())
            turns = [[take_turn(call) for call in calls] for _ in range(options.turns)]
            ours, theirs = map(statistics.median, zip(*turns))
            figures = duration(ours), duration(theirs), f"{ours / theirs:.2f}", f"{difference:.0e}"
            shape = "x".join(map(str, next(iter(given.values())).shape))
            export = time_ratio(*pair, given)
            table.add_row(name, shape, *figures, f"{export:.2f}")
            worst = np.maximum(worst, difference)
    Console().print(f"{options.threads} threads, ONNX Runtime {onnxruntime.__version__}", table)
    return int(not worst <= 1e-4)


if __name__ == "__main__":
    sys.exit(main())
