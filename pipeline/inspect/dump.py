"""Writes each stage of one compilation to its own file, and a page that shows them all."""

import contextlib
import hashlib
import re
import time
import traceback
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import Any

from anfjit.ir.errors import CompileError, PipelineError
from anfjit.pipeline.inspect.viewer import Page
from anfjit.pipeline.resource import Resource

# Suffix: the key of `resource.results`, and the method that gives its text.
_PRODUCTS = {
    ".kernels": ("loops", "kernels_text"),
    ".loops": ("loops", "__str__"),
    ".cl": ("opencl", "__str__"),
    ".cu": ("cuda", "__str__"),
    ".ll": ("compiled", "llvm_ir"),
    ".opt.ll": ("compiled", "optimized_ir"),
    ".s": ("compiled", "assembly"),
}
_LOCATED = {".ll": "LLVM IR", ".s": "assembly"}
_OUR_FILE = re.compile(r"index\.html|\d{2,}_[\w.-]+\.(ir|dot|kernels|loops|cl|cu|ll|s|error)")

# Closures made by one `def` agree in all that a folder's name is made from, so they are numbered.
_sources_by_folder: dict[Path, list[Any]] = {}


class Dump:
    """The folder of one function, signature and pipeline."""

    def __init__(self, root: Path, resource: Resource, pipeline_key: Hashable) -> None:
        self.resource = resource
        self.written: set[str] = set()
        self.page = Page(f"{resource.name}({resource.signature})")
        self._own_seconds = 0.0  # spent on the page while an action runs
        self.folder = _claim(
            root.absolute() / _folder_name(resource, pipeline_key), resource.source
        )
        with self._writing():
            self.folder.mkdir(parents=True, exist_ok=True)
            for stale in self.folder.iterdir():
                if _OUR_FILE.fullmatch(stale.name):
                    stale.unlink(missing_ok=True)
        resource.after_pass, resource.results["dump"] = self._add_pass, self.folder

    def _add_pass(self, name: str, seconds: float) -> None:
        start = time.perf_counter()
        if (loops := self.resource.results.get("loops")) is not None:
            text = loops.kernels_text() if loops.has_kernels_pending else str(loops)
            self.page.add_loops(name, seconds, text)
        else:
            self.page.add_graph(name, "pass", seconds, self.resource.graph)
        self._own_seconds += time.perf_counter() - start

    def write(self, position: int, action: str) -> None:
        from anfjit.ir.viz.dot import to_dot

        resource, stem = self.resource, _stem(position, action)
        resource.timings[action] -= self._own_seconds
        if (snapshot := resource.snapshots.get(action)) is not None:
            self.page.add_graph(action, "action", resource.timings[action], resource.graph)
            self._save(f"{stem}.ir", snapshot)
            self._save(f"{stem}.dot", to_dot(self.resource.graph))
        for suffix, text in self._new_products():
            self._save(stem + suffix, text())
            if suffix in (".cl", ".cu"):
                self.page.add_text(
                    "device source", "product", [(x, None) for x in text().split("\n")]
                )
            if suffix in _LOCATED and hasattr(compiled := resource.results["compiled"], "located"):
                self.page.add_text(_LOCATED[suffix], "product", compiled.located(suffix == ".s"))
        self._own_seconds = 0.0

    def finish(self) -> None:
        self.resource.after_pass = None
        self._save("index.html", self.page.html())

    def write_failure(self, position: int, action: str, error: Exception) -> None:
        """Save what a failed action left, as far as it prints: `error` matters more."""
        from anfjit.ir.text import to_text

        texts: dict[str, Callable[[], str]] = {
            ".error": lambda: "".join(traceback.format_exception(error)),
            ".failed.ir": lambda: to_text(self.resource.graph),
            **dict(self._new_products()),
        }
        for suffix, text in texts.items():
            with contextlib.suppress(Exception):
                self._save(_stem(position, action) + suffix, text())
        with contextlib.suppress(Exception):
            self.page.add_graph(action, "action", None, self.resource.graph)
        with contextlib.suppress(Exception):
            span = error.span if isinstance(error, CompileError) else None
            lines = [*str(error).splitlines(), "", *texts[".error"]().splitlines()]
            marked = [(line, None if number else span) for number, line in enumerate(lines)]
            self.page.add_text(f"{action} failed", "failure", marked)
            self.finish()

    def _new_products(self) -> Iterator[tuple[str, Callable[[], str]]]:
        results = self.resource.results
        for suffix, (key, method) in _PRODUCTS.items():
            if suffix not in self.written and key in results and hasattr(results[key], method):
                self.written.add(suffix)
                yield suffix, getattr(results[key], method)

    def _save(self, name: str, text: str) -> None:
        with self._writing():
            (self.folder / name).write_text(text, encoding="utf-8", errors="backslashreplace")

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise PipelineError(f"cannot dump to {self.folder}: {error.strerror}") from error


def _stem(position: int, action: str) -> str:
    return f"{position:02}_{_safe(action.partition('#')[0])}"


def _safe(text: str) -> str:
    """Text as a short part of a file name, the same on every file system."""
    return re.sub(r"[^A-Za-z0-9_]+", "_", text)[:60].strip("_")


def _folder_name(resource: Resource, pipeline_key: Hashable) -> str:
    source = resource.source
    identity = [getattr(source, "__module__", None), resource.name, resource.signature]
    identity += [pipeline_key, resource.strict, resource.fastmath]
    if code := getattr(source, "__code__", None):
        identity += [code.co_filename, code.co_firstlineno, code.co_code]
    digest = hashlib.sha256(ascii(identity).encode()).hexdigest()[:8]
    name = _safe(resource.name.rpartition("<locals>.")[2]) or "function"
    return "-".join(filter(None, [name, _safe(resource.signature), digest]))


def _claim(folder: Path, source: Any) -> Path:
    sources = _sources_by_folder.setdefault(folder, [])
    if not any(known is source for known in sources):
        sources.append(source)
    number = next(i for i, known in enumerate(sources, 1) if known is source)
    return folder if number == 1 else folder.with_name(f"{folder.name}-{number}")
