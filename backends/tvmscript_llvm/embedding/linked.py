"""A whole program, host and kernels, as native code in this process."""

import ctypes
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from tvmscript import ir
from tvmscript.lowering import Program, host
from tvmscript.runtime import Array, CompiledModule, Kernels, load_constants
from tvmscript_llvm.codegen import CONSTANTS, IDLE_WORKSPACE, Code
from tvmscript_llvm.embedding.bridge import service
from tvmscript_llvm.embedding.fast_call import python_function
from tvmscript_llvm.embedding.kernels import load_code, wrap_kernels
from tvmscript_llvm.export import Contents, write_export
from tvmscript_llvm.native import Library, Machine

_never_unloaded: list[object] = []


class _Loaded:
    """Code and its constants, which live as long as any of its functions does."""

    def __init__(self, library: Library, constants: list[Array]) -> None:
        self.library = library
        self.constants = constants
        table = (ctypes.c_void_p * len(constants)).from_address(library.address(CONSTANTS))
        table[:] = [array.ctypes.data for array in constants]
        self._idle, self._keep = library.address(IDLE_WORKSPACE), service("keep_workspace")
        self._nothing = (ctypes.c_int64 * 2)()

    def __del__(self) -> None:
        self._keep(self._idle, self._nothing)


class LinkedModule(CompiledModule):
    def __init__(
        self, program: Program, code: Code, machine: Machine, params: Mapping[str, Array]
    ) -> None:
        symbols = [*code.entry_points.values(), *code.routines.values(), CONSTANTS, IDLE_WORKSPACE]
        library = load_code(code, machine, symbols)
        constants = program_constants(program, wrap_kernels(program.module, code, library), params)
        loaded = _Loaded(library, constants)
        self._contents = Contents(program, code, machine, constants)
        if _passes_functions(program):
            _never_unloaded.append(loaded)
        super().__init__(
            {n: python_function(n, library.address(s), loaded) for n, s in code.routines.items()}
        )

    def export(self, path: str | PathLike[str]) -> None:
        write_export(Path(path), self._contents)


def program_constants(
    program: Program, kernels: Kernels, params: Mapping[str, Array]
) -> list[Array]:
    """The constants of all segments, in the order in which generated code lists them."""
    return [a for each in program.segments.values() for a in load_constants(each, kernels, params)]


def _passes_functions(program: Program) -> bool:
    """Whether the program makes function objects, which anyone may then keep."""
    routines = list(program.routines.values())
    results = [block.result for block in ir.find(routines, host.Block)]
    arguments = [call.args for call in ir.find(routines, host.Invoke)]
    return bool(ir.find((results, arguments), host.Closure))
