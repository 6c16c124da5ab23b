"""Writes `surface.json` and `samples/`. Run it only with a release installed.

They were written by commit 4495682, and stay as they are. A later release gets files of its own.
"""

import json
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).resolve().parent
SAMPLES = FOLDER / "samples"
sys.path[0] = str(FOLDER.parent)


def record_examples():
    """The fewest example programs that between them use each primitive that any of them does."""
    import anfjit
    from anfjit.ir import manage
    from anfjit.ir.primitive import Primitive
    from support.cases import load

    files = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "example.anf"
        for module in ("language", "mutation", "edges", "arrays", "everyday", "text"):
            for name, (function, make_args) in load(module).items():
                try:
                    anfjit.export(function, *make_args(), path=path)
                except (anfjit.CompileError, TypeError, ValueError):
                    continue
                callees = [getattr(n, "callee", None) for n in manage(anfjit.load(path)).nodes]
                used = {own.name for own in callees if isinstance(own, Primitive)}
                files[f"{module}/{name}.anf"] = used, path.read_bytes()
    wanted = set().union(*(used for used, _ in files.values()))
    print(len(wanted), "primitives")
    with zipfile.ZipFile(SAMPLES / "examples.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        while wanted:
            name = max(files, key=lambda n: len(files[n][0] & wanted) / (len(files[n][1]) + 20_000))
            archive.writestr(name, files[name][1])
            wanted -= files[name][0]


def main():
    import anfjit
    from anfjit.pipeline import Pipeline
    from released import programs, surface

    described = surface.describe()
    (FOLDER / "surface.json").write_text(json.dumps(described, indent=1) + "\n")
    for name in described["names"]["pipelines"]:
        (SAMPLES / f"{name}.yaml").write_text(Pipeline.load(name).to_yaml())
    for name, (function, make_args, dynamic) in programs.GRAPHS.items():
        anfjit.export(function, *make_args(), path=SAMPLES / f"{name}.anf", dynamic=dynamic)
    net, optimizer = programs.trainee(0)
    programs.train(net, optimizer, 3)
    anfjit.checkpoint.save(SAMPLES / "after_3_steps.safetensors", net, optimizer)
    programs.train(net, optimizer, 2)
    np.savez(SAMPLES / "after_5_steps.npz", *(weight.value for weight in net.parameters()))
    record_examples()


if __name__ == "__main__":
    main()
