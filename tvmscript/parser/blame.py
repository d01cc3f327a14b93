"""Pointing an error at the arguments of its call: the one at fault, and the types of the rest."""

from collections.abc import Iterator, Sequence

from tvmscript import ir
from tvmscript.diagnostics import Diagnostic, Label, ScriptError, Span
from tvmscript.relations import show
from tvmscript_grammar import nodes

_ABOUT_TYPES = {"E0306", "E0309", "E0310", "E0311", "E0312", "E0313", "E0400", "E0416"}

_Argument = tuple[Span, object]


def blame(
    error: ScriptError, whole: Span, written: Sequence[nodes.Expression], values: Sequence[object]
) -> ScriptError:
    """`error` from the expression `whole`, whose parts are `written` and have these values."""
    arguments = list(_arguments(whole, written, values))
    suspects = [at for at, value in arguments for each in error.culprits if _is_same(value, each)]
    found = []
    for each in error.at(whole).diagnostics:
        if each.span == whole:
            each = _with_types(each, arguments) if each.code in _ABOUT_TYPES else each
            each = each._replace(span=suspects[0]) if len(suspects) == 1 else each
        found.append(each)
    return ScriptError(found)


def _arguments(
    whole: Span, written: Sequence[nodes.Expression], values: Sequence[object]
) -> Iterator[_Argument]:
    """Each argument, and each element of one that is written as a tuple or a list."""
    if len(written) != len(values) or any(isinstance(node, nodes.Starred) for node in written):
        return
    for node, value in zip(written, values, strict=True):
        yield Span(whole.source, node.start, node.end), value
        if isinstance(node, (nodes.Tuple, nodes.List)) and isinstance(value, (tuple, list)):
            yield from _arguments(whole, node.elts, value)


def _with_types(diagnostic: Diagnostic, arguments: Sequence[_Argument]) -> Diagnostic:
    labelled = {label.span for label in diagnostic.labels}
    labels = [
        Label(span, value.dtype if isinstance(value, ir.PrimExpr) else show(ir.type_of(value)))
        for span, value in arguments
        if span not in labelled
        and isinstance(value, ir.Expr)
        and _has_telling_type(value, diagnostic)
    ]
    return diagnostic._replace(labels=(*diagnostic.labels, *labels))


def _has_telling_type(value: ir.Expr, diagnostic: Diagnostic) -> bool:
    if isinstance(value, ir.PrimExpr):
        return diagnostic.code.startswith("E04")  # in Relax it is a size
    return isinstance(value, (ir.Var, ir.Call, ir.TupleGetItem, ir.Constant))


def _is_same(value: object, culprit: object) -> bool:
    """Whether the culprit is a value, though a list may have become a tuple, or a number IR."""
    if isinstance(culprit, (ir.IntImm, ir.FloatImm)) and not isinstance(value, ir.Node):
        culprit = culprit.value
    if isinstance(value, (tuple, list)) and isinstance(culprit, (tuple, list)):
        return len(value) == len(culprit) and all(map(_is_same, value, culprit))
    is_plain = type(value) is type(culprit) and isinstance(value, (int, float, str))
    return value == culprit if is_plain else value is culprit
