"""What generated code stands on: the CPU, the JIT, the thread pool and vector routines."""

from .jit import Library, assembly, module_header
from .machine import Machine, describe_machine
from .pool import PARALLEL_FOR, PARALLEL_FOR_DECLARATION

__all__ = [
    "PARALLEL_FOR",
    "PARALLEL_FOR_DECLARATION",
    "Library",
    "Machine",
    "assembly",
    "describe_machine",
    "module_header",
]
