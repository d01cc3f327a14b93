"""The part of TVM's well-formedness that building a function does not enforce."""

from collections.abc import Iterator, Mapping

from tvmscript import ir
from tvmscript.diagnostics import Diagnostic, Rule

FORCED_IMPURE = Rule(
    "E0605", "forced-impure", "`relax.force_pure` vouches for a function that is declared pure."
)
WRONG_SYMBOL = Rule(
    "E0606", "wrong-symbol", "In a module, a Relax function's `global_symbol` is its own name."
)


def ill_formed(
    function: ir.Function, module: Mapping[str, ir.Function | ir.PrimFunc] | None
) -> Iterator[Diagnostic]:
    """The faults of a Relax function. `module` is None if it stands alone."""
    if function.attrs.get("relax.force_pure") and not function.is_pure:
        yield FORCED_IMPURE.diagnostic(
            f"`{function.name}` has `relax.force_pure`, but is declared impure",
            function.span,
            help="remove the attribute, or `pure=False`",
        )
    symbol = function.attrs.get("global_symbol", function.name)
    if module is not None and symbol != function.name:
        yield WRONG_SYMBOL.diagnostic(
            f"`{function.name}` has the global symbol `{symbol}`",
            function.span,
            help="rename the function, and remove the attribute",
        )
