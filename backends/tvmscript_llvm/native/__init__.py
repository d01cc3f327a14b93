"""What generated code stands on: the CPU, the JIT, the thread pool and vector routines."""

from .half import conversion
from .jit import Library, assembly, module_header
from .machine import Machine, describe_machine
from .math import MATH_FUNCTIONS, math_function
from .pool import PARALLEL_FOR, PARALLEL_FOR_DECLARATION
from .routine import Routine

__all__ = [
    "MATH_FUNCTIONS",
    "PARALLEL_FOR",
    "PARALLEL_FOR_DECLARATION",
    "Library",
    "Machine",
    "Routine",
    "assembly",
    "conversion",
    "describe_machine",
    "math_function",
    "module_header",
]
