"""Guesses from its tokens which names a line binds, when it or its block did not parse."""

from collections.abc import Iterator
from itertools import pairwise

from tvmscript_grammar.tokens import CLOSER_OF, CLOSERS, Token, outside_brackets

_TRAILERS = ("DOT", "LPAR", "LSQB")


def bound_names(tokens: list[Token]) -> Iterator[str]:
    """The identifiers that these statements or this header seem to bind."""
    start = 0
    for position, token in enumerate(tokens):
        if token.type == "SEMICOLON":
            yield from _bound_by_statement(tokens[start:position])
            start = position + 1
    yield from _bound_by_statement(tokens[start:])


def _bound_by_statement(tokens: list[Token]) -> Iterator[str]:
    if tokens and tokens[0].type == "ASYNC":
        tokens = tokens[1:]
    kinds = [token.type for token in tokens]
    match kinds[:2]:
        case ["DEF" | "CLASS" | "TYPE", "NAME"]:
            yield tokens[1].value
        case ["IMPORT" | "FROM", _]:
            yield from _imported(tokens, kinds)
        case ["FOR", _]:
            yield from _bare_names(tokens[: kinds.index("IN") if "IN" in kinds else None])
        case ["WITH" | "EXCEPT", _]:
            yield from _after_as(tokens)
        case ["CASE", _]:
            yield from _bare_names(tokens[: kinds.index("IF") if "IF" in kinds else None], True)
        case ["NAME", "NAME"]:
            # A misspelt `def` or `class`, or an assignment without its `=`.
            yield tokens[1 if kinds[-1] == "COLON" else 0].value
        case ["NAME", "COLON" | "AUGMENTED" | "BAD"]:
            yield tokens[0].value
        case ["NAME" | "LPAR" | "LSQB" | "STAR", _]:
            yield from _assigned(tokens)
    for name, following in pairwise(tokens):
        if name.type == "NAME" and following.type == "WALRUS":
            yield name.value


def _imported(tokens: list[Token], kinds: list[str]) -> Iterator[str]:
    start = kinds.index("IMPORT") + 1 if "IMPORT" in kinds else 2
    for position in range(start, len(tokens)):
        if kinds[position] == "NAME" and kinds[position - 1] != "DOT":
            end = position + 1
            while kinds[end : end + 2] == ["DOT", "NAME"]:
                end += 2
            if kinds[end : end + 2] != ["AS", "NAME"]:
                yield tokens[position].value


def _after_as(tokens: list[Token]) -> Iterator[str]:
    target: list[Token] = []
    depth = 0
    for token in tokens:
        if target:
            depth += (token.type in CLOSER_OF) - (token.type in CLOSERS)
            if depth > 0 or token.type not in ("COMMA", "COLON"):
                target.append(token)
                continue
            yield from _bare_names(target)
        target, depth = [token] if token.type == "AS" else [], 0
    yield from _bare_names(target)


def _assigned(tokens: list[Token]) -> Iterator[str]:
    end = 0
    for position in outside_brackets(tokens):
        if tokens[position].type in ("LAMBDA", "COLON", "BAD"):
            break
        if tokens[position].type == "EQUAL":
            end = position
    return _bare_names(tokens[:end])


def _bare_names(tokens: list[Token], in_pattern: bool = False) -> Iterator[str]:
    """The names that are no part of an attribute, nor (outside patterns) of a call or subscript."""
    kinds = ["", *(token.type for token in tokens), ""]
    skipped = 0
    for before, token, after in zip(kinds, tokens, kinds[2:], strict=False):
        if skipped:
            skipped += (token.type in CLOSER_OF) - (token.type in CLOSERS)
        elif token.type in CLOSER_OF and (before == "NAME" or before in CLOSERS):
            skipped = 0 if in_pattern else 1
        elif token.type == "NAME" and before != "DOT" and after not in _TRAILERS:
            is_label = after == "EQUAL" or token.value == "_"
            if not (in_pattern and is_label):
                yield token.value
