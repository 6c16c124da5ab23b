"""What a profile costs: `python benchmarks/profile_cost.py [WORKLOAD ...]`.

For each workload of `speed.py`, the least time that `f.profile` reports, over the least time of a
usual call made straight after a profile.
"""

import statistics
import sys
import time
from pathlib import Path

import anfjit

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
from support import cases

ROUNDS = 3


def main() -> None:
    ratios = []
    for name, (function, make_arguments) in cases.load("speed").items():
        if sys.argv[1:] and name not in sys.argv:
            continue
        compiled, usual, profiled = anfjit.jit(function), [], []
        compiled(*make_arguments(1))
        for _ in range(ROUNDS):
            profiled.append(compiled.profile(*make_arguments(1)).seconds)
            arguments, start = make_arguments(1), time.perf_counter()
            compiled(*arguments)
            usual.append(time.perf_counter() - start)
        ratios.append(min(profiled) / min(usual))
        print(f"{name:28}{min(usual) * 1e3:9.2f} ms{ratios[-1]:7.2f}", flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, greatest {max(ratios):.2f}")


if __name__ == "__main__":
    main()
