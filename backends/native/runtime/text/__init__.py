"""Routines on strings, which come as the address and the number of their 4-byte code points."""

from anfjit.backends.native.runtime.builder import Module
from anfjit.backends.native.runtime.text import building, floats, searching

_TOPICS = {"building": building, "searching": searching, "floats": floats}


def define(module: Module, topic: str) -> None:
    _TOPICS[topic].define(module)
