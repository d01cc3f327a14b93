"""Loops and shapes whose extents are provably negative."""

from collections.abc import Iterator, Sequence

from tvmscript import ir
from tvmscript.arith import Analyzer, Truth
from tvmscript.diagnostics import Diagnostic, Rule
from tvmscript.relations import show

NEGATIVE_EXTENT = Rule(
    "E0603", "negative-extent", "A size is not negative, and a loop steps towards its stop."
)


def negative_extents(nodes: Sequence[ir.Node], sizes: Sequence[ir.PrimVar]) -> Iterator[Diagnostic]:
    """The faults among a function's nodes. `sizes` are the variables that cannot be negative."""
    analyzer = Analyzer()
    analyzer.assume_size(*sizes)

    def is_negative(extent: ir.PrimExpr) -> bool:
        if isinstance(extent, ir.IntImm):
            return extent.value < 0
        return not isinstance(extent, ir.PrimVar) and analyzer.prove(extent < 0) is Truth.YES

    for node in nodes:
        if isinstance(node, ir.For):
            step = 1 if node.step is None else ir.static(node.step)
            if step and is_negative(node.extent if step > 0 else -node.extent):
                yield _backward_loop(node, step, analyzer)
        elif isinstance(node, (ir.Buffer, ir.LaunchThread)):
            is_buffer = isinstance(node, ir.Buffer)
            extents = node.shape if isinstance(node, ir.Buffer) else (node.extent,)
            for extent in filter(is_negative, extents):
                what = "a buffer's size" if is_buffer else "a number of threads"
                yield NEGATIVE_EXTENT.diagnostic(f"{what} cannot be {show(extent)}", node.span)


def _backward_loop(loop: ir.For, step: int, analyzer: Analyzer) -> Diagnostic:
    start, stop = show(loop.start), show(analyzer.simplify(loop.start + loop.extent))
    advice = f"to count down, give it a step: `range({start}, {stop}, -1)`"
    return NEGATIVE_EXTENT.diagnostic(
        f"`{loop.var.name}` cannot get from {start} to {stop} in steps of {step}",
        loop.span,
        help=advice if step == 1 else None,
    )
