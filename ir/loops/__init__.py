"""The loop IR: target-neutral scalar code, between graphs and machine code.

Arithmetic is a graph of pure, interned expressions with no fixed place. Statements (memory,
variables, calls, control flow) are ordered and structured, and define the expressions' leaves.
"""

from anfjit.ir.loops import node as node  # loads `ops`, in the order that their cycle needs
