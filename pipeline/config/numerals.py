"""Words such as `1e-3`, which are numbers in YAML 1.2 and text in the 1.1 that PyYAML reads.

They stay text wherever a pipeline needs a name. Only a user's action can take them as numbers.
"""

import inspect
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

TAG = "!numeral"
PATTERN = re.compile(r"[-+]?(?=.*[.eE])(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\Z", re.ASCII)


class Numeral(str):
    """Such a word, written without quotes."""

    def __repr__(self) -> str:
        return str(self)


def arguments(action: Callable[..., object], options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with each numeral as a float unless the action says that it takes text."""
    return {
        str(name): _settled(value, _takes_text(action, name))
        if _has_numeral(value, set())
        else value
        for name, value in options.items()
    }


def _has_numeral(value: Any, seen: set[int]) -> bool:
    if not isinstance(value, list | tuple | dict) or id(value) in seen:
        return isinstance(value, Numeral)
    seen.add(id(value))
    parts = [*value, *value.values()] if isinstance(value, dict) else value
    return any(_has_numeral(part, seen) for part in parts)


def _settled(value: Any, as_text: bool) -> Any:
    match value:
        case Numeral():  # what no float can hold, as `12e4567`, is more likely a hash
            return str(value) if as_text or math.isinf(float(value)) else float(value)
        case dict():
            return {_settled(key, True): _settled(own, as_text) for key, own in value.items()}
        case list() | tuple():
            return type(value)(_settled(own, as_text) for own in value)
    return value


def _takes_text(action: Callable[..., object], name: str) -> bool:
    try:
        parameters = inspect.signature(action).parameters
    except ValueError:  # a built-in function may have none
        return False
    rest = (own for own in parameters.values() if own.kind is own.VAR_KEYWORD)
    if (parameter := parameters.get(name) or next(rest, None)) is None:
        return False
    if parameter.annotation is parameter.empty:
        return isinstance(parameter.default, str)
    # An annotation may itself be text, so its words are read. A mapping's keys do not count.
    written = re.sub(r"(?i)(dict|mapping)\[\w+", "", str(parameter.annotation))
    words = set(re.findall(r"\w+", written))
    return not words.isdisjoint({"str", "Path", "PathLike"}) and "float" not in words
