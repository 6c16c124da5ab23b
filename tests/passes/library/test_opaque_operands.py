"""No function of the library assumes anything of an operand whose class it does not know."""

import itertools
import warnings
from collections import OrderedDict, deque
from fractions import Fraction

import numpy as np
import pytest

import anfjit
from anfjit.ir.errors import CompileError, PipelineError
from anfjit.ir.graph import FuncGraph
from anfjit.ir.types.values import abstract_of
from anfjit.passes import library
from anfjit.passes.library.registry import RULES, RuleKind
from anfjit.passes.parse import intrinsics
from anfjit.passes.resolve.bindings import Bindings
from anfjit.passes.specialize import specialize


class Anything:
    """It takes part in every protocol, as a table or a labelled array does."""

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return lambda *args, **kwargs: self

    def __array_function__(self, *args):
        return self

    def __array_ufunc__(self, *args, **kwargs):
        return self

    def __delattr__(self, name):
        pass

    def __eq__(self, other):
        return True

    def __index__(self):
        return 1

    __hash__ = __len__ = __index__


RECEIVERS = {
    list: lambda: [1, 2],
    dict: lambda: {1: 2},
    OrderedDict: lambda: OrderedDict({1: 2}),
    set: lambda: {1, 2},
    deque: lambda: deque([1, 2]),
    tuple: lambda: (1, 2),
    str: lambda: "a",
    np.random.Generator: lambda: np.random.default_rng(0),
}
FILLERS = (lambda: np.array([1.0, 2.0]), lambda: 1, lambda: [1, 2])


def calls_of(target, rule):
    """For each position, makers of the other arguments; None stands for the operand."""
    parameters = list(rule.signature.parameters.values())[rule.kind is RuleKind.MACRO :]
    positional = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    needed = sum(p.default is p.empty for p in positional)
    if any(p.kind is p.VAR_POSITIONAL for p in parameters):
        needed = getattr(target, "nin", needed)
        positional += [None] * max(needed - len(positional), 1)
    receiver = RECEIVERS.get(getattr(target, "__objclass__", None))
    for position, filler in itertools.product(range(len(positional)), FILLERS):
        makers = [filler] * max(needed, position + 1)
        for index in range(needed, position):
            if positional[index] is not None and positional[index].default != ():
                makers[index] = lambda default=positional[index].default: default
        makers[0] = receiver or makers[0]
        makers[position] = None
        yield makers


def outcome(function, arguments):
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            result = function(*arguments)
    except (CompileError, PipelineError):
        raise
    except Exception as error:
        return "raises", type(error)
    return type(result), repr(result), repr(arguments)


def call_graph(target, makers, operand, is_constant):
    """It takes all the arguments, but has small integers and options compiled in."""
    graph, inputs = FuncGraph("call"), []
    for make in makers:
        parameter, value = graph.add_parameter(), operand if make is None else make()
        is_fixed = is_constant if make is None else type(value) not in (np.ndarray, *RECEIVERS)
        inputs.append(value if is_fixed else parameter)
    graph.set_output(graph.new_cnode(target, *inputs))
    return graph


def fault(target, makers, operand, is_constant):
    def arguments():
        return [operand if make is None else make() for make in makers]

    graph = call_graph(target, makers, operand, is_constant)
    try:
        typed, _ = specialize(graph, list(map(abstract_of, arguments())), Bindings(), True)
        actual = outcome(anfjit.jit(typed, "vm", strict=True), arguments())
    except CompileError:
        return None
    except Exception as error:
        return repr(error)
    expected = outcome(target, arguments())
    # Of two mistakes, either may be found first. An option that has no effect is not checked.
    is_mistake = expected[0] == "raises" and (is_constant or actual[0] == "raises")
    return None if is_mistake or actual == expected else f"{actual[:2]}, not {expected[:2]}"


def faults(operands, is_constant):
    for target, rule in RULES.items():
        is_step = getattr(target, "__module__", None) == intrinsics.__name__
        if library.is_own(target) or is_step or not callable(target):
            continue
        for makers, operand in itertools.product(calls_of(target, rule), operands):
            if found := fault(target, makers, operand, is_constant):
                yield library.describe(target), makers.index(None), operand, found


@pytest.mark.parametrize(
    ("operands", "is_constant"),
    [
        ((Anything(), Fraction(1), np.ma.array([1.0, 2.0], mask=[True, False])), False),
        ((Fraction(1), frozenset({1})), True),
    ],
    ids=["objects", "constants"],
)
@pytest.mark.slow
def test_a_call_is_refused_or_has_cpythons_outcome(operands, is_constant):
    assert len(RULES) > 500
    assert list(faults(operands, is_constant)) == []
