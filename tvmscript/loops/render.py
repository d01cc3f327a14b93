"""Writing a nest as TIR loops, which `recognise` reads back as the same nest."""

from collections.abc import Sequence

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
        body = (ir.AllocBuffer(total.buffer), *_reduce(reduction, total), store(nest.target, value))
    (statement,) = loop_over(nest.axes or (Axis(ir.PrimVar("once"), ir.scalar(1)),), body)
    assert isinstance(statement, ir.For)
    return ir.For(statement.start, statement.extent, statement.var, statement.body, span=nest.span)


def _reduce(reduction: Reduction, total: ir.BufferLoad) -> ir.Body:
    first = store(total, reduction.initial)
    update = store(total, reduction.combiner.combine(total, reduction.term))
    if reduction.ordered:
        return (first, *loop_over(reduction.axes, (update,)))
    # A block's reduce axes are what allows the terms to be reordered.
    names = {axis.var: ir.PrimVar(f"v_{axis.var.name}") for axis in reduction.axes}
    axes = tuple(
        ir.BlockAxis(
            ir.AxisKind.REDUCE, ir.Range(ir.scalar(0), axis.extent), axis.var, names[axis.var]
        )
        for axis in reduction.axes
    )
    block = ir.Block(reduction.combiner.value, axes, body=(ir.substitute(update, names),))
    return (first, *loop_over(reduction.axes, (block,)))
