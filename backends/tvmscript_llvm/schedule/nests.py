"""Choosing the schedule of one nest."""

from collections.abc import Sequence

from tvmscript import ir, loops
from tvmscript.loops import Nest
from tvmscript_llvm.native import Machine
from tvmscript_llvm.schedule import forms
from tvmscript_llvm.schedule.conditions import by_source
from tvmscript_llvm.schedule.packing import find_packed, pack
from tvmscript_llvm.schedule.product import product
from tvmscript_llvm.schedule.sweep import sweep


def schedule_nest(
    nest: Nest, machine: Machine, *, parallel: bool = True, upcoming: Sequence[ir.BufferLoad] = ()
) -> ir.Body:
    """Loops for a nest, over flat views of its buffers. `upcoming` is as for `sweep`."""
    if any(ir.static(axis.extent) == 0 for axis in nest.axes):
        return ()
    views: dict[ir.Buffer, ir.Buffer] = {}

    def flat_view(buffer: ir.Buffer) -> ir.Buffer:
        if len(buffer.shape) == 1:
            return buffer
        flat = ir.Buffer(
            f"{buffer.name}_flat", (ir.product(buffer.shape),), buffer.dtype, buffer.scope
        )
        return views.setdefault(buffer, flat)

    if (packed := find_packed(nest, machine)) is not None:
        body = product(nest, packed, flat_view, machine, parallel=parallel)
    elif (packing := pack(nest, machine)) is not None:
        return (
            ir.AllocBuffer(packing.panels.output),
            *schedule_nest(packing.panels, machine, parallel=parallel),
            *schedule_nest(packing.product, machine, parallel=parallel),
        )
    else:
        ahead = [flat_view(start.buffer)[loops.offset(start)] for start in upcoming]
        flat = [loops.flatten(part, flat_view) for part in by_source(nest)]
        body = tuple(
            s for part in flat for s in sweep(part, machine, parallel=parallel, upcoming=ahead)
        )
    return (*(ir.DeclBuffer(owner, forms.ZERO, view) for owner, view in views.items()), *body)
