"""Time the workloads, unchanged, under NumPy, Numba, JAX, torch.compile and anfjit.

Each pair of workload and contender runs alone in a process of its own, and its answer is checked.
The exit status is 1 if anfjit refuses a workload or gets one wrong.
"""

import argparse
import math
import sys
import tempfile
import time
from pathlib import Path

from peers import CONTENDERS, PEERS, lines_run
from processes import Measurement, add_choice, add_limits, environment, measure
from results import VARIANTS, Results, Row, fastest_peer, load, save
from worker import SETS, Job, cases, work, workloads

CLOSE = 1.3  # a peer that comes within this factor of the best so far also runs at the large size
QUICK = 0.05  # seconds: so does any that is this quick, until there is a best


class Series:
    """Fills in what one workload's row lacks."""

    def __init__(self, workload: str, row: Row, options: argparse.Namespace, answers: Path) -> None:
        self.workload, self.row, self.options, self.answers = workload, row, options, answers

    def complete(self) -> None:
        for name in PEERS:
            if name in self.options.peers:
                self._run_peer(name)
        if best := fastest_peer(self.row["usual"]):
            self._run(best, ["large"])
        self._run("numpy", ["memory"])
        self._run("anfjit", ["usual", "general", "large"])
        self._run("anfjit", ["memory"])

    def _run_peer(self, name: str) -> None:
        usual = self.row["usual"]
        if name in usual or "usual" not in self.options.variants:
            return
        if reason := self._reason_to_skip(name):
            usual[name] = Measurement("skipped", reason)
            return
        best = fastest_peer(usual)
        variants = ["memory"] * (name == "numpy") + ["usual", "large"]
        self._run(name, variants, CLOSE * usual[best].warm if best else QUICK)

    def _reason_to_skip(self, name: str) -> str | None:
        contender, limit = CONTENDERS[name], self.options.unroll_limit
        if contender.unrolls and lines_run(*workloads()[self.workload], limit) > limit:
            return f"it would unroll more than {limit} lines"
        base = self.row["usual"].get(contender.builds_on)
        return f"{contender.builds_on} refused it" if base and base.status == "refused" else None

    def _run(self, name: str, variants: list[str], contention: float = math.inf) -> None:
        options = self.options
        variants = [v for v in variants if v in options.variants and name not in self.row[v]]
        if variants and name in options.peers:
            job = Job(self.workload, name, variants, options.seconds, self.answers, contention)
            job.keeps_general_code = options.general_code
            found = measure(work, (job,), options.compile_limit, CONTENDERS[name].preload)
            for variant, measurement in zip(variants, found):
                self.row[variant][name] = measurement


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_choice(parser, "--sets", SETS)
    add_choice(parser, "--workloads", list(workloads()))
    add_choice(parser, "--peers", list(CONTENDERS))
    add_choice(parser, "--variants", VARIANTS)
    parser.add_argument(
        "--general-code",
        action="store_true",
        help="in the variant `general`, give a hot shape no code of its own",
    )
    add_limits(parser, seconds=0.25, compile_limit=20)
    parser.add_argument(
        "--unroll-limit",
        type=int,
        default=300,
        metavar="LINES",
        help="JAX and torch.compile skip a workload that runs more lines than this (default 300)",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the results here")
    parser.add_argument(
        "--resume",
        nargs="*",
        choices=list(CONTENDERS),
        metavar="NAME",
        help="keep what FILE holds, but measure these contenders again",
    )
    options = parser.parse_args()
    if options.json and (options.json.is_dir() or not options.json.parent.is_dir()):
        parser.error(f"cannot write to {options.json}")
    if options.resume is not None and not (options.json and options.json.is_file()):
        parser.error("--resume needs --json with a file from an earlier run")
    return options


def main() -> int:
    from report import markdown  # here, because each worker imports this module

    options = parse_options()
    results: Results = {} if options.resume is None else load(options.json)[1]
    chosen = [(s, w) for s in options.sets for w in cases.load(s) if w in options.workloads]
    start = time.monotonic()
    for done, (group, workload) in enumerate(chosen, 1):
        row = results.setdefault(group, {}).setdefault(workload, {v: {} for v in VARIANTS})
        for variant in options.variants:
            for name in options.resume or ():
                row[variant].pop(name, None)
        with tempfile.TemporaryDirectory() as answers:
            Series(workload, row, options, Path(answers)).complete()
        if options.json:
            save(options.json, environment(), results)
        print(f"{done}/{len(chosen)} {workload}, {time.monotonic() - start:.0f} s", file=sys.stderr)
    print(markdown(environment(), results))
    rows = [row for group in results.values() for row in group.values()]
    ours = [found["anfjit"] for row in rows for found in row.values() if "anfjit" in found]
    return any(measurement.status not in ("ok", "skipped") for measurement in ours)


if __name__ == "__main__":
    sys.exit(main())
