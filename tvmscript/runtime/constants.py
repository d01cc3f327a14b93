"""Making a program's constants from its weights, once, when it is loaded."""

from collections.abc import Callable, Mapping

import numpy as np

from tvmscript import ir
from tvmscript.lowering import Segment
from tvmscript.runtime.arrays import Array, allocate, compact_copy, is_compact, numpy_dtype

Kernels = Mapping[str, Callable[..., object]]
"""What a backend builds: each public function of a lowered module, taking arrays and numbers."""


def load_constants(segment: Segment, kernels: Kernels, params: Mapping[str, Array]) -> list[Array]:
    """An array for each of a segment's constants."""

    def array(buffer: ir.Buffer) -> Array:
        shape = tuple(ir.static(size) or 0 for size in buffer.shape)
        dtype, source = numpy_dtype(buffer.dtype), segment.weights.get(buffer)
        if source is None:
            return allocate(shape, dtype)
        weight = (
            params[source] if isinstance(source, str) else np.ndarray(shape, dtype, source.data)
        )
        is_kept = buffer in segment.constants
        return compact_copy(weight) if is_kept or not is_compact(weight) else weight

    constants = {buffer: array(buffer) for buffer in segment.constants}
    if segment.load is not None:
        buffers = ir.find(segment.load.params, ir.Buffer)
        kernels[segment.load.name](*(constants[b] if b in constants else array(b) for b in buffers))
    return list(constants.values())
