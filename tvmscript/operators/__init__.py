"""The built-in operators, one family a module. The registry imports this on first use.

`define.py` shows how an operator is written.
"""

from tvmscript.operators import (  # noqa: F401 (importing a family registers it)
    binary,
    calls,
    convolution,
    intrinsics,
    linear_algebra,
    manipulation,
    normalization,
    pooling,
    statistics,
    unary,
)

__all__: list[str] = []
