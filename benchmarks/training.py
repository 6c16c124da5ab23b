"""Time a float32 training step with Adam under anfjit, PyTorch and JAX, and anfjit's over MPI.

Each contender runs alone in a fresh process, from the same weights and batch. Its losses over the
first steps must be anfjit's. The contenders take turns, and each gets the median of its turns.
"""

import argparse
import importlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import networks
import numpy as np
from processes import Measurement, add_choice, add_limits, environment, measure
from report import duration
from rich import box
from rich.console import Console
from rich.table import Table
from worker import summary, time_calls

import anfjit
from anfjit import distributed, nn, optim

PEERS = ("torch", "jax")
CHECKED_STEPS, SCALING_STEPS = 5, 200


def our_step(net: Any, x: np.ndarray, y: np.ndarray, pipeline: str) -> Callable[[], float]:
    optimizer = optim.Adam(net.parameters(), networks.LEARNING_RATE)

    def loss(x: np.ndarray, y: np.ndarray) -> float:
        return nn.cross_entropy(net(x), y)

    @anfjit.jit(pipeline=pipeline, strict=True)
    def step(x: np.ndarray, y: np.ndarray) -> float:
        value, gradients = anfjit.value_and_grad(loss, None, net.parameters())(x, y)
        optimizer.step(gradients)
        return value

    return lambda: float(step(x, y))


def work(name: str, contender: str, scale: int, seconds: float, parent: Connection) -> None:
    """The measurement's `reason` has the first losses."""
    try:
        net, x, y = networks.build(name, scale)
        if contender == "anfjit":
            step = our_step(net, x, y, "native")
        else:
            weights = {key: own.value for key, own in net.named_parameters()}
            step = importlib.import_module(f"networks_{contender}").make_step(name, weights, x, y)
        parent.send("compiling")
        start = time.perf_counter()
        losses = [step()]
        first_call = time.perf_counter() - start
        parent.send("timing")
        losses += [step() for _ in range(CHECKED_STEPS - 1)]
        times = time_calls(step, tuple, seconds)
        parent.send(
            Measurement("ok", json.dumps(losses), first_call, statistics.median(times), len(times))
        )
    except Exception as error:
        parent.send(Measurement("refused", summary(error)))


def compare(name: str, options: argparse.Namespace) -> dict[str, Measurement]:
    turns: dict[str, list[Measurement]] = {}
    for contender in ("anfjit", *options.peers) * options.turns:
        found = measure(
            work, (name, contender, options.scale, options.seconds), options.compile_limit
        )[0]
        if found.status != "ok":
            sys.exit(f"{name} under {contender}: {found.status}, {found.reason}")
        turns.setdefault(contender, []).append(found)
        ours, theirs = (json.loads(m.reason) for m in (turns["anfjit"][0], found))
        if not np.allclose(ours, theirs, rtol=1e-3, atol=0):
            sys.exit(f"{name}: the losses are {ours} under anfjit, but {theirs} under {contender}")
    return {
        contender: sorted(own, key=lambda m: m.warm or 0)[len(own) // 2]
        for contender, own in turns.items()
    }


def as_a_rank(name: str, scale: int) -> None:
    net, x, y = networks.build(name, scale)
    step = our_step(net, distributed.shard(x), distributed.shard(y), "data_parallel")
    times = []
    for _ in range(SCALING_STEPS):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    if distributed.rank() == 0:
        print(statistics.median(times))


def over_ranks(name: str, scale: int, ranks: int) -> float:
    """The ranks share the same batch, and each has one thread."""
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    own = [sys.executable, __file__, "--as-a-rank", "--networks", name, "--scale", str(scale)]
    variables = os.environ | {"ANFJIT_NUM_THREADS": "1"}
    return float(subprocess.check_output([mpiexec, "-n", str(ranks), *own], env=variables))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_choice(parser, "--networks", list(networks.NETWORKS))
    add_choice(parser, "--peers", PEERS)
    add_limits(parser, seconds=1, compile_limit=180)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--scale", type=int, default=1, help="multiplies the size of each batch")
    parser.add_argument("--ranks", type=int, default=2, help="0 leaves MPI out")
    parser.add_argument("--as-a-rank", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.as_a_rank:
        return as_a_rank(options.networks[0], options.scale)
    scaling = ["1 rank", f"{options.ranks} ranks", "speed-up"] if options.ranks else []
    columns = "network", "anfjit", *options.peers, "lead", "first call", *scaling
    table, leads = Table(*columns, box=box.SIMPLE_HEAD), []
    for name in options.networks:
        row = compare(name, options)
        ours, *theirs = times = [measurement.warm or 0 for measurement in row.values()]
        leads.append(min(theirs) / ours)
        cells = [*map(duration, times), f"{leads[-1]:.2f}", duration(row["anfjit"].first_call or 0)]
        if options.ranks:
            one, many = (over_ranks(name, options.scale, n) for n in (1, options.ranks))
            cells += [duration(one), duration(many), f"{one / many:.2f}"]
        table.add_row(name, *cells)
    console = Console(markup=False, highlight=False, width=None if sys.stdout.isatty() else 150)
    console.print(", ".join(f"{key} {value}" for key, value in environment().items()), table)
    mean = statistics.geometric_mean(leads)
    console.print(
        f"lead over the faster peer: {mean:.2f} (geometric mean), {min(leads):.2f} (least)"
    )


if __name__ == "__main__":
    main()
