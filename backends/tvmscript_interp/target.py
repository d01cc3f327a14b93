"""The `interp` target kind, and the function through which the core reaches this backend."""

from collections.abc import Mapping

from tvmscript import Target, ir, register_global_func, register_target_kind
from tvmscript.runtime import Array, CompiledModule


def register() -> None:
    """Add the target kind and its function to the registries."""
    register_target_kind("interp").set_default_device_type(1).set_default_keys(["cpu"])
    register_global_func("target.interpret.interp", _interpret)


def _interpret(module: ir.IRModule, target: Target, weights: Mapping[str, Array]) -> CompiledModule:
    from tvmscript_interp.relax import Interpreter

    return CompiledModule(Interpreter(module).entries(weights))
