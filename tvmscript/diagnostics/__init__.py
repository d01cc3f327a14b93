"""Source spans, and the errors and warnings that point at them."""

from tvmscript.diagnostics.diagnostic import (
    Diagnostic,
    Fix,
    Label,
    Rule,
    ScriptError,
    did_you_mean,
)
from tvmscript.diagnostics.source import Source, Span

__all__ = ["Diagnostic", "Fix", "Label", "Rule", "ScriptError", "Source", "Span", "did_you_mean"]
