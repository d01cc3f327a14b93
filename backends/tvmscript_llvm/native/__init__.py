"""What generated code stands on: the CPU, the JIT, the thread pool and vector routines."""

from .half import conversion
from .jit import Library, assembly, module_header, object_file, permanent_library
from .machine import Machine, describe_machine
from .math import MATH_FUNCTIONS, math_function
from .pool import PARALLEL_FOR, PARALLEL_FOR_DECLARATION, pool_ir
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
    with_texts,
)
from .trial import refusal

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
    "object_file",
    "permanent_library",
    "pool_ir",
    "refusal",
    "runtime_ir",
    "runtime_signatures",
    "text_constant",
    "with_texts",
]
