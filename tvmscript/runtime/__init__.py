"""Running lowered programs from Python: arrays, weights, constants and errors."""

from tvmscript.runtime.arrays import Array, as_array, compact_copy, is_compact, numpy_dtype
from tvmscript.runtime.builtins import register_builtins
from tvmscript.runtime.compiled import CompiledModule
from tvmscript.runtime.constants import Kernels, load_constants
from tvmscript.runtime.errors import exception, placed
from tvmscript.runtime.executor import execute_in_python
from tvmscript.runtime.weights import read_params, type_of_array

__all__ = [
    "Array",
    "CompiledModule",
    "Kernels",
    "as_array",
    "compact_copy",
    "exception",
    "execute_in_python",
    "is_compact",
    "load_constants",
    "numpy_dtype",
    "placed",
    "read_params",
    "register_builtins",
    "type_of_array",
]
