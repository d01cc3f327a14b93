"""Variables and buffers that are used where their binding does not reach.

A script's names seldom allow it, but a program that holds the builder's objects easily does.
"""

from collections.abc import Iterator, Sequence

from tvmscript import ir
from tvmscript.diagnostics import Diagnostic, Label, Rule

ESCAPED = Rule(
    "E0607",
    "escaped-variable",
    "A variable or a buffer is used only within the loop, block, branch or function that binds it.",
)

_ENCLOSING = (ir.For, ir.LaunchThread, ir.Block, ir.Function)
"""The nodes whose symbols end with them."""
_FOLLOWING = (ir.Bind, ir.AllocBuffer, ir.DeclBuffer, ir.BlockAxis, ir.VarBinding, ir.MatchCast)
"""The nodes whose symbols last to the end of what holds them."""
_STRUCTURE = (*_ENCLOSING, *_FOLLOWING, ir.Stmt, ir.SeqExpr, ir.BindingBlock, ir.If)


def escapes(nodes: Sequence[ir.Node]) -> Iterator[Diagnostic]:
    """The faults among a function's nodes, the first of which is the function."""
    binders = (*_ENCLOSING, *_FOLLOWING)
    hidden = {symbol for node in nodes if isinstance(node, binders) for symbol in _bound(node)}
    hidden |= {node for node in nodes if isinstance(node, ir.Var)}
    # An attribute may bind a thread's variable, and a function's parameter may be a loop's too.
    hidden -= {node.var for node in nodes if isinstance(node, ir.IterVar)}
    hidden -= set(_bound(nodes[0]))
    yield from _visit(nodes[0], hidden, [])


def _bound(node: ir.Node) -> list[ir.Symbol]:
    return ir.find([getattr(node, name) for name in node.binding_fields], ir.Symbol)


def _visit(node: ir.Node, hidden: set[ir.Symbol], shown: list[ir.Symbol]) -> Iterator[Diagnostic]:
    """Look for uses of `hidden`. What the node brings into scope moves from there to `shown`."""
    is_recursive = isinstance(node, ir.VarBinding) and isinstance(node.value, ir.Function)
    is_scope = not isinstance(node, (*_FOLLOWING, ir.BindingBlock))
    own: list[ir.Symbol] = [] if is_scope else shown
    for name in node.child_fields[:: -1 if is_recursive else 1]:
        value = getattr(node, name)
        if name in node.binding_fields:
            own += (fresh := hidden.intersection(ir.find(value, ir.Symbol)))
            hidden -= fresh
            continue
        count = len(own)
        for part in value if isinstance(value, tuple) else (value,):
            if isinstance(part, _STRUCTURE):
                yield from _visit(part, hidden, own)
            elif isinstance(part, ir.Node) and not isinstance(part, (ir.IntImm, ir.Type)):
                yield from _strays(part, node, hidden)
        if name in ("then_body", "init"):
            hidden.update(own[count:])
    if is_scope:
        hidden.update(own)


def _strays(part: ir.Node, user: ir.Node, hidden: set[ir.Symbol]) -> Iterator[Diagnostic]:
    for symbol in ir.walk(part):
        if symbol in hidden and isinstance(symbol, ir.Symbol):
            hidden.remove(symbol)
            yield ESCAPED.diagnostic(
                f"`{symbol.name}` is used outside its scope",
                user.span,
                labels=Label.each((symbol.span, "it is made here")),
            )
