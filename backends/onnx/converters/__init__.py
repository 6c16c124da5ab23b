"""One converter per primitive. Importing this package fills the tables."""

from anfjit.backends.onnx.converters import (  # noqa: F401
    arrays,
    containers,
    control,
    elementwise,
    library,
    products,
    reductions,
    sorting,
    text,
)
from anfjit.backends.onnx.converters.table import CONVERTERS, WHOLE_CALLS

__all__ = ["CONVERTERS", "WHOLE_CALLS"]
