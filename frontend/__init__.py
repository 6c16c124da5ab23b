"""A just-in-time compiler for plain Python and NumPy."""

from anfjit._jit import jit
from anfjit.backends.native.runtime.settings import set_num_threads
from anfjit.ir.errors import CompileError, FallbackWarning

__all__ = ["CompileError", "FallbackWarning", "jit", "set_num_threads"]
