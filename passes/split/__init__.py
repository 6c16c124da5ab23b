"""Splits a function that cannot be compiled whole between CPython and the compiler.

The *host* is the function's own code, which CPython runs in a frame of its own. Ahead of each loop
or run of array arithmetic it offers the live variables to a *region*: that stretch as a function,
which is compiled whole for their present types. If the region declines, the host goes on into the
stretch as it was written. So no Python code ever runs in the middle of compiled code.
"""
