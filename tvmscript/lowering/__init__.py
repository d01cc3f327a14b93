"""From checked IR to a host program and plain TIR: loop nests, folding, fusion, a memory plan."""

from tvmscript.lowering import host
from tvmscript.lowering.attributes import CHECK_BOUNDS, NO_ALIAS
from tvmscript.lowering.errors import NOT_COMPILED
from tvmscript.lowering.graph import Graph, Invocation, Step, known_at_load, reads
from tvmscript.lowering.memory import ALIGNMENT
from tvmscript.lowering.pipeline import as_module, lower, public_functions
from tvmscript.lowering.program import Program, Segment, Stage

__all__ = [
    "ALIGNMENT",
    "CHECK_BOUNDS",
    "NOT_COMPILED",
    "NO_ALIAS",
    "Graph",
    "Invocation",
    "Program",
    "Segment",
    "Stage",
    "Step",
    "as_module",
    "host",
    "known_at_load",
    "lower",
    "public_functions",
    "reads",
]
