"""The operations of the loop IR's expressions. `ops` has their constructors."""

from enum import StrEnum, auto


class Op(StrEnum):
    # Leaves.
    CONST = auto()
    TEMP = auto()

    # Arithmetic. SUM is a linear form of i64, and WIDE_REM is a * b % m with a product of 128 bits.
    ADD = auto()
    SUB = auto()
    MUL = auto()
    DIV = auto()
    NEG = auto()
    SUM = auto()
    QUOT = auto()
    REM = auto()
    WIDE_REM = auto()
    MIN = auto()
    MAX = auto()
    OVERFLOWS = auto()

    # Bits and tests. SPREAD gives all ones for a test that holds.
    AND = auto()
    OR = auto()
    XOR = auto()
    NOT = auto()
    SHL = auto()
    SHR = auto()
    LT = auto()
    LE = auto()
    EQ = auto()
    SELECT = auto()
    SPREAD = auto()

    # Exact operations on floats, which processors have.
    ABS = auto()
    SQRT = auto()
    FLOOR = auto()
    CEIL = auto()
    TRUNC = auto()
    RINT = auto()
    COPYSIGN = auto()

    # Calls of the math library, of the C library, and of a pure function of the loop IR.
    # PYTHON_MATH calls the C library as `math` does, and becomes MATH if its loop is vectorised.
    MATH = auto()
    PYTHON_MATH = auto()
    LIBM = auto()
    APPLY = auto()

    # Casts, addresses and facts. ELEMENT is an address in a kernel: a buffer and its subscripts.
    CONVERT = auto()
    REINTERPRET = auto()
    OFFSET = auto()
    ELEMENT = auto()
    OVERLAPS = auto()
    ANCHOR = auto()
    ASSUME = auto()

    # One value from all the lanes of a vector loop.
    ANY = auto()
    FIRST = auto()
    FOLD = auto()

    # In a vector loop, what the lane before has.
    PREVIOUS = auto()


ACROSS_LANES = (Op.ANY, Op.FIRST, Op.FOLD)
# In instructions, roughly, where that is not 1. Address arithmetic is taken to be free.
COSTS = dict.fromkeys((Op.CONST, Op.TEMP, Op.SUM, Op.OFFSET, Op.ELEMENT, Op.ANCHOR, Op.ASSUME), 0)
COSTS |= {Op.MATH: 25, Op.APPLY: 40, Op.LIBM: 60, Op.DIV: 6, Op.SQRT: 8, Op.QUOT: 15, Op.REM: 15}
COSTS[Op.PYTHON_MATH] = COSTS[Op.MATH]
