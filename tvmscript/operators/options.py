"""Attributes that pick one of a few ways to compute, which TVM checks only when it compiles."""

from tvmscript.diagnostics import Rule, did_you_mean
from tvmscript.operators.checker import Checker
from tvmscript.relations import show

UNKNOWN_OPTION = Rule(
    "E0350",
    "unknown-option",
    "To be compiled, an attribute that picks a way to compute must name one that the operator has.",
)


def require_option(cx: Checker, name: str, value: str | None, *options: str) -> None:
    """Demand of a call that is being compiled that an attribute is None or one of `options`."""
    if cx.reporter.exact and value is not None and value not in options:
        raise UNKNOWN_OPTION.error(
            f"`{name}` must be one of {', '.join(map(show, options))}, not {show(value)}",
            help=did_you_mean(value, options),
        )
