"""LLVM IR text from scheduled TIR."""

from tvmscript_llvm.codegen.module import Code, generate
from tvmscript_llvm.codegen.routines import CONSTANTS, IDLE_WORKSPACE
from tvmscript_llvm.codegen.unit import Failure

__all__ = ["CONSTANTS", "IDLE_WORKSPACE", "Code", "Failure", "generate"]
