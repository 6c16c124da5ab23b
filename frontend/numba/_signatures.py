"""Reads the signatures and layouts that Numba's decorators take. Text is parsed, and never run."""

from __future__ import annotations

import ast
import re
from typing import Any

from anfjit.ir.types.numba import ANYTHING, Form
from anfjit.numba import types

_MAKERS = {"Array", "Tuple", "UniTuple", "Optional", "optional", "Omitted"}
_MAKERS |= {"List", "ListType", "DictType", "Set"}
_CORE = r"\((?:[^\W\d]\w*(?:,[^\W\d]\w*)*,?)?\)"
_CORES = rf"{_CORE}(?:,{_CORE})*"


def read_signatures(given: Any = None) -> tuple[Form, ...]:
    if given is None:
        return ()
    is_several = type(given) in (list, tuple) and not _are_types(given)
    return tuple(map(_signature, given if is_several else [given])) if given != [] else ()


def _are_types(items: Any) -> bool:
    return all(isinstance(item, types.Type) for item in items)


def _signature(given: Any) -> Form:
    found = given
    if isinstance(given, str):
        try:
            found = _value(ast.parse(given.strip(), mode="eval").body)
        except (SyntaxError, TypeError, AttributeError, ValueError) as error:
            raise TypeError(f"cannot read the signature {given!r}: {error}") from None
    if isinstance(found, types.Signature):
        return found.return_type.form, *(item.form for item in found.args)
    if type(found) is not tuple or not _are_types(found):
        raise TypeError(
            f"{given!r} is no signature; write one as 'float64(float64[:], int64)', "
            "or with the types of anfjit.numba"
        )
    return ANYTHING, *(item.form for item in found)


def _value(tree: ast.expr | None) -> Any:
    match tree:
        case None:
            return None
        case ast.Constant(value=value):
            return value
        case ast.Name(id=name) | ast.Attribute(attr=name):
            if name not in _MAKERS and not isinstance(vars(types).get(name), types.Type):
                raise ValueError(f"`{name}` is no type")
            return vars(types)[name]
        case ast.Tuple(elts=items) | ast.List(elts=items):
            return tuple(map(_value, items))
        case ast.Slice(step=step):
            return slice(None, None, _value(step))
        case ast.Subscript(value=item, slice=axes):
            return _value(item)[_value(axes)]
        case ast.Call(func=maker, args=given, keywords=named):
            return _value(maker)(
                *map(_value, given), **{str(x.arg): _value(x.value) for x in named}
            )
    raise ValueError(f"`{ast.unparse(tree)}` is no type")


def read_layout(layout: str) -> tuple[tuple[tuple[str, ...], ...], int]:
    """The names of each operand's core dimensions, and how many of the operands are inputs."""
    found = re.fullmatch(rf"({_CORES})(?:->({_CORES})?)?", "".join(layout.split()))
    if found is None:
        raise ValueError(f"{layout!r} is no layout; write one as '(m,n),(n)->(m)'")
    inputs, outputs = (
        [tuple(re.findall(r"\w+", core)) for core in re.findall(_CORE, side)]
        for side in found.groups("")
    )
    if unknown := set().union(*outputs).difference(*inputs):
        raise NameError(f"no input of the layout {layout!r} has the dimension `{min(unknown)}`")
    return (*inputs, *outputs), len(inputs)
