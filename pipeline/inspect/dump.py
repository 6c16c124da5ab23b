"""Writes each stage of one compilation to its own file, and a page that shows them all."""

import contextlib
import hashlib
import re
import time
import traceback
from collections.abc import Callable, Hashable, Iterator, Mapping
from pathlib import Path
from typing import Any

from anfjit.ir.errors import CompileError, PipelineError
from anfjit.ir.kernels import text as kernel_text
from anfjit.ir.loops import text as loop_text
from anfjit.ir.source import Span
from anfjit.ir.text.naming import Lineage
from anfjit.ir.text.printer import listing
from anfjit.ir.viz.dot import to_dot
from anfjit.pipeline.inspect.explain import survey
from anfjit.pipeline.inspect.viewer import Page
from anfjit.pipeline.inspect.viewer.listing import write_listing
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
PASSES = "passes"  # the folder for their stages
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
        self._lineage = Lineage()
        self._passes: list[
            tuple[str, str]
        ] = []  # of this action: the end of a file's name, its text
        self._own_seconds = 0.0  # spent on the page while an action runs
        self.folder = _claim(
            root.absolute() / _folder_name(resource, pipeline_key), resource.source
        )
        with self._writing():
            self.folder.mkdir(parents=True, exist_ok=True)
            for stale in (*self.folder.iterdir(), *(self.folder / PASSES).glob("*")):
                if _OUR_FILE.fullmatch(stale.name):
                    stale.unlink(missing_ok=True)
        resource.after_pass, resource.results["dump"] = self._add_pass, self.folder

    def _add_graph(self, name: str, level: str, seconds: float | None) -> str:
        """Gives its text, in which nodes have the names that they had in the stages before."""
        self._lineage.advance(self.resource.graph)
        text = listing(self.resource.graph, names=self._lineage.names)
        self.page.add_graph(name, level, seconds, text, self._lineage)
        return "\n".join(text.lines) + "\n"

    def _add_pass(self, name: str, seconds: float) -> None:
        start = time.perf_counter()
        if (loops := self.resource.results.get("loops")) is None:
            suffix, text = "ir", self._add_graph(name, "pass", seconds)
        else:
            suffix = "kernels" if loops.has_kernels_pending else "loops"
            in_kernels = (line for kernel in loops.kernels for line in kernel_text.located(kernel))
            lines = list(in_kernels) if loops.has_kernels_pending else loop_text.located(loops)
            self.page.add_text(suffix, lines, name, "pass", seconds)
            text = "\n".join(line for line, _ in lines)
        self._passes.append((f"{len(self._passes):02}_{_safe(name)}.{suffix}", text))
        self._own_seconds += time.perf_counter() - start

    def _save_passes(self, stem: str) -> None:
        for name, text in self._passes:
            self._save(f"{PASSES}/{stem}.{name}", text)
        self._passes.clear()

    def write(self, position: int, action: str) -> None:
        resource, stem = self.resource, _stem(position, action)
        resource.timings[action] -= self._own_seconds
        self._save_passes(stem)
        if resource.has_graph:
            self._save(f"{stem}.ir", self._add_graph(action, "action", resource.timings[action]))
            self._save(f"{stem}.dot", to_dot(resource.graph, self._lineage.names))
        for suffix, text in self._new_products():
            self._save(stem + suffix, text())
            if suffix in (".cl", ".cu"):
                lines = [(line, None) for line in text().split("\n")]
                self.page.add_text(suffix, lines, "device source", "product")
            if suffix in _LOCATED and hasattr(compiled := resource.results["compiled"], "located"):
                self.page.add_text(
                    suffix, compiled.located(suffix == ".s"), _LOCATED[suffix], "product"
                )
        self._own_seconds = 0.0

    def finish(self) -> None:
        if self.resource.has_graph:
            self.page.add_notes(survey(self.resource)[1])
        self._save_page()

    def add_times(self, seconds: Mapping[Span, float]) -> None:
        self.page.set_times(seconds)
        self._save_page()

    def _save_page(self) -> None:
        self.resource.after_pass = None
        self._save("index.html", self.page.html())
        with self._writing():
            write_listing(self.folder.parent)

    def write_failure(self, position: int, action: str, error: Exception) -> None:
        """Save what a failed action left, as far as it prints: `error` matters more."""
        stem = _stem(position, action)
        texts: dict[str, Callable[[], str]] = {
            ".error": lambda: "".join(traceback.format_exception(error)),
            ".failed.ir": lambda: self._add_graph(action, "action", None),
            **dict(self._new_products()),
        }
        for suffix, text in texts.items():
            with contextlib.suppress(Exception):
                self._save(stem + suffix, text())
        with contextlib.suppress(Exception):
            self._save_passes(stem)
            span = error.span if isinstance(error, CompileError) else None
            lines: list[tuple[str, Span | None]] = [(x, span) for x in str(error).splitlines()]
            lines += [("", None), (f"The traceback is in {stem}.error.", None)]
            self.page.add_text("failure", lines, f"{action} failed", "failure")
            self._save_page()
            error.add_note(f"  the stages up to here: {self.folder / 'index.html'}")

    def _new_products(self) -> Iterator[tuple[str, Callable[[], str]]]:
        results = self.resource.results
        for suffix, (key, method) in _PRODUCTS.items():
            if suffix not in self.written and key in results and hasattr(results[key], method):
                self.written.add(suffix)
                yield suffix, getattr(results[key], method)

    def _save(self, name: str, text: str) -> None:
        with self._writing():
            (self.folder / name).parent.mkdir(exist_ok=True)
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
