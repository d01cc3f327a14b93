"""Compiled functions as Python calls them, whichever backend made them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from tvmscript import ir
from tvmscript.diagnostics import did_you_mean
from tvmscript.lowering import Entry, Program
from tvmscript.runtime.arguments import Arguments
from tvmscript.runtime.arrays import Array, allocate, compact_copy, is_compact, numpy_dtype

Native = Mapping[str, Callable[..., object]]
"""What a backend builds: each public function of a lowered module, taking arrays and numbers."""


class CompiledFunction:
    """A Relax function returns fresh arrays, or tuples of them. A TIR one writes its arguments."""

    def __init__(self, entry: Entry, native: Native, params: Mapping[str, Array]) -> None:
        self._entry = entry
        self._run = native[entry.run.name]
        self._constants = _load(entry, native, params)
        # Each call in flight has a workspace to itself; keeping it spares the next its page faults.
        self._idle_workspaces: list[Array] = []

    def __call__(self, *args: object) -> Any:
        graph = self._entry.graph
        call = Arguments(graph, args)
        values: dict[Any, object] = {**call.scalars, **call.arrays, **self._constants}
        if graph.result is not None:
            for buffer in graph.outputs:
                values[buffer] = allocate(_shape(buffer, call), numpy_dtype(buffer.dtype))
        workspace = None
        if (scratch := self._entry.workspace) is not None:
            (size,) = _shape(scratch, call)
            workspace = self._take_workspace(size)
            values[scratch] = workspace[:size]
        self._run(*[values[param] for param in self._entry.run.params])
        if workspace is not None:
            self._idle_workspaces.append(workspace)
        return None if graph.result is None else _result(graph.result, values, call)

    def _take_workspace(self, size: int) -> Array:
        try:
            if (workspace := self._idle_workspaces.pop()).size >= size:
                return workspace
        except IndexError:
            pass
        return allocate((size,), np.dtype(np.uint8))

    def __repr__(self) -> str:
        graph = self._entry.graph
        return f"<compiled {graph.name}({', '.join(each.name for each in graph.parameters)})>"


def _shape(buffer: ir.Buffer, call: Arguments) -> tuple[int, ...]:
    shape = tuple(map(call.size, buffer.shape))
    if min(shape, default=0) < 0:
        raise ValueError(f"these arguments give `{buffer.name}` the impossible shape {shape}")
    return shape


def _result(result: ir.Expr, values: Mapping[Any, object], call: Arguments) -> object:
    match result:
        case ir.Tuple(parts) | ir.ShapeExpr(parts):
            return tuple(_result(part, values, call) for part in parts)
        case ir.FloatImm(number):
            return number
        case ir.PrimExpr() if result not in values:
            return call.size(result)
    return values[result]


def _load(entry: Entry, native: Native, params: Mapping[str, Array]) -> dict[ir.Buffer, Array]:
    """The constants of a function: copies of its weights, and what its load function makes."""
    arrays: dict[ir.Buffer, Array] = {}
    for buffer in (*entry.constants, *(() if entry.load is None else entry.load.params)):
        assert isinstance(buffer, ir.Buffer)
        if buffer in arrays:
            continue
        shape = tuple(ir.static(size) or 0 for size in buffer.shape)
        dtype, source = numpy_dtype(buffer.dtype), entry.graph.weights.get(buffer)
        if source is None:
            arrays[buffer] = allocate(shape, dtype)
            continue
        weight = (
            params[source] if isinstance(source, str) else np.ndarray(shape, dtype, source.data)
        )
        kept = buffer in entry.constants
        arrays[buffer] = compact_copy(weight) if kept or not is_compact(weight) else weight
    if entry.load is not None:
        native[entry.load.name](*(arrays[p] for p in entry.load.params if isinstance(p, ir.Buffer)))
    return {buffer: arrays[buffer] for buffer in entry.constants}


class CompiledModule(Mapping[str, CompiledFunction]):
    """The public functions of a compiled script, by name."""

    def __init__(self, program: Program, native: Native, params: Mapping[str, Array]) -> None:
        self._functions = {
            name: CompiledFunction(entry, native, params) for name, entry in program.entries.items()
        }

    def __getitem__(self, name: str) -> CompiledFunction:
        if name not in self._functions:
            advice = did_you_mean(str(name), self._functions) or f"it has {list(self._functions)}"
            raise KeyError(f"the module has no public function `{name}`; {advice}")
        return self._functions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)
