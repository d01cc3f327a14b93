"""From LLVM IR text to assembly, to an object file, or to code that this process can call."""

import ctypes
import functools
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import llvmlite.binding as llvm

from .machine import Machine, describe_machine
from .pool import PARALLEL_FOR, pool_ir
from .probe import initialize, target_machine
from .reuse import ObjectCode, support_object

_POOL_LOCK = threading.Lock()


def module_header(machine: Machine) -> str:
    """The `target` lines that make IR a whole module for the machine."""
    layout = target_machine(machine.triple, machine.cpu, machine.features).target_data
    return f'target datalayout = "{layout}"\ntarget triple = "{machine.triple}"\n'


def assembly(ir: str, machine: Machine) -> str:
    """The assembly of IR that has no `target` lines."""
    with _optimized(ir, machine) as (module, generator):
        return str(generator.emit_assembly(module))


def object_file(modules: Sequence[str], machine: Machine, exports: Sequence[str]) -> bytes:
    """Modules with no `target` lines as one object file. It shows `exports` and weak symbols."""
    generator = target_machine(machine.triple, machine.cpu, machine.features)
    first, *others = (module_header(machine) + text for text in modules)
    with llvm.create_context() as context, llvm.parse_assembly(first, context) as module:
        for other in others:
            module.link_in(llvm.parse_assembly(other, context))
        for value in (*module.functions, *module.global_variables):
            is_shown = value.linkage == llvm.Linkage.external and not value.is_declaration
            if is_shown and value.name not in exports:
                value.linkage = llvm.Linkage.internal
        module.verify()
        _optimize(module, generator)
        return bytes(generator.emit_object(module))


def compile_object(ir: str, machine: Machine) -> ObjectCode:
    """IR with no `target` lines, compiled for a `Library`."""
    _require_runnable(machine)
    with _optimized(ir, machine) as (module, generator):
        calls = _external_functions(module)
        return ObjectCode(generator.emit_object(module), calls)


class Library:
    """IR with no `target` lines, or its object code, loaded. It lives as long as this object.

    The IR may call the thread pool, `imports` and any function that the process exports. Raises
    `ValueError` if this CPU cannot run the machine's code or a called function exists nowhere,
    and `RuntimeError` for invalid IR.
    """

    def __init__(
        self,
        code: str | ObjectCode,
        machine: Machine,
        symbols: Sequence[str],
        imports: Mapping[str, int] | None = None,
    ) -> None:
        _require_runnable(machine)
        data, calls = compile_object(code, machine) if isinstance(code, str) else code
        builder = llvm.JITLibraryBuilder().add_object_img(data)
        for name in calls:
            if name == PARALLEL_FOR:
                builder.import_symbol(name, _pool_address())
            elif imports and name in imports:
                builder.import_symbol(name, imports[name])
            elif not _process_exports(name):
                raise ValueError(f"the external function '{name}' is not in this process")
        self._code = _link(builder, symbols)

    def address(self, symbol: str) -> int:
        """The address of one of the symbols that the library was asked for."""
        return int(self._code[symbol])


def permanent_library(
    ir: str, machine: Machine, symbols: Sequence[str], imports: Mapping[str, int] | None = None
) -> Library:
    """A library that stays loaded until the process is gone."""
    library = Library(support_object(ir, machine, compile_object), machine, symbols, imports)
    library._code.detach()
    return library


def _require_runnable(machine: Machine) -> None:
    if not machine.runs_here():
        raise ValueError(
            f"code for the CPU '{machine.cpu}' on '{machine.triple}' cannot run on this "
            "machine, but `tvmscript.export` and `tvmscript build` can write it to a file"
        )


@contextmanager
def _parsed(ir: str, machine: Machine) -> Iterator[llvm.ModuleRef]:
    # LLVM frees types and constants only with their context, so each module has its own.
    text = module_header(machine) + ir
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.verify()
        yield module


@contextmanager
def _optimized(ir: str, machine: Machine) -> Iterator[tuple[llvm.ModuleRef, llvm.TargetMachine]]:
    """The module after the few passes that vectorised IR needs, and its code generator."""
    generator = target_machine(machine.triple, machine.cpu, machine.features)
    with _parsed(ir, machine) as module:
        _optimize(module, generator)
        yield module, generator


def _optimize(module: llvm.ModuleRef, generator: llvm.TargetMachine) -> None:
    with llvm.create_pass_builder(generator, llvm.create_pipeline_tuning_options(3)) as builder:
        _passes().run(module, builder)


@functools.cache
def _passes() -> llvm.ModulePassManager:
    # llvmlite never frees a pass manager, so one serves all modules. It runs one at a time.
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    return passes


def _external_functions(module: llvm.ModuleRef) -> list[str]:
    names = [function.name for function in module.functions if function.is_declaration]
    return [name for name in names if not name.startswith("llvm.")]


def _process_exports(name: str) -> bool:
    try:
        ctypes.CDLL(None)[name]
    except AttributeError:
        return False
    return True


def _link(builder: llvm.JITLibraryBuilder, symbols: Sequence[str]) -> llvm.ResourceTracker:
    initialize()
    builder.add_current_process()
    for symbol in symbols:
        builder.export_symbol(symbol)
    # The result keeps its engine alive, and an engine of its own leaves nothing behind.
    # JITLink keeps an object's sections together, which the small code model relies on.
    return builder.link(llvm.create_lljit_compiler(use_jit_link=True), "library")


def _pool_address() -> int:
    with _POOL_LOCK:
        return _load_pool()


@functools.cache
def _load_pool() -> int:
    host = describe_machine()
    code = support_object(pool_ir(host), host, _compile_pool).data
    pool = _link(llvm.JITLibraryBuilder().add_object_img(code), [PARALLEL_FOR])
    pool.detach()  # Workers run this code until the process is gone, so it is never unloaded.
    return int(pool[PARALLEL_FOR])


def _compile_pool(ir: str, host: Machine) -> ObjectCode:
    # The pool waits on memory, not on instructions, so the fastest code generator will do.
    generator = target_machine(host.triple, host.cpu, host.features, level=0)
    with _parsed(ir, host) as module:
        return ObjectCode(generator.emit_object(module), _external_functions(module))
