"""Tells the user of each compilation: in `f.compilations`, in the log, and while it lasts."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from anfjit.pipeline.pipeline import Pipeline
from anfjit.pipeline.resource import Resource

_PATIENCE = 2.0  # seconds before a compilation shows its progress


@dataclass(frozen=True)
class Compilation:
    function: str
    signature: str
    seconds: float
    from_cache: bool
    reason: str

    def __str__(self) -> str:
        how = "loaded from the disk cache" if self.from_cache else "compiled"
        return f"{self.function}({self.signature}) {how} in {self.seconds:.2f} s: {self.reason}"


def log(compilation: Compilation) -> None:
    if os.environ.get("ANFJIT_LOG", "0") not in ("", "0"):
        print(f"anfjit: {compilation}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def showing_progress(resource: Resource, pipeline: Pipeline) -> Iterator[None]:
    """On a terminal, a line that names the action under way. It leaves no trace."""
    if not _is_terminal():
        yield
        return
    done = threading.Event()
    watcher = threading.Thread(target=_watch, args=(resource, pipeline.actions, done))
    with contextlib.suppress(RuntimeError):  # no thread starts while Python shuts down
        watcher.start()
    try:
        yield
    finally:
        done.set()
        if watcher.ident is not None:
            watcher.join()


def _is_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # there is none, or it is closed
        return False


def _watch(resource: Resource, actions: Sequence[str], done: threading.Event) -> None:
    start = time.perf_counter()
    if done.wait(_PATIENCE):
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    def line() -> Text:
        step = min(len(resource.timings), len(actions) - 1)
        place = f"{actions[step]} ({step + 1} of {len(actions)})"
        text = f"anfjit: compiling {resource.name}: {place}, {time.perf_counter() - start:.0f} s"
        return Text(text, no_wrap=True, overflow="ellipsis")

    with Live(
        console=Console(stderr=True),
        get_renderable=line,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ):
        done.wait()
