"""What generated code stands on: the CPU, the JIT, the thread pool and vector routines."""

from .half import conversion
from .jit import Library, assembly, compile_object, module_header, object_file, permanent_library
from .machine import Machine, describe_machine
from .math import MATH_FUNCTIONS, math_function
from .pool import PARALLEL_FOR, PARALLEL_FOR_DECLARATION, pool_ir
from .reuse import ObjectCode, code_key, reusing_support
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
    "ObjectCode",
    "Routine",
    "TypeIndex",
    "assembly",
    "code_key",
    "compile_object",
    "conversion",
    "describe_machine",
    "dtype_word",
    "math_function",
    "module_header",
    "object_file",
    "permanent_library",
    "pool_ir",
    "refusal",
    "reusing_support",
    "runtime_ir",
    "runtime_signatures",
    "text_constant",
    "with_texts",
]
