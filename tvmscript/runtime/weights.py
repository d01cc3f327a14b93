"""Checking the arrays in `params` against the parameters that they are to replace."""

from collections.abc import Mapping

from tvmscript import ir
from tvmscript.diagnostics import did_you_mean
from tvmscript.lowering import public_functions
from tvmscript.runtime.arrays import Array, as_array


def read_params(module: ir.IRModule, params: Mapping[str, object] | None) -> dict[str, Array]:
    """`params` as arrays, once each is seen to suit the Relax parameters of its name."""
    declared: dict[str, list[ir.Type]] = {}
    for function in public_functions(module).values():
        for param in function.params if isinstance(function, ir.Function) else ():
            declared.setdefault(param.name, []).append(ir.type_of(param))
    arrays = {}
    for name, value in (params or {}).items():
        if name not in declared:
            advice = did_you_mean(str(name), declared)
            problem = f"no public Relax function has a parameter `{name}`"
            raise ValueError(problem if advice is None else f"{problem}; {advice}")
        arrays[name] = as_array(value, f"`{name}`")
        for ty in declared[name]:
            _check(name, ty, arrays[name])
    return arrays


def type_of_array(array: Array) -> ir.TensorType:
    return ir.TensorType(tuple(map(ir.scalar, array.shape)), array.dtype.name)


def _check(name: str, ty: ir.Type, array: Array) -> None:
    def problem() -> str:  # Only when needed, since the printer is slow to import.
        given = f"shape {array.shape} and dtype {array.dtype}"
        return f"`{name}` should be {ty.script()}, but has {given}"

    if not isinstance(ty, ir.TensorType) or array.dtype.name not in ir.dtypes.NUMERIC:
        raise TypeError(problem())
    if ty.dtype not in (None, array.dtype.name):
        raise TypeError(problem())
    sizes = zip(ty.shape or (), array.shape, strict=False)
    if ty.ndim not in (-1, array.ndim) or any(ir.static(s) not in (None, n) for s, n in sizes):
        raise ValueError(problem())
