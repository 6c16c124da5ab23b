"""Compare a rank's peak memory and time in a step of Adam, under `sharded` and `data_parallel`.

The net is a stack of dense layers in float32. The peak is the process's resident memory, Python and
the compiler included, over the steps after the first; so this needs Linux. The losses must agree.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from report import duration

import anfjit
from anfjit import distributed, nn, optim

PIPELINES = "data_parallel", "sharded"


def peak_bytes() -> int:
    found = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024


def as_a_rank(pipeline: str, options: argparse.Namespace) -> None:
    width = options.width
    layers = round(options.megabytes * 1e6 / (4 * width * (width + 1)))
    nn.seed(0)
    net = nn.Sequential(*(x for _ in range(layers) for x in (nn.Dense(width, width), np.tanh)))
    optimizer = optim.Adam(net.parameters(), 1e-4)
    batch = np.random.default_rng(0).random((options.batch * options.ranks, width), np.float32)

    @anfjit.jit(pipeline=pipeline, strict=True)
    def step(x: np.ndarray) -> float:
        value, gradients = anfjit.value_and_grad(
            lambda: nn.mse_loss(net(x), x), None, net.parameters()
        )()
        optimizer.step(gradients)
        return distributed.all_reduce(value, "mean")

    losses, times = [float(step(distributed.shard(batch)))], []
    first = peak_bytes()
    Path("/proc/self/clear_refs").write_text("5")  # which resets the peak
    for _ in range(options.steps):
        start = time.perf_counter()
        losses.append(float(step(distributed.shard(batch))))
        times.append(time.perf_counter() - start)
    peaks = distributed.all_gather([first, peak_bytes()]).max(0).tolist()
    if distributed.rank() == 0:
        print(json.dumps([*peaks, statistics.median(times), losses]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=4)
    parser.add_argument("--megabytes", type=float, default=400, help="of weights")
    parser.add_argument("--width", type=int, default=2000)
    parser.add_argument("--batch", type=int, default=16, help="rows for each rank")
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--as-a-rank", choices=PIPELINES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_a_rank:
        return as_a_rank(options.as_a_rank, options)
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    command = [mpiexec, "-n", str(options.ranks), sys.executable, *sys.argv, "--as-a-rank"]
    variables = os.environ | {"ANFJIT_NUM_THREADS": "1"}
    whole, sharded = rows = [
        json.loads(subprocess.check_output([*command, name], env=variables)) for name in PIPELINES
    ]
    if not np.allclose(whole[-1], sharded[-1], rtol=1e-4, atol=0):
        sys.exit(f"the losses are {whole[-1]} under data_parallel, but {sharded[-1]} under sharded")
    for name, (first, peak, seconds, _) in zip(PIPELINES, rows):
        print(
            f"{name}: a step takes {duration(seconds)} and {peak / 1e6:.0f} MB; "
            f"up to the end of the first, {first / 1e6:.0f} MB"
        )
    print(f"ratios: memory {sharded[1] / whole[1]:.2f}, time {sharded[2] / whole[2]:.2f}")


if __name__ == "__main__":
    main()
