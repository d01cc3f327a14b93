"""The built-in operators, one family a module. The registry imports this on first use.

`define.py` shows how an operator is written.
"""

from tvmscript.operators import (  # noqa: F401 (importing a family registers it)
    abi,
    activations,
    attention,
    binary,
    boxes,
    broadcasting,
    calls,
    convolution,
    creation,
    devices,
    effects,
    einsum,
    gathering,
    gradients,
    grids,
    inspection,
    intrinsics,
    joining,
    layout,
    linear_algebra,
    losses,
    machine,
    manipulation,
    memory,
    normalization,
    padding,
    pooling,
    quantization,
    regions,
    resizing,
    scans,
    scattering,
    searching,
    slicing,
    sorting,
    statistics,
    suppression,
    ternary,
    unary,
    unique,
)

__all__: list[str] = []
