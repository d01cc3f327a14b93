"""Places in a source, and errors as values."""

from tvmscript.diagnostics import Rule, Source, Span, did_you_mean

SOURCE = Source("é = 1\r\nb\fc\rd\n", "a.py")
RULE = Rule("E0999", "example", "An example.")


def test_positions_count_characters_from_one_and_know_each_line_ending():
    offsets = (0, 4, 7, 9, 11, 13)
    assert list(map(SOURCE.position, offsets)) == [(1, 1), (1, 5), (2, 1), (2, 3), (3, 1), (4, 1)]
    assert list(map(SOURCE.line, (1, 2, 3, 4))) == ["é = 1", "b\fc", "d", ""]


def test_the_innermost_place_wins():
    error = RULE.error("wrong", help="try less").at(Span(SOURCE, 4, 8)).at(Span(SOURCE, 0, 12))
    (found,) = error.diagnostics
    assert (found.line, found.column, found.end_line, found.end_column) == (1, 5, 2, 2)
    assert str(error) == "a.py:1:5: error[E0999]: wrong (try less)"


def test_the_code_tells_the_severity():
    assert RULE.diagnostic("x").severity == "error"
    assert Rule("W0999", "example", "An example.").diagnostic("x").severity == "warning"


def test_advice_names_only_what_is_close():
    assert did_you_mean("sofmax", ["softmax", "sum"]) == "did you mean `softmax`?"
    assert did_you_mean("zzz", ["softmax", "sum"]) is None
