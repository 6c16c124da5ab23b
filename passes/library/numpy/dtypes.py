"""Questions about dtypes, which are all answered while compiling."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir.errors import AlwaysRaises, CompileError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.prim.elementwise import is_numeric
from anfjit.ir.types.abstract import Abstract
from anfjit.ir.types.values import is_known
from anfjit.passes.library.meta import S, name_of
from anfjit.passes.library.numpy.common import example
from anfjit.passes.library.registry import macro


def _argument(abstract: Abstract, takes_values: bool) -> Any:
    if not is_known(abstract) and not (takes_values and is_numeric(abstract)):
        raise CompileError(f"cannot compile a question about dtypes on {name_of(abstract)}")
    return example(abstract)


def _register(function: Any, takes_values: bool) -> None:
    """With `takes_values`, arrays and numbers may be passed, of which only the types matter."""

    @macro(function)
    def ask(s: S, *operands: Node, **options: Node) -> Node:
        positional = [_argument(x.type, takes_values) for x in operands]
        keywords = {name: _argument(x.type, takes_values) for name, x in options.items()}
        try:
            return ValueNode(function(*positional, **keywords))
        except (TypeError, ValueError) as error:
            raise AlwaysRaises(error.with_traceback(None)) from None


_ON_VALUES: tuple[Any, ...] = (np.finfo, np.iinfo, np.result_type, np.can_cast)
QUESTIONS = (*_ON_VALUES, np.dtype, np.promote_types, np.issubdtype, np.isdtype)
for _function in QUESTIONS:
    _register(_function, _function in _ON_VALUES)
