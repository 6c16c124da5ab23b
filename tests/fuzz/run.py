"""The long run of the program generator: `python tests/fuzz/run.py --count 5000`.

Programs run in worker processes, so a crash or a hang is reported with its seed.
`--kind` chooses array programs, nests of loops over elements, kernels with schedules, programs to
differentiate, programs on a device, programs that are compiled as large ones are, or programs on
Python's objects, whose world changes.
`--show SEED` prints one program, cut down to the statements that its failure needs.
`--planted FAULT ...` plants miscompilations, and names the first seed that catches each.
"""

import argparse
import collections
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parents[1])
os.environ["ANFJIT_VERIFY"] = "1"
os.environ["ANFJIT_CACHE_DIR"] = os.devnull  # a planted fault must neither be hidden nor be stored

# For one program. On a busy machine the clock says little, so its limit is only for a deadlock.
CPU_SECONDS, WALL_SECONDS = 120, 1800
SEEDS_PER_WORKER = 250


def work(kind, seeds, folder):
    """Print one line of JSON per seed."""
    from fuzz.differential import Difference

    for seed in seeds:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        signal.alarm(WALL_SECONDS)
        program = kind.program_for(seed, folder)
        report = {"calls": len(program.shapes)}
        try:
            report |= kind.check(program, folder, kind.pipelines_for(seed, folder))
        except Difference as difference:
            report["failure"] = str(difference)[:400]
        print(json.dumps(report), flush=True)


def supervise(kind, seeds):
    """Run the seeds in a worker, and start another after each seed that kills one."""
    totals, pending = collections.Counter(), collections.deque(seeds)

    def record(failure=None, **counts):
        pending.popleft()
        totals.update(counts, programs=1, failures=int(failure is not None))
        if failure is not None:
            print(failure, flush=True)

    while pending:
        command = [sys.executable, __file__, f"--kind={kind}", "--worker", *map(str, pending)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as worker:
            for line in worker.stdout:
                record(**json.loads(line))
        if pending:
            record(f"seed {pending[0]}: the process died with status {worker.returncode}")
    return totals


def show(kind, seed, folder):
    from fuzz.differential import shrink

    program, pipelines = kind.program_for(seed, folder), kind.pipelines_for(seed, folder)
    print(program)
    print(*(path.read_text() for path in pipelines if isinstance(path, Path)))
    print(*program.body, "", sep="\n", flush=True)
    smallest = shrink(program, folder, pipelines, kind.check, not kind.is_strict)
    if smallest is not program:
        print("cut down to:", *smallest.body, sep="\n", flush=True)
    kind.check(smallest, folder, pipelines)


def hunt(kind, names, seeds, folder):
    """Plant each fault in turn, and print the first seed that fails with it and not without."""
    from fuzz.differential import Difference
    from fuzz.planted import FAULTS

    def passes(program):
        try:
            kind.check(program, folder, ["native"])
        except Difference:
            return False
        return True

    def catches(name, seed):
        program = kind.program_for(seed, folder)
        with FAULTS[name]():
            failed = not passes(program)
        return failed and passes(program)

    missed = False
    for name in names:
        seed = next((seed for seed in seeds if catches(name, seed)), None)
        print(f"{name}: {'missed' if seed is None else f'caught by seed {seed}'}", flush=True)
        missed |= seed is None
    return int(missed)


def main():
    from anfjit.backends.native.runtime import settings
    from fuzz.kinds import KINDS

    settings.unthrottled.value = True
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kind", choices=list(KINDS), default="arrays")
    parser.add_argument("--count", type=int, default=5000, help="how many programs")
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="worker processes")
    parser.add_argument("--show", type=int, metavar="SEED", help="print and shrink one program")
    parser.add_argument("--worker", type=int, nargs="+", help=argparse.SUPPRESS)
    parser.add_argument("--planted", nargs="+", metavar="FAULT", help="hunt for planted faults")
    options = parser.parse_args()
    seeds, started = range(options.start, options.start + options.count), time.monotonic()
    kind = KINDS[options.kind]
    with tempfile.TemporaryDirectory() as name:
        if options.worker:
            return work(kind, options.worker, Path(name))
        if options.show is not None:
            return show(kind, options.show, Path(name))
        if options.planted is not None:
            return hunt(kind, options.planted, seeds, Path(name))

    batches = options.jobs * -(-len(seeds) // (SEEDS_PER_WORKER * options.jobs))
    size = -(-len(seeds) // max(batches, 1))
    with ThreadPoolExecutor(options.jobs) as pool:
        parts = pool.map(
            lambda n: supervise(options.kind, seeds[n * size : (n + 1) * size]), range(batches)
        )
        totals = sum(parts, collections.Counter())
    print(
        f"{totals['programs']} programs, {totals['failures']} failed, in "
        f"{time.monotonic() - started:.0f} s; {totals['returned']} of {totals['calls']} calls "
        "had a result to compare"
    )
    for how in sorted(key for key in totals if key.startswith("compiled")):
        print(f"{totals[how]} were {how}")
    return int(totals["failures"] > 0)


if __name__ == "__main__":
    sys.exit(main())
