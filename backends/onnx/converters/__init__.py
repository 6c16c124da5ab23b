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
from anfjit.backends.onnx.converters.operators import converter_of
from anfjit.backends.onnx.converters.table import CONVERTERS

__all__ = ["CONVERTERS", "converter_of"]
