"""What the scheduler and the code generator agree on about vectorised and parallel loops."""

from collections.abc import Iterable

from tvmscript import ir
from tvmscript.ir import dtypes
from tvmscript.loops import is_plain
from tvmscript_llvm.native import Machine

LANES = "llvm.lanes"
"""A vectorised loop's attribute: how many iterations run at once, if not one register's worth."""
PREFETCH = "llvm.prefetch"
"""A loop's attribute: elements to fetch into the cache at each step. They need not exist."""
WORTH_SHARING = "llvm.worth_sharing"
"""A parallel loop's attribute: a condition without which one thread runs it all."""

_MOST_LANES = 256


def register_lanes(held: Iterable[str], machine: Machine) -> int:
    """How many lanes fit in a register for all of these dtypes. 16-bit floats are held as 32."""
    widths = (max(dtypes.bits(dtype), 32 if dtypes.is_float(dtype) else 8) for dtype in held)
    return max(1, machine.vector_bits // max(widths, default=32))


def lanes_for(loop: ir.For, machine: Machine) -> int:
    """How many iterations of a vectorised loop run at once."""
    asked = loop.attrs.get(LANES)
    if isinstance(asked, int) and 0 < asked <= _MOST_LANES:
        return asked
    return register_lanes((buffer.dtype for buffer in ir.find(loop.body, ir.Buffer)), machine)


def can_vectorise(loop: ir.For) -> bool:
    """Whether lanes can go through a loop's body in step, each storing to a place of its own."""
    varying = {loop.var}
    for part in ir.find(loop.body, ir.Stmt):
        match part:
            case ir.Bind(value, var) if ir.uses(value, varying):
                varying.add(var)
            case ir.Bind() | ir.IfThenElse():
                pass
            case ir.BufferStore(indices=indices) if ir.uses(indices, varying):
                pass
            case ir.For(kind=ir.LoopKind.SERIAL | ir.LoopKind.UNROLLED) if not ir.uses(
                (part.start, part.extent, part.step), varying
            ):
                pass
            case _:
                return False
    return loop.step is None and is_plain(loop)
