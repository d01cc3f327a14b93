"""From checked IR to plain TIR: loop nests, folding, fusion and a memory plan."""

from tvmscript.lowering.errors import NOT_COMPILED
from tvmscript.lowering.functions import NO_ALIAS
from tvmscript.lowering.graph import Graph, Guard, Invocation, Parameter, Step, known_at_load, reads
from tvmscript.lowering.memory import ALIGNMENT
from tvmscript.lowering.pipeline import as_module, lower, public_functions
from tvmscript.lowering.program import Entry, Program, Stage

__all__ = [
    "ALIGNMENT",
    "NOT_COMPILED",
    "NO_ALIAS",
    "Entry",
    "Graph",
    "Guard",
    "Invocation",
    "Parameter",
    "Program",
    "Stage",
    "Step",
    "as_module",
    "known_at_load",
    "lower",
    "public_functions",
    "reads",
]
