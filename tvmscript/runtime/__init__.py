"""Calling compiled code from Python: arguments, weights, results and scratch memory."""

from tvmscript.runtime.arrays import Array, numpy_dtype
from tvmscript.runtime.compiled import CompiledFunction, CompiledModule, Native
from tvmscript.runtime.weights import read_params, type_of_array

__all__ = [
    "Array",
    "CompiledFunction",
    "CompiledModule",
    "Native",
    "numpy_dtype",
    "read_params",
    "type_of_array",
]
