"""The two ways to read a text: for its IR, and for its errors."""

from collections.abc import Iterable, Mapping

from tvmscript import ir
from tvmscript.diagnostics import (
    Diagnostic,
    Rule,
    ScriptError,
    Source,
    did_you_mean,
    with_spelling_fix,
)
from tvmscript.parser.errors import UNKNOWN_VALUE
from tvmscript.parser.host import Definition, HostReader

NO_DEFINITION = Rule(
    "E0101", "which-definition", "A text is read for one module or function, which `name` picks."
)
UNKNOWN_DIALECT = Rule("E0102", "unknown-dialect", "Scripts are read as TVM 0.27 spells them.")


def parse(
    text: str,
    *,
    filename: str = "<script>",
    name: str | None = None,
    defines: Mapping[str, object] | None = None,
    dialect: str | None = None,
) -> ir.IRModule | ir.Function | ir.PrimFunc:
    """The module or bare function that `text` defines, or the one called `name`.

    `defines` gives values to free names. Raises `ScriptError` with every error.
    """
    if problem := _dialect_problem(dialect):
        raise ValueError(problem)
    reader = HostReader(Source(text, filename), defines or {})
    reader.read()
    try:
        chosen = _choose(reader.definitions, name)
    except ScriptError as error:
        raise ScriptError(_in_order(reader.findings) or error.diagnostics) from None
    if chosen.node is None or chosen.findings or reader.syntax_errors:
        # A definition with no error of its own has failed through one that it uses.
        own = reader.syntax_errors + chosen.findings
        raise ScriptError(_in_order(own or reader.findings))
    return chosen.node


def check(
    text: str,
    *,
    filename: str = "<script>",
    defines: Mapping[str, object] | None = None,
    dialect: str | None = None,
) -> list[Diagnostic]:
    """The findings in everything that `text` defines, in source order. It never raises."""
    if problem := _dialect_problem(dialect):
        return [UNKNOWN_DIALECT.diagnostic(problem)]
    reader = HostReader(Source(text, filename), defines or {})
    reader.read()
    errors = [each for each in reader.findings if each.code != UNKNOWN_VALUE.code]
    return _in_order(errors + [found for analyse in reader.analyses for found in analyse()])


def _dialect_problem(dialect: str | None) -> str | None:
    if dialect in (None, "0.27"):
        return None
    return f"the dialect {dialect!r} is not supported: the only one is '0.27'"


def _choose(definitions: list[Definition], name: str | None) -> Definition:
    """The definition to return. Those at the top of the file hide those inside its functions."""
    top = {each.name: each for each in definitions if not each.is_nested}
    every = {each.name: each for each in definitions} | top
    if name is not None:
        if name in every:
            return every[name]
        advice = did_you_mean(name, every) or f"it defines {', '.join(every) or 'nothing'}"
        raise NO_DEFINITION.error(f"the script does not define `{name}`", help=advice)
    candidates = list(top.values()) or definitions
    if not candidates:
        raise NO_DEFINITION.error(
            "the script defines no module or function",
            help="mark one with `@I.ir_module`, `@R.function` or `@T.prim_func`",
        )
    if len(candidates) > 1:
        names = ", ".join(each.name for each in candidates)
        raise NO_DEFINITION.error(f"the script defines {names}", help="pick one by its name")
    return candidates[0]


def _in_order(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Each finding once, though a signature may have been read twice."""
    distinct = {
        (each.code, each.span, each.message): with_spelling_fix(each) for each in diagnostics
    }
    return sorted(distinct.values(), key=lambda each: each.span.start if each.span else 0)
