"""Breaks library functions at random, and counts how many of the faults the tables catch.

Only the rows that name a function are run, and only as every run of the tests has them.
"""

import argparse
import ast
import dataclasses
import inspect
import linecache
import random
import runpy
import sys
import textwrap
import types
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from anfjit.passes.library.registry import RULES

TESTS = Path(__file__).resolve().parent.parent / "tests"
SWAPS = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add, ast.Div: ast.Mult}
SWAPS |= {ast.Eq: ast.NotEq, ast.NotEq: ast.Eq, ast.Is: ast.IsNot, ast.IsNot: ast.Is}
SWAPS |= {ast.Lt: ast.GtE, ast.GtE: ast.Lt, ast.Gt: ast.LtE, ast.LtE: ast.Gt}


def slips(node: ast.AST) -> Iterator[tuple[str, Any]]:
    """The small faults that a node could have, each as a field and its wrong value."""
    match node:
        case ast.BinOp(op=op) | ast.AugAssign(op=op) if type(op) in SWAPS:
            yield "op", SWAPS[type(op)]()
        case ast.Compare(ops=[op]) if type(op) in SWAPS:
            yield "ops", [SWAPS[type(op)]()]
        case ast.Call(args=[*others, first, second]):
            yield "args", [*others, second, first]
        case ast.Constant(value=bool(value)):
            yield "value", not value
        case ast.Constant(value=int(value) | float(value)):
            yield "value", value + 1


def tree_of(function: Any) -> Any:
    [tree] = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    return tree


def spoil(tree: Any, rng: random.Random | None) -> str:
    """Put in one small fault, or else the body `return 42`, and say what was changed."""
    nodes = [own for top in tree.body for own in ast.walk(top)]
    faults = [(node, *slip) for node in nodes for slip in slips(node)]
    if not (rng and faults):
        tree.body = ast.parse("return 42").body
        return "return 42"
    node, field, value = rng.choice(faults)
    setattr(node, field, value)
    return f"line {node.lineno} has `{ast.unparse(node)}`"


def rebuilt(function: Any, tree: Any) -> Callable[..., Any]:
    tree.decorator_list = []
    source = ast.unparse(tree) + "\n"
    file = f"<copy {hash(source)}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    scope = function.__globals__ | inspect.getclosurevars(function).nonlocals
    constants = compile(source, file, "exec").co_consts
    code = next(own for own in constants if getattr(own, "co_name", "") == tree.name)
    copy = types.FunctionType(code, scope, argdefs=function.__defaults__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def is_caught(function: Any, copy: Callable[..., Any], tests: dict[str, Any]) -> bool:
    rules = {
        target: dataclasses.replace(rule, function=copy)
        for target, rule in RULES.items()
        if rule.function is function
    }
    names = {entry.spelling for entry in tests["ENTRIES"] if entry.target in rules}
    codes = [code for target, code in tests["UNLISTED"].items() if target in rules]
    for row in tests["ROWS"]:
        if row.spellings & names or any(code in row.code for code in codes):
            check = tests["CHECKS"][tests["home_of"](row)]
            try:
                with mock.patch.dict(RULES, rules):
                    check(row, row.main_dtype, "C")
            except Exception:
                return True
    return False


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--small", action="store_true", help="change one operator, number or call")
    options = parser.parse_args()

    sys.path[0] = str(TESTS)
    runpy.run_path(str(TESTS / "conftest.py"))
    tests = runpy.run_path(str(TESTS / "passes" / "library" / "numpy" / "test_numpy.py"))
    warnings.simplefilter("ignore")
    functions = list(dict.fromkeys(rule.function for rule in RULES.values() if rule.stands_alone))
    functions.sort(key=lambda own: (own.__module__, own.__qualname__))
    rng, caught = random.Random(options.seed), 0
    for function in rng.sample(functions, options.count):
        tree = tree_of(function)
        assert not is_caught(function, rebuilt(function, tree), tests), "it fails unbroken"
        change = spoil(tree, rng if options.small else None)
        caught += (is_found := is_caught(function, rebuilt(function, tree), tests))
        name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        print(f"{'caught' if is_found else 'MISSED'} {name}: {change}", flush=True)
    print(f"{caught} of {options.count} caught, among {len(functions)} functions")
    return int(caught < options.count)


if __name__ == "__main__":
    sys.exit(main())
