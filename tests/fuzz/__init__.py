"""Differential testing: random programs, run by CPython and by both back ends."""
