"""Graphs, their nodes, and the primitives that nodes apply."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from anfjit.ir import prim
    from anfjit.ir.cloning import clone
    from anfjit.ir.errors import VerifyError
    from anfjit.ir.graph import CNode, FuncGraph, Parameter, ValueNode
    from anfjit.ir.manager import manage
    from anfjit.ir.verifier import verify
    from anfjit.ir.viz.networks import to_networkx

__all__ = [
    "CNode",
    "FuncGraph",
    "Parameter",
    "ValueNode",
    "VerifyError",
    "clone",
    "manage",
    "prim",
    "to_networkx",
    "verify",
]

_HOMES = {
    "VerifyError": "errors",
    "clone": "cloning",
    "manage": "manager",
    "prim": "prim",
    "to_networkx": "viz.networks",
    "verify": "verifier",
}


def __getattr__(name: str) -> Any:
    """They are imported on first use, since code from the disk cache needs none of them."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = importlib.import_module(f"{__name__}.{_HOMES.get(name, 'graph')}")
    return home if name == "prim" else getattr(home, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
