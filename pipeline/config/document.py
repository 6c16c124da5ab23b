"""Reads a YAML file as plain data, within limits and with each value's line, and writes one."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from anfjit.ir.errors import PipelineError
from anfjit.pipeline.config import numerals, plugins
from anfjit.pipeline.config.steps import IN_CODE

MAX_BYTES = 1_000_000
MAX_VALUES = 10_000  # with every alias expanded
MAX_DEPTH = 32

Address = tuple[Any, ...]  # the keys and indices that lead to a value


@dataclass(frozen=True)
class Document:
    path: Path | None  # None for what is given in code
    data: Any
    lines: dict[Address, int]  # by address, with each part as text

    def where(self, address: Address) -> str:
        """`file:line` of the value, or of the nearest container that is in the file."""
        if self.path is None:
            return IN_CODE
        address = tuple(map(str, address))
        while address and address not in self.lines:
            address = address[:-1]
        return f"{self.path}:{self.lines.get(address, 1)}"

    def error(self, address: Address, message: str) -> PipelineError:
        return PipelineError(f"{self.where(address)}: {message}")


NO_FILE = Document(None, None, {})


def read_document(path: Path) -> Document:
    text = _read_text(path)
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        if root is None:
            return Document(path, None, {})
        lines = _index_lines(root)
        return Document(path, loader.construct_document(root), lines)
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise PipelineError(f"{path}:{line}: broken YAML: {error.reason}") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        message = error.problem if isinstance(error, _Refused) else _explain(error, text)
        raise PipelineError(f"{path}:{mark.line + 1 if mark else 1}: {message}") from None


def write_document(data: Any) -> str:
    """Text that reads back as the same data."""
    try:
        return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
    except yaml.representer.RepresenterError as error:
        raise PipelineError(f"YAML cannot hold the option {error.args[-1]!r}") from None


def _explain(error: yaml.MarkedYAMLError, text: str) -> str:
    message = f"broken YAML: {error.problem}"
    if error.context and error.context_mark:
        message += f" ({error.context}, from line {error.context_mark.line + 1})"
    if (position := text.find("\N{NO-BREAK SPACE}")) >= 0:
        line = text.count("\n", 0, position) + 1
        message += f"; line {line} has a no-break space, which YAML does not count as a space"
    return message + ("; indent with spaces, not tabs" if r"'\t'" in message else "")


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise PipelineError(f"{path}: cannot read the pipeline: {error.strerror}") from None
    if len(raw) > MAX_BYTES:
        raise PipelineError(f"{path}: the file is over 1 MB, too large for a pipeline")
    try:
        return raw.decode(json.detect_encoding(raw))  # YAML detects its encodings as JSON does
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise PipelineError(f"{path}:{line}: not Unicode text; save the file as UTF-8") from None


class _Refused(yaml.MarkedYAMLError):
    """Well-formed YAML that is not acceptable as a pipeline."""

    def __init__(self, problem: str, mark: Any) -> None:
        super().__init__(problem=problem, problem_mark=mark)


def _check_limits(depth: int, values: int, mark: Any) -> None:
    if depth > MAX_DEPTH:
        raise _Refused(f"nested over {MAX_DEPTH} levels deep, or an alias contains itself", mark)
    if values > MAX_VALUES:
        raise _Refused(f"over {MAX_VALUES:,} values, counting each alias in full", mark)


class _Loader(yaml.SafeLoader):
    """Gives up early on a huge file, and blames a bad scalar on its line."""

    depth = 0
    values = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        self.values += 1
        _check_limits(self.depth, self.values, self.peek_event().start_mark)
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def fetch_more_tokens(self) -> None:
        try:
            super().fetch_more_tokens()
        except (ValueError, OverflowError):  # from an escape, or the version in `%YAML`
            problem = f"broken YAML: the number `{self.prefix(8)}` is out of range"
            raise _Refused(f"{problem}; `\\U` goes up to 0010FFFF", self.get_mark()) from None

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        try:
            value = super().construct_object(node, deep)
            if isinstance(value, int):
                str(value)  # Python refuses to print one of thousands of digits
            return value
        except (ValueError, LookupError, AttributeError, OverflowError, TypeError):  # as 2020-13-45
            kind = node.tag.rpartition(":")[2]
            raise _Refused(f"not a valid {kind}; put text in quotes", node.start_mark) from None

    def construct_numeral(self, node: Any) -> numerals.Numeral:
        if not numerals.PATTERN.match(text := self.construct_scalar(node)):
            raise ValueError(text)
        return numerals.Numeral(text)


class _Dumper(yaml.SafeDumper):
    def represent_numeral(self, text: numerals.Numeral) -> yaml.ScalarNode:
        return self.represent_scalar(numerals.TAG, str(text))

    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Only double quotes keep every kind of line break as it is.
        style = None if data.isprintable() else '"'
        return self.represent_scalar(self.DEFAULT_SCALAR_TAG, str(data), style)


for _side in (_Loader, _Dumper):
    _side.add_implicit_resolver(numerals.TAG, numerals.PATTERN, list("+-.0123456789"))
_Loader.add_constructor(numerals.TAG, _Loader.construct_numeral)
_Dumper.add_representer(numerals.Numeral, _Dumper.represent_numeral)
_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(plugins.Reference, _Dumper.represent_str)


def _index_lines(root: yaml.Node) -> dict[Address, int]:
    """Walk the document with its aliases expanded, before anything else pays for them."""
    lines: dict[Address, int] = {}
    pending: list[tuple[Address, yaml.Node, Any]] = [((), root, root.start_mark)]
    values = 0
    while pending:
        address, node, mark = pending.pop()
        values += 1
        _check_limits(len(address), values, mark)
        lines[address] = mark.line + 1
        if isinstance(node, yaml.SequenceNode):
            pending += [((*address, str(i)), n, n.start_mark) for i, n in enumerate(node.value)]
        elif isinstance(node, yaml.MappingNode):
            seen: dict[str, int] = {}
            for key, value in node.value:
                if not isinstance(key, yaml.ScalarNode):
                    raise _Refused("a key must be a plain name", key.start_mark)
                if key.value in seen:
                    problem = f"duplicate key `{key.value}`, first on line {seen[key.value]}"
                    raise _Refused(problem, key.start_mark)
                seen[key.value] = key.start_mark.line + 1
                pending.append(((*address, key.value), value, key.start_mark))
    return lines
