"""The operators of native GPU TIRx. The registry imports this only when one is asked for.

Each has the attribute "build": `build(args, kwargs, span)` checks a call and gives its node.
"""

from tvmscript.operators.native import device, ptx, tiles  # noqa: F401 (importing registers)

__all__: list[str] = []
