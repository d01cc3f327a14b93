"""Writing a nest as TIR loops, which `recognise` reads back as the same nest."""

from collections.abc import Sequence
from dataclasses import replace

from tvmscript import ir
from tvmscript.compute.nest import Axis, Nest, Reduction


def loop_over(
    axes: Sequence[Axis], body: ir.Body, kind: ir.LoopKind = ir.LoopKind.SERIAL
) -> ir.Body:
    """`body` inside a loop for each axis, the first one outermost."""
    for axis in reversed(axes):
        body = (ir.For(ir.scalar(0), axis.extent, axis.var, body, kind),)
    return body


def store(element: ir.BufferLoad, value: ir.PrimExpr) -> ir.BufferStore:
    return ir.BufferStore(element.buffer, element.indices, value)


def render(nest: Nest) -> ir.Stmt:
    """One statement that does what a nest does."""
    reduction = nest.reduction
    body: ir.Body
    if reduction is None:
        body = (store(nest.target, nest.value),)
    else:
        total = ir.Buffer("total", (), reduction.result.dtype, "local")[()]
        value = ir.substitute(nest.value, {reduction.result: total})
        body = (
            ir.AllocBuffer(total.buffer),
            *_reduce(nest, reduction, total),
            store(nest.target, value),
        )
    (statement,) = loop_over(nest.axes or (Axis(ir.PrimVar("once"), ir.scalar(1)),), body)
    return replace(statement, span=nest.span)


def _reduce(nest: Nest, reduction: Reduction, total: ir.BufferLoad) -> ir.Body:
    first = store(total, reduction.initial)
    update = store(total, reduction.combiner.combine(total, reduction.term))
    if reduction.ordered:
        return (first, *loop_over(reduction.axes, (update,)))
    # A block's reduce axes are what allows the terms to be reordered.
    spatial = (axis for axis in nest.axes if ir.uses(update, [axis.var]))
    axes = (
        *(_block_axis(ir.AxisKind.SPATIAL, axis) for axis in spatial),
        *(_block_axis(ir.AxisKind.REDUCE, axis) for axis in reduction.axes),
    )
    update = ir.substitute(update, {axis.value: axis.var for axis in axes})
    block = ir.Block(reduction.combiner.value, axes, body=(update,))
    return (first, *loop_over(reduction.axes, (block,)))


def _block_axis(kind: ir.AxisKind, axis: Axis) -> ir.BlockAxis:
    domain = ir.Range(ir.scalar(0), axis.extent)
    return ir.BlockAxis(kind, domain, axis.var, ir.PrimVar(f"v_{axis.var.name}"))
