"""The pass that hands a module's parallel loops to its device."""

from __future__ import annotations

from anfjit.ir.loops import statements as st
from anfjit.passes.schedule.device.accesses import Accesses
from anfjit.passes.schedule.device.coherence import Coherence
from anfjit.passes.schedule.device.launches import Launches, leave_products_to_the_host
from anfjit.passes.schedule.prune import prune


def offload(module: st.Module) -> None:
    prune(module)
    entry, *others = module.functions
    program = [entry, *(function for function in others if function.polls)]  # not the helpers
    launching = {own for own in program if Launches(module, own).place(own.body)}
    while callers := {own for own in program if _calls(own, launching)} - launching:
        launching |= callers
    for function in program:
        leave_products_to_the_host(function.body)
    summaries: dict[st.Function, bool] = {}
    for function in program:
        if function is entry or function in launching:
            Coherence(module, Accesses(function, summaries), launching).run()


def _calls(function: st.Function, callees: set[st.Function]) -> bool:
    return any(isinstance(s, st.Call) and s.callee in callees for s in st.walk(function.body))
