"""From a graph, or its loops, to a callable."""


class MachineFunction:
    """The class of compiled functions, which can be tested for without loading LLVM."""

    takes_tables = True  # a dispatch table may call its machine code directly
