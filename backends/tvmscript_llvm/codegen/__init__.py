"""LLVM IR text from scheduled TIR."""

from tvmscript_llvm.codegen.module import Code, generate
from tvmscript_llvm.codegen.unit import Failure

__all__ = ["Code", "Failure", "generate"]
