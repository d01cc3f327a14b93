"""The functions that build a node each time the parser completes a rule of the grammar."""

from tvmscript_grammar.rules import clauses, expressions, parameters, patterns, statements, strings
from tvmscript_grammar.rules.clauses import Clause
from tvmscript_grammar.rules.common import GROUPED, Transformer

__all__ = [
    "GROUPED",
    "Clause",
    "Transformer",
    "clauses",
    "expressions",
    "parameters",
    "patterns",
    "statements",
    "strings",
]
