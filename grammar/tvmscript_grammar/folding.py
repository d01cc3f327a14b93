"""A shortcut for `T.int64(8)`, `A[i, j]` and `(1, 2)`, which are most of a printed script.

Each becomes one OPERAND token that holds its node, built by the grammar's own rules. The grammar
is unambiguous, so a folded line that parses has the tree that it would have had anyway. One that
does not, such as `def f(a, b):`, must be parsed again as it was.
"""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from tvmscript_grammar import nodes as n
from tvmscript_grammar.rules import expressions
from tvmscript_grammar.tokens import Token

_OPENER_OF = {"RPAR": "LPAR", "RSQB": "LSQB"}
_ATOMS: dict[str, Callable[[Token], n.Expression]] = {
    "NAME": lambda token: expressions.name([token]),
    "NUMBER": lambda token: expressions.number([token]),
    "OPERAND": attrgetter("value"),
}


def folded(tokens: list[Token]) -> list[Token]:
    """The tokens, with an OPERAND for each pair of brackets that only lists atoms."""
    result: list[Token] = []
    for token in tokens:
        if token.type in _OPENER_OF and (opener := _list_start(result, token)) is not None:
            start, node = _bracketed(result, opener, token)
            value: Any = node
            result[start:] = [Token("OPERAND", value, node.start, node.end)]
        else:
            result.append(token)
    return result


def _list_start(tokens: list[Token], closer: Token) -> int | None:
    """Where `closer` was opened, if there are only atoms with commas between them since."""
    at = len(tokens) - 2
    while at >= 0 and tokens[at + 1].type in _ATOMS:
        if tokens[at].type != "COMMA":
            is_group = closer.type == "RPAR" and at == len(tokens) - 2 and not _applied(tokens, at)
            return at if tokens[at].type == _OPENER_OF[closer.type] and not is_group else None
        at -= 2
    return None


def _applied(tokens: list[Token], at: int) -> bool:
    """Whether the bracket or dot at `at` follows an atom, and so applies to it."""
    return at > 0 and tokens[at - 1].type in _ATOMS


def _bracketed(tokens: list[Token], opener: int, closer: Token) -> tuple[int, n.Expression]:
    """The call, subscript or display that `closer` ends, after the position of its first token."""
    items = [_ATOMS[token.type](token) for token in tokens[opener + 1 :: 2]]
    if not _applied(tokens, opener):
        return opener, expressions.display([tokens[opener], items, closer])
    start = opener - 1
    while tokens[start].type == "NAME" and _applied(tokens, start - 1):
        if tokens[start - 1].type != "DOT":
            break
        start -= 2
    subject = _ATOMS[tokens[start].type](tokens[start])
    for dot in range(start + 1, opener, 2):
        subject = expressions.attribute([subject, tokens[dot], tokens[dot + 1]])
    build = expressions.call if closer.type == "RPAR" else expressions.subscript
    return start, build([subject, tokens[opener], items, closer])
