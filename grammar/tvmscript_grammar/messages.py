"""Puts the parser's "unexpected token" into plain words."""

from tvmscript_grammar.tokens import CLOSER_OF, CLOSERS, TERMINALS, Token
from tvmscript_grammar.tree import SyntaxProblem

_FOUND = {
    "NEWLINE": "the end of the line",
    "STRING": "a string",
    "FSTRING_START": "a string",
    "FSTRING_TEXT": "text",
}
# Operators could follow almost anywhere, so only what would finish a construct is offered.
_OFFERED = {"NAME": "a name"} | {
    TERMINALS[word]: f"'{word}'" for word in (",", ":", ")", "]", "}", "else", "import")
}
# Offered only when none of those would do.
_LAST_RESORT = {TERMINALS[word]: f"'{word}'" for word in ("def", "for", "with", "(", "=")}


def unexpected(token: Token, accepted: set[str], tokens: list[Token]) -> SyntaxProblem:
    """The problem with `token`, one of `tokens`, where only the `accepted` terminals fit."""
    found = _FOUND.get(token.type, f"'{token.value}'")
    if token.type == "FIELD_EQUAL":
        found = "'='"
    message = f"expected {_expected(accepted, tokens)}, found {found}"
    if token.type == "EQUAL" and "COMPARISON" in accepted and not _in_brackets(token, tokens):
        message += "; a comparison is spelled '=='"
    return SyntaxProblem(message, token.start, token.end)


def _expected(accepted: set[str], tokens: list[Token]) -> str:
    if "PASS" in accepted:
        return "a statement"
    if "TILDE" in accepted:
        return "an expression"
    if "NUMBER" in accepted:
        return "a pattern" if tokens[0].type == "CASE" and "NAME" in accepted else "a number"
    if "NEWLINE" in accepted and "NAME" not in accepted:
        return "the end of the line"
    if "IN" in accepted and "COMPARISON" not in accepted:
        return "'in'"
    if "COLON" in accepted and "NAME" not in accepted and not accepted & CLOSERS:
        return "':'"
    if "COMMA" in accepted and accepted & CLOSERS:
        accepted = accepted - {"COLON"}
    for choices in (_OFFERED, _LAST_RESORT):
        if words := [word for terminal, word in choices.items() if terminal in accepted]:
            return " or ".join(words)
    return "something else"


def _in_brackets(token: Token, tokens: list[Token]) -> bool:
    before = tokens[: tokens.index(token)]
    return sum((other.type in CLOSER_OF) - (other.type in CLOSERS) for other in before) > 0
