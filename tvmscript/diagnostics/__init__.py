"""Source spans, and the errors and warnings that point at them."""

from tvmscript.diagnostics.diagnostic import Diagnostic, Fix, Label, Rule, ScriptError
from tvmscript.diagnostics.source import Source, Span
from tvmscript.diagnostics.spelling import did_you_mean, with_spelling_fix

__all__ = [
    "Diagnostic",
    "Fix",
    "Label",
    "Rule",
    "ScriptError",
    "Source",
    "Span",
    "did_you_mean",
    "with_spelling_fix",
]
