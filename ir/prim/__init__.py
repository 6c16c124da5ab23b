"""The primitives. Those that NumPy has take its names."""

from anfjit.ir.prim.activations import *  # noqa: F403
from anfjit.ir.prim.arithmetic import *  # noqa: F403
from anfjit.ir.prim.arrays import *  # noqa: F403
from anfjit.ir.prim.bits import *  # noqa: F403
from anfjit.ir.prim.collectives import *  # noqa: F403
from anfjit.ir.prim.containers import *  # noqa: F403
from anfjit.ir.prim.control import *  # noqa: F403
from anfjit.ir.prim.conversions import *  # noqa: F403
from anfjit.ir.prim.convolution import *  # noqa: F403
from anfjit.ir.prim.derivatives import *  # noqa: F403
from anfjit.ir.prim.draws import *  # noqa: F403
from anfjit.ir.prim.foreign import *  # noqa: F403
from anfjit.ir.prim.masks import *  # noqa: F403
from anfjit.ir.prim.reductions import *  # noqa: F403
from anfjit.ir.prim.slopes import *  # noqa: F403
from anfjit.ir.prim.sorting import *  # noqa: F403
from anfjit.ir.prim.special import *  # noqa: F403
from anfjit.ir.prim.text import *  # noqa: F403
from anfjit.ir.prim.ufunc_loops import *  # noqa: F403
from anfjit.ir.prim.views import *  # noqa: F403
from anfjit.ir.primitive import Primitive

BY_NAME = {value.name: value for value in list(globals().values()) if isinstance(value, Primitive)}
