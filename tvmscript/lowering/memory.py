"""Placing buffers in one arena, so that those which are never live together share memory."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from tvmscript import ir, loops
from tvmscript.arith import Truth
from tvmscript.lowering.kernels import Kernel

ALIGNMENT = 64
"""Each buffer starts on a cache line, which also suits every vector width."""

Lifetimes = Mapping[ir.Buffer, tuple[int, int]]
"""The places of the first and the last kernel that use each buffer."""


class Arena(NamedTuple):
    """A buffer of bytes, and the byte at which each of its tenants starts."""

    buffer: ir.Buffer
    offsets: dict[ir.Buffer, ir.PrimExpr]


def lifetimes(kernels: Sequence[Kernel], external: Collection[ir.Buffer]) -> Lifetimes:
    """When each buffer that passes between kernels is live."""
    live: dict[ir.Buffer, tuple[int, int]] = {}
    for place, kernel in enumerate(kernels):
        for buffer in (*kernel.inputs, *kernel.outputs):
            if buffer not in external:
                live[buffer] = (live.get(buffer, (place, place))[0], place)
    return live


def plan(name: str, live: Lifetimes) -> Arena:
    """Pack the buffers of constant size tightly, and the others in slots after them."""
    analyzer = loops.analyzer_for(live)
    sizes = {}
    for buffer in live:
        exact = ir.product(buffer.shape) * ir.dtypes.size_of(buffer.dtype)
        sizes[buffer] = analyzer.simplify((exact + (ALIGNMENT - 1)) // ALIGNMENT * ALIGNMENT)
    constant = {b: size.value for b, size in sizes.items() if isinstance(size, ir.IntImm)}
    starts = _pack(constant, live)
    offsets = {buffer: ir.scalar(start) for buffer, start in starts.items()}
    end = ir.scalar(max((starts[buffer] + size for buffer, size in constant.items()), default=0))

    slots: list[_Slot] = []
    for buffer in (buffer for buffer in live if buffer not in constant):
        first, last = live[buffer]
        for slot in slots:
            if slot.busy_until < first and analyzer.prove(sizes[buffer] <= slot.size) is Truth.YES:
                break
        else:
            slots.append(slot := _Slot(end, sizes[buffer]))
            end = analyzer.simplify(end + slot.size)
        offsets[buffer], slot.busy_until = slot.start, last
    return Arena(ir.Buffer(name, (end,), "uint8"), offsets)


class _Slot:
    def __init__(self, start: ir.PrimExpr, size: ir.PrimExpr) -> None:
        self.start = start
        self.size = size
        self.busy_until = -1


def _pack(sizes: Mapping[ir.Buffer, int], live: Lifetimes) -> dict[ir.Buffer, int]:
    """Largest first, each in the lowest gap that is free for all of its life."""
    starts: dict[ir.Buffer, int] = {}
    occupied: dict[int, set[tuple[int, int]]] = {}
    for buffer in sorted(sizes, key=lambda buffer: -sizes[buffer]):
        first, last = live[buffer]
        moments = [occupied.setdefault(moment, set()) for moment in range(first, last + 1)]
        start = 0
        for low, high in sorted(set().union(*moments)):
            if start + sizes[buffer] <= low:
                break
            start = max(start, high)
        starts[buffer] = start
        for moment in moments:
            moment.add((start, start + sizes[buffer]))
    return starts
