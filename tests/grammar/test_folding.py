"""Folding simple brackets before the parser sees them changes no tree and no error."""

import random

import pytest

from tvmscript_grammar import lines, parse, walk
from tvmscript_grammar.folding import folded
from tvmscript_grammar.lexer import Lexer

PIECES = (
    *("a", "b", "1", "07", "T.f", "'s'", ".", ",", "(", ")", "[", "]", "=", ":", "*", "not"),
    *("(a)", "(a, 1)", "[a]", "[1, b]", "(a,)", "()", ".f(1)", "f'{a[1]}'", "for a in"),
    *("(a=1)", "[a=1]", "(a=None, b)", "(b, a='s')", "('s' 's')", "(a=b=1)", "(a.b=1)"),
)
LINES = (
    *("{}", "x = {}", "del {}", "@{}\ndef f(): pass", "with {}: pass", "for {} in x: pass"),
    *("def {}: pass", "class {}: pass", "from m import {}", "match x:\n case {}: pass"),
)


def outcome(text):
    tree = parse(text)
    spans = [(node.start, node.end) for statement in tree.body for node in walk(statement)]
    return repr(tree), spans


@pytest.mark.parametrize(
    ("text", "types"),
    [
        ("T.Buffer((T.int64(1), n), x[i, 0])", "OPERAND"),
        ("x = (a) + f(b, c='s')", "NAME EQUAL LPAR NAME RPAR PLUS OPERAND"),
    ],
)
def test_what_is_folded(text, types):
    (line,) = Lexer(text).lines()
    assert [token.type for token in folded(line.tokens)] == types.split()


@pytest.mark.parametrize("line", LINES)
def test_folding_changes_nothing(line, monkeypatch):
    rng = random.Random(line)
    texts = [line.format(" ".join(rng.choices(PIECES, k=rng.randint(1, 4)))) for _ in range(60)]
    texts += [line.format(each) for each in ("f(a, b)", "(a, b)", "[a, b]", "a.b(c).d[e]")]
    with_folding = list(map(outcome, texts))
    monkeypatch.setattr(lines, "folded", list)
    assert with_folding == list(map(outcome, texts))
