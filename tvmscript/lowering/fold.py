"""Constant folding, and dropping steps whose results nothing needs.

A tensor with one value throughout becomes a literal in its readers. Other constants, and all that
follows from weights, are computed once by the load function, so code never depends on their values.
"""

from tvmscript import ir, loops
from tvmscript.loops import Nest
from tvmscript.lowering.graph import Graph, Step, reads, writes


def fold_constants(graph: Graph) -> Graph:
    literals: dict[ir.Buffer, ir.PrimExpr] = {}

    def literal(node: ir.Node) -> ir.Node | None:
        return literals.get(node.buffer) if isinstance(node, ir.BufferLoad) else None

    steps: list[Step] = []
    for step in graph.steps:
        if isinstance(step, Nest):
            if not literals.keys().isdisjoint(reads(step)):
                step = loops.simplify(step.rewrite(literal))
            if isinstance(step.value, (ir.IntImm, ir.FloatImm)):
                literals[step.output] = step.value
        steps.append(step)
    return _drop_dead_steps(graph.with_steps(steps))


def _drop_dead_steps(graph: Graph) -> Graph:
    needed = set(graph.outputs)
    live = []
    for step in reversed(graph.steps):
        # A user's function may assert, so one that writes nothing still runs.
        if not writes(step) or not needed.isdisjoint(writes(step)):
            needed.update(reads(step))
            live.append(step)
    return graph.with_steps(reversed(live))
