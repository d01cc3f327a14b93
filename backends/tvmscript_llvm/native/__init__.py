"""What generated code stands on: the CPU, the JIT, the thread pool and vector routines."""

from .half import conversion
from .jit import Library, assembly, module_header, permanent_library
from .machine import Machine, describe_machine
from .math import MATH_FUNCTIONS, math_function
from .pool import PARALLEL_FOR, PARALLEL_FOR_DECLARATION
from .routine import Routine
from .runtime import (
    DTYPE_CODES,
    EMBEDDER_DECLARATIONS,
    NUMPY_SCALAR,
    STAND_IN,
    TypeIndex,
    dtype_word,
    runtime_ir,
    runtime_signatures,
    text_constant,
)

__all__ = [
    "DTYPE_CODES",
    "EMBEDDER_DECLARATIONS",
    "MATH_FUNCTIONS",
    "NUMPY_SCALAR",
    "PARALLEL_FOR",
    "PARALLEL_FOR_DECLARATION",
    "STAND_IN",
    "Library",
    "Machine",
    "Routine",
    "TypeIndex",
    "assembly",
    "conversion",
    "describe_machine",
    "dtype_word",
    "math_function",
    "module_header",
    "permanent_library",
    "runtime_ir",
    "runtime_signatures",
    "text_constant",
]
