"""Time Xenova/all-MiniLM-L6-v2 under anfjit and ONNX Runtime, with the same number of threads.

The two take turns in one process. Before each turn there is a pause, in which the other's threads
stop spinning. The exit status is 1 if the answers differ by more than 1e-4.
"""

import argparse
import functools
import os
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np
from huggingface_hub import hf_hub_download
from report import duration
from rich import box
from rich.console import Console
from rich.table import Table

import anfjit

SHAPES = [(1, 16), (1, 128), (8, 64), (32, 128)]
PAUSE, TURN = 0.3, 0.4  # seconds


def take_turn(call: Callable[[], object]) -> float:
    time.sleep(PAUSE)
    call()
    times: list[float] = []
    while sum(times) < TURN:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    parser.add_argument("--threads", type=int, default=cores)
    parser.add_argument("--turns", type=int, default=5)
    options = parser.parse_args()

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read on import
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    session = onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"])
    anfjit.set_num_threads(options.threads)
    model = anfjit.jit(anfjit.load(path), "native", strict=True)

    columns = "batch", "length", "anfjit", "ONNX Runtime", "ratio", "largest difference"
    table = Table(*columns, box=box.MARKDOWN)
    rng, worst = np.random.default_rng(0), 0.0
    for shape in SHAPES:
        tokens = rng.integers(0, 30522, shape)
        ones, zeros = np.ones_like(tokens), np.zeros_like(tokens)
        given = {"input_ids": tokens, "attention_mask": ones, "token_type_ids": zeros}
        calls = functools.partial(model, **given), functools.partial(session.run, None, given)
        difference = float(np.abs(calls[0]() - calls[1]()[0]).max())
        turns = [[take_turn(call) for call in calls] for _ in range(options.turns)]
        ours, theirs = map(statistics.median, zip(*turns))
        figures = duration(ours), duration(theirs), f"{ours / theirs:.2f}", f"{difference:.0e}"
        table.add_row(*map(str, shape), *figures)
        worst = np.maximum(worst, difference)
    Console().print(f"{options.threads} threads, ONNX Runtime {onnxruntime.__version__}", table)
    return int(not worst <= 1e-4)


if __name__ == "__main__":
    sys.exit(main())
