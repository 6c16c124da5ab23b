"""Each rewriting pass, from text to text."""

import pytest

from anfjit.passes.catalog import GRAPH_PASSES
from support.passes import check_pass

PARAMETERS = "%x: f64, %n: int, %a: f64[4], %z: c128"


def check(name, before, after=None):
    texts = (f"graph f({PARAMETERS}) {{ {body} }}" for body in (before, after or before))
    check_pass(GRAPH_PASSES[name], *texts)


def loop(body):
    region = f"region body(%i) {{ {body}; return %go }}"
    return f"%go = make_tuple(True); %l = for_range(0, %n, 1, {region}); return None"


def test_inline_replaces_a_call_by_its_body():
    check_pass(
        GRAPH_PASSES["inline"],
        "graph f(%x: f64) { %y = @g(%x); return %y }\ngraph g(%v) { %w = negative(%v); return %w }",
        "graph f(%x: f64) { %y = negative(%x); return %y }",
    )


def test_constants_fold():
    check("constant_fold", "%c = add(1.5, 2.0); return %c", "return 3.5")


@pytest.mark.parametrize(
    "body", ["%y = multiply(%x, 1)", "%y = subtract(%x, 0)", "%w = negative(%x); %y = negative(%w)"]
)
def test_an_identity_that_keeps_every_bit_fires(body):
    check("simplify", f"{body}; return %y", f"{body.rpartition(';')[0]}; return %x".lstrip("; "))


@pytest.mark.parametrize(
    "call",
    ["add(%x, 0)", "subtract(%x, -0.0)", "multiply(%z, 1)", "divide(%x, 3.0)", "multiply(%a, 1)"],
)
def test_an_identity_that_could_be_noticed_does_not_fire(call):
    check("simplify", f"%y = {call}; return %y")


def test_cse_shares_equal_loads():
    check(
        "cse",
        "%p = load(%a, 0); %q = load(%a, 0); %y = add(%p, %q); return %y",
        "%p = load(%a, 0); %y = add(%p, %p); return %y",
    )


def test_cse_stops_at_a_write():
    check("cse", "%p = load(%a, 0); %s = store(%a, %x, 0); %q = load(%a, 0); return %q")


def test_dce_removes_only_what_has_no_effect():
    kept = "%p = load(%a, %n); %s = store(%a, %x, 0); return %x"
    check("dce", f"%y = negative(%x); {kept}", kept)


def test_licm_hoists_an_invariant():
    store = "%s = store(%a, %y, %i)"
    check(
        "licm",
        loop(f"%y = negative(%x); {store}"),
        loop(store).replace("%l =", "%y = negative(%x); %l ="),
    )


@pytest.mark.parametrize("body", ["%y = load(%a, 0); %s = store(%a, %y, %i)", "%y = load(%a, %n)"])
def test_licm_leaves_what_is_overwritten_or_may_raise(body):
    check("licm", loop(body))
