"""Running generated code inside Python."""

from tvmscript_llvm.embedding.bridge import runtime_addresses
from tvmscript_llvm.embedding.kernels import load_code, wrap_kernels
from tvmscript_llvm.embedding.linked import LinkedModule, program_constants
from tvmscript_llvm.embedding.loaded import load_library

__all__ = [
    "LinkedModule",
    "load_code",
    "load_library",
    "program_constants",
    "runtime_addresses",
    "wrap_kernels",
]
