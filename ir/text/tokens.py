"""Splits the text form into tokens."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple, TypeVar

_TOKEN = re.compile(
    r"""
      (?P<newline>\n)
    | (?P<space>[^\S\n]+|\ufeff)
    | (?P<comment>\#[^\n]*)
    | (?P<string>b?(?:'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"))
    | (?P<number>-?(?:0x[0-9a-f]+|[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?)|-(?:inf|nan)\b)
    | (?P<node>%[\w.]+)
    | (?P<graph>@[\w.]+)
    | (?P<opaque>\$[\w.]+)
    | (?P<name>[^\W\d][\w.]*)
    | (?P<mark>\.\.\.|\*\*|[][(){},:;=?*/])
    | (?P<stray>.)
    """,
    re.VERBOSE,
)

_Item = TypeVar("_Item")


class TextError(ValueError):
    """Text that is not a graph."""


class Token(NamedTuple):
    kind: str
    text: str
    line: int
    column: int

    def __str__(self) -> str:
        return "the end of the text" if self.kind == "end" else f"`{self.text[:40]}`"


class Tokens:
    """A cursor over the tokens of a text."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens: list[Token] = []
        self.comments: dict[int, str] = {}  # by line
        self.position = 0
        line, line_start = 1, 0
        for match in _TOKEN.finditer(text):
            token = Token(match.lastgroup or "", match[0], line, match.start() - line_start + 1)
            if token.kind == "newline":
                line, line_start = line + 1, match.end()
            elif token.kind == "comment":
                self.comments[line] = token.text[1:].strip()
            elif token.kind == "stray":
                quote = token.text in "'\""
                raise self.error("a string is not closed" if quote else f"stray {token}", token)
            elif token.kind != "space":
                self.tokens.append(token)
        self.tokens.append(Token("end", "", line, len(text) - line_start + 1))

    @property
    def next(self) -> Token:
        return self.tokens[self.position]

    def take(self, kind: str, description: str) -> Token:
        token = self.next
        if token.kind != kind:
            raise self.expected(description)
        self.position += 1
        return token

    def accept(self, text: str) -> bool:
        found = self.next.text == text
        self.position += found
        return found

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.expected(f"`{text}`")

    def listed(self, item: Callable[[], _Item], brackets: str = "()") -> list[_Item]:
        """Items between brackets, separated by commas."""
        self.expect(brackets[0])
        items = []
        while not self.accept(brackets[1]):
            items.append(item())
            if not self.accept(",") and self.next.text != brackets[1]:
                raise self.expected(f"`,` or `{brackets[1]}`")
        return items

    def after_brackets(self) -> Token:
        """The token that follows the `]` matching the next token, a `[`."""
        depth = 0
        for position in range(self.position, len(self.tokens) - 1):
            depth += {"[": 1, "]": -1}.get(self.tokens[position].text, 0)
            if depth == 0:
                return self.tokens[position + 1]
        return self.tokens[-1]

    def expected(self, description: str) -> TextError:
        return self.error(f"expected {description}, found {self.next}", self.next)

    def error(self, message: str, token: Token) -> TextError:
        start = max(0, token.column - 61)
        line = self.text.split("\n")[token.line - 1][start : start + 100].rstrip()
        excerpt = f"    {line}\n    {' ' * (token.column - 1 - start)}^"
        return TextError(f"line {token.line}, column {token.column}: {message}\n{excerpt}")
