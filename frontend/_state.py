"""A cell's numbers as a dict by name, and its parts as a tree."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from anfjit.ir.errors import describe_array
from anfjit.ir.types import models

_LISTED = 10  # problems in one message


class Unmatched(NamedTuple):
    """What `load_state_dict` has left: the cell's names that it was not given, and the reverse."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def refusal(what: str, problems: list[str]) -> ValueError:
    more = [f"and {len(problems) - _LISTED} more"] * (len(problems) > _LISTED)
    lines = "".join(f"\n  {line}" for line in problems[:_LISTED] + more)
    return ValueError(f"{what} does not fit; nothing changed:{lines}")


def load_state(root: Any, given: Mapping[str, Any], strict: bool) -> Unmatched:
    wanted, arrays = models.weights_of(root), {key: _array(key, x) for key, x in given.items()}
    for name, cell in models.walk(root):
        if translate := getattr(cell, "_from_pytorch", None):
            prefix = f"{name}." if name else ""
            own = {x[len(prefix) :]: arrays.pop(x) for x in list(arrays) if x.startswith(prefix)}
            arrays |= {prefix + key: array for key, array in translate(own).items()}
    missing = [name for name in wanted if name not in arrays]
    left = Unmatched(missing, [name for name in arrays if name not in wanted])
    problems = []
    for name, array in arrays.items():
        if name in wanted:
            target = wanted[name].for_type()
            if array.shape != target.shape or not np.can_cast(
                array.dtype, target.dtype, "same_kind"
            ):
                found, needed = describe_array(array), describe_array(target)
                problems.append(f"{name!r} is given as {found}, but is {needed} here")
            elif not target.flags.writeable:
                problems.append(f"{name!r} is read-only")
    if strict:
        problems += [f"{name!r} is not given" for name in left.missing_keys]
        problems += [f"{name!r} is given, but is not here" for name in left.unexpected_keys]
    if problems:
        raise refusal("the state", problems)
    # What is given may be the cell's own arrays under other names.
    copies = {name: array.copy() for name, array in arrays.items() if name in wanted}
    for name, array in copies.items():
        wanted[name].overwrite(array)
    return left


def _array(name: Any, value: Any) -> Any:
    if not isinstance(name, str):
        raise TypeError(f"the names in a state are strings, not {name!r}")
    if str(getattr(value, "dtype", "")) == "torch.bfloat16":  # which NumPy lacks
        value = value.float()
    return np.asarray(value.detach() if hasattr(value, "detach") else value)


def tree(root: Any) -> str:
    weights = models.weights_of(root).values()
    total, trained = (
        sum(x.for_type().size for x in weights if x.trainable >= least) for least in (0, 1)
    )
    lines = _lines(root, type(root).__name__, "", set())
    return "\n".join([*lines, f"{total:,} numbers, {trained:,} of them trainable"])


def _lines(owner: Any, heading: str, indent: str, seen: set[int]) -> Iterator[str]:
    if id(owner) in seen:
        yield f"{indent}{heading}, as above"
        return
    seen.add(id(owner))
    if isinstance(owner, models.Weight):
        yield f"{indent}{heading}{'' if owner.trainable else ', fixed'}"
        return
    count = sum(
        own.for_type().size for _, own in models.walk(owner) if isinstance(own, models.Weight)
    )
    yield f"{indent}{heading}{f' ({count:,})' if count and indent else ''}"
    is_sequence = not isinstance(owner, models.Model)
    for key, item in models.members(owner):
        if isinstance(item, models.Weight):
            yield from _lines(
                item, f"{key}: {describe_array(item.for_type())}", indent + "  ", seen
            )
        elif isinstance(item, models.Model) or models.holds_models(item):
            yield from _lines(item, f"{key}: {type(item).__name__}", indent + "  ", seen)
        elif is_sequence and callable(item):
            yield f"{indent}  {key}: {getattr(item, '__name__', type(item).__name__)}"
