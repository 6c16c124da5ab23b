"""Writes each stage of one compilation to its own file."""

import contextlib
import hashlib
import re
import traceback
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import Any

from anfjit.ir.errors import PipelineError
from anfjit.pipeline.resource import Resource

# Suffix: the key of `resource.results`, and the method that gives its text.
_PRODUCTS = {
    ".loops": ("loops", "__str__"),
    ".ll": ("compiled", "llvm_ir"),
    ".opt.ll": ("compiled", "optimized_ir"),
    ".s": ("compiled", "assembly"),
}
_OUR_FILE = re.compile(r"\d{2,}_[\w.-]+\.(ir|dot|loops|ll|s|error)")

# Closures made by one `def` agree in all that a folder's name is made from, so they are numbered.
_sources_by_folder: dict[Path, list[Any]] = {}


class Dump:
    """The folder of one function, signature and pipeline."""

    def __init__(self, root: Path, resource: Resource, pipeline_key: Hashable) -> None:
        self.resource = resource
        self.written: set[str] = set()
        self.folder = _claim(
            root.absolute() / _folder_name(resource, pipeline_key), resource.source
        )
        with self._writing():
            self.folder.mkdir(parents=True, exist_ok=True)
            for stale in self.folder.iterdir():
                if _OUR_FILE.fullmatch(stale.name):
                    stale.unlink(missing_ok=True)

    def write(self, position: int, action: str, snapshot: str | None) -> None:
        from anfjit.ir.dot import to_dot

        stem = _stem(position, action)
        if snapshot is not None:
            self._save(f"{stem}.ir", snapshot)
            self._save(f"{stem}.dot", to_dot(self.resource.graph))
        for suffix, text in self._new_products():
            self._save(stem + suffix, text())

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
    return f"{position:02}_{_safe(action)}"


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
