"""The public surface of the installed anfjit, as plain data."""

import argparse
import importlib
import importlib.resources
import inspect
import json

import anfjit
from anfjit._cli import _parser
from anfjit.ir import errors, manage, prim
from anfjit.ir.primitive import Primitive
from anfjit.passes.library.registry import DERIVATIVES

MODULES = ["", *".checkpoint .distributed .extend .ir .ir.text .nn .optim .pipeline".split()]
PLAIN = (type(None), bool, int, float, str, tuple)


def parameters(function):
    """The signature as text, without annotations. A default that is no literal reads `...`."""
    plain = [
        own.replace(annotation=own.empty, default=_literal(own.default))
        for own in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(plain)).replace("=Ellipsis", "=...")


def _literal(default):
    return default if default is inspect.Parameter.empty or isinstance(default, PLAIN) else ...


def _is_ours(value):
    return (getattr(value, "__module__", None) or "").startswith("anfjit")


def _entries(name, value):
    """Each name with its parameters, or with None if it is not ours to call."""
    if inspect.isfunction(value):
        yield name, parameters(value)
    elif not inspect.isclass(value):
        yield name, None
    else:
        yield name, parameters(value.__init__) if _is_ours(value.__init__) else None
        for own in {own for base in value.__mro__ if _is_ours(base) for own in vars(base)}:
            if not own.startswith("_"):
                member = getattr(value, own)
                is_method = inspect.isroutine(member) and callable(member)
                yield f"{name}.{own}", parameters(member) if is_method else None


def _identity(x):
    return x


def _public_values():
    for module in (importlib.import_module(f"anfjit{name}") for name in MODULES):
        yield from ((f"{module.__name__}.{own}", getattr(module, own)) for own in module.__all__)
    for own, value in vars(errors).items():
        if inspect.isclass(value) and issubclass(value, Exception):
            yield f"anfjit.ir.errors.{own}", value
    jitted = anfjit.jit(_identity, "vm")
    yield "jit()", type(jitted)
    yield "jit().explain()", type(anfjit.jit(_identity).explain(1))
    yield "manage()", type(manage(jitted.compile(1).graph))


def _command_line(parser, command="anfjit"):
    yield command
    places = 0
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, own in action.choices.items():
                yield from _command_line(own, f"{command} {name}")
        elif action.option_strings:
            yield from (f"{command} {flag}" for flag in action.option_strings)
        else:
            places += 1
            yield f"{command} <{places}>{action.nargs or ''}"
            if action.nargs == "?":  # one that may be left out may also be given
                yield f"{command} <{places}>"


def _keys(schema):
    if isinstance(schema, dict):
        yield from schema.get("properties", ())
        for part in schema.values():
            yield from _keys(part)


def describe():
    values = dict(_public_values())
    configs = importlib.resources.files("anfjit.configs")
    schema = json.loads((configs / "pipeline.schema.json").read_text())
    primitives = {name: own for name, own in vars(prim).items() if isinstance(own, Primitive)}
    names = {
        "actions": schema["$defs"]["name"]["examples"],
        "bases": [
            f"{name} < {base.__name__}"
            for name, value in values.items()
            if inspect.isclass(value)
            for base in value.__mro__[1:-1]
            if base in values.values() or not _is_ours(base)
        ],
        "command line": _command_line(_parser()),
        "derivative rules": [rule.__name__ for rule in DERIVATIVES.values()],
        "passes": schema["$defs"]["passes"]["items"]["examples"],
        "pipelines": [file.name[:-5] for file in configs.iterdir() if file.name.endswith(".yaml")],
        "primitives": [f"prim.{name} is {own.name}" for name, own in primitives.items()],
        "yaml keys": _keys(schema),
    }
    signatures = [entry for name, value in values.items() for entry in _entries(name, value)]
    return {
        "names": {kind: sorted(set(found)) for kind, found in names.items()},
        "signatures": dict(sorted(signatures)),
    }
