"""One function per command. Its docstring is its help."""

from __future__ import annotations

import contextlib
import io
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table
from rich.text import Text

from anfjit import jit
from anfjit._cli.inputs import (
    UsageError,
    blaming_placeholders,
    read_argument,
    read_graph,
    read_target,
    users_code,
)
from anfjit.backends import store
from anfjit.ir.errors import PipelineError
from anfjit.pipeline import Pipeline, Resource, actions
from anfjit.pipeline.checks import blame
from anfjit.pipeline.config import plugins
from anfjit.pipeline.config.builtin import builtin_paths
from anfjit.pipeline.config.steps import unknown


def _say(*things: Any, stderr: bool = False) -> None:
    """Strings are the user's text, and never markup."""
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    for thing in things:
        console.print(thing, soft_wrap=isinstance(thing, str | Text))


def _write_file(text: str) -> None:
    """What anfjit may read again is UTF-8 under any locale."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    sys.stdout.write(text)


def complain(error: Exception) -> None:
    told = "\n".join([str(error), *getattr(error, "__notes__", ())])
    _say(Text.assemble(("error: ", "bold red"), told), stderr=True)


@contextlib.contextmanager
def _calling(options: Namespace, **more: Any) -> Iterator[tuple[Any, list[Any]]]:
    """Gives the function and its arguments, and words what fails in the block."""
    rng = np.random.default_rng(abs(options.seed))
    arguments = [read_argument(word, rng) for word in options.arguments]
    target = read_target(options.target)
    _, strict, static, *_ = own = getattr(target, "_options", (None, False, ()))
    try:
        function = jit(target, options.pipeline or own[0], options.strict or strict, static, **more)
    except TypeError as error:
        raise UsageError(str(error)) from None
    with blaming_placeholders(options.target, target), users_code("the call"):
        yield function, arguments


def run(options: Namespace) -> None:
    """Compile a function or a graph, call it, and print the result."""
    if options.output and not options.output.endswith((".npy", ".npz")):
        raise UsageError("the output is a .npy or a .npz file")
    with _calling(options) as (function, arguments):
        start = time.perf_counter()
        result = function(*arguments)
    _say(Text(f"compiled and ran in {time.perf_counter() - start:.3f} s", "dim"), stderr=True)
    if options.output:
        _save(result, options.output)
    else:
        _say(repr(result))


def _save(result: Any, path: str) -> None:
    from anfjit.passes.serialize.container import replacing

    is_archive = path.endswith(".npz")
    try:
        with replacing(path) as file:
            if is_archive:
                parts = result if isinstance(result, tuple) else (result,)
                np.savez(file, *map(_plain_array, parts))
            else:
                np.save(file, _plain_array(result))
    except ValueError:
        _say(repr(result))
        raise UsageError(f"{path} cannot hold this result; .npz takes a tuple of arrays") from None


def _plain_array(value: Any) -> Any:
    if isinstance(value, tuple) or (array := np.asarray(value)).dtype.hasobject:
        raise ValueError(value)
    return array


def dump(options: Namespace) -> None:
    """Write every stage of a compilation to a folder, with a page to view them."""
    with _calling(options, dump=options.output) as (function, arguments):
        resource = function.compile(*arguments)
    _say(resource, str(resource.results["dump"] / "index.html"))


def explain(options: Namespace) -> None:
    """Show what becomes of each line of the source, and why."""
    with _calling(options) as (function, arguments):
        explanation = function.explain(*arguments)
    _say(explanation.__rich__())


def profile(options: Namespace) -> None:
    """Call a function or a model once, and show the time of each line or operator."""
    with _calling(options, dump=options.output) as (function, arguments):
        found = function.profile(*arguments)
    _say(found.__rich__(), *map(str, found.pages))


def diff(options: Namespace) -> int:
    """Show how two stages differ, or what one action or pass has changed."""
    from anfjit._cli.differences import difference, stage_files

    if options.dump:
        before, after = stage_files(Path(options.dump), options.before, options.after)
        keeps_numbers = before.suffix == after.suffix == ".ir"
        lines = difference(str(before), str(after), keeps_numbers)
    elif options.after is None:
        raise UsageError("give two files, or a dump with --dump")
    else:
        lines = difference(options.before, options.after, keeps_numbers=False)
    if lines:
        _say(Text("\n").join(lines))
    return int(bool(lines))


def opt(options: Namespace) -> None:
    """Run graph passes on a graph, and print it."""
    from anfjit.ir import verify
    from anfjit.passes.catalog import DEFAULT_PASSES, GRAPH_PASSES

    names = DEFAULT_PASSES if options.passes is None else options.passes.replace(",", " ").split()
    for name in names:
        if name not in GRAPH_PASSES and not plugins.names_code("pass", name):
            raise UsageError(unknown("pass", name, [*GRAPH_PASSES, *plugins.installed("pass")]))
    graph = read_graph(options.file)
    if untyped := [p.name for p in graph.parameters if p.abstract is None]:
        raise UsageError(f"passes need types: declare one, as in `%{untyped[0]}: f64[3]`")
    resource = Resource(graph, tuple(p.type for p in graph.parameters), strict=True)
    resource.graph = graph
    with blaming_placeholders(options.file, graph):
        with blame("checking the types"):
            actions.settle_types(resource)
            verify(resource.graph, typed=True)
        actions.run_graph_passes(resource, names)
    if options.output:
        Path(options.output).write_text(str(resource.graph), encoding="utf-8")
    else:
        _write_file(str(resource.graph))


def list_(_: Namespace) -> None:
    """List the built-in pipelines, and what installed plug-ins offer."""
    table = Table("kind", "name", "about", box=None)
    for name, path in builtin_paths().items():
        table.add_row("pipeline", name, path.read_text().splitlines()[0].lstrip("# "))
    for kind in plugins.GROUPS:
        for name, home in plugins.installed(kind).items():
            table.add_row(kind, name, home)
    _say(table)


def show(options: Namespace) -> None:
    """Print a pipeline as YAML, with all that it inherits."""
    _write_file(Pipeline.load(options.pipeline).to_yaml())


def check(options: Namespace) -> int:
    """Check pipeline files. No code that they name is run."""
    failures = 0
    for name in options.files:
        try:
            Pipeline.load(name)
        except PipelineError as error:
            complain(error)
            failures += 1
        else:
            _say(Text.assemble(("ok: ", "green"), name))
    return int(failures > 0)


def schema(_: Namespace) -> None:
    """Print the JSON Schema of pipeline files, for editors."""
    sys.stdout.write((resources.files("anfjit.configs") / "pipeline.schema.json").read_text())


def info(_: Namespace) -> None:
    """Show where the cache is, and how full."""
    sizes = store.sizes()
    _say(
        f"folder:  {store.location()}",
        f"entries: {len(sizes)}",
        f"size:    {sum(sizes.values()) / 2**20:.1f} of {store.MAX_BYTES >> 20} MiB",
    )


def clear(_: Namespace) -> None:
    """Remove every entry of the cache."""
    count = store.clear()
    _say(f"removed {count} entries from {store.location()}")
