"""Running generated code inside Python."""

from tvmscript_llvm.embedding.bridge import runtime_addresses
from tvmscript_llvm.embedding.kernels import wrap_kernels
from tvmscript_llvm.embedding.linked import LinkedModule

__all__ = ["LinkedModule", "runtime_addresses", "wrap_kernels"]
