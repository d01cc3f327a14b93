"""The `llvm` backend: vector code for x86-64 and AArch64 CPUs, on all their cores."""

from tvmscript_llvm.target import register

__all__ = ["register"]
