"""Checking a written type against the inferred one."""

from tvmscript import ir
from tvmscript.analysis import contradiction
from tvmscript.diagnostics import ScriptError, Span


def check_annotation(written: ir.Type, inferred: ir.Type, span: Span | None) -> None:
    """Raise if a binding's types differ in a way that TVM refuses. The analyses find the rest."""
    if found := contradiction(written, inferred, span):
        raise ScriptError([found])
