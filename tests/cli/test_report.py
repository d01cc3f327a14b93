"""How diagnostics are laid out."""

import io

from tvmscript.diagnostics import Diagnostic, Fix, Label, Source, Span
from tvmscript_cli.report import report


def render(text, word, labels=(), **fields):
    source = Source(text, "f.py")

    def span(part):
        return Span(source, text.index(part), text.index(part) + len(part))

    labels = tuple(Label(span(part), message) for part, message in labels)
    if "fix" in fields:
        fields["fix"] = Fix(span(word), fields["fix"])
    stream = io.StringIO()
    report([Diagnostic("E0001", "error", "wrong", span(word), labels, **fields)], stream)
    return stream.getvalue().splitlines()


def test_labels_help_and_fix():
    text = "first = 1\n" + "\n" * 8 + "y = f(first, other)\n"
    labels = [("first", "bound here"), ("other", "a float"), ("f(first, other)", "this call")]
    assert render(text, "f(first, other)", labels, help="cast it", fix="g()") == [
        "error[E0001]: wrong",
        "  --> f.py:10:5",
        "   |",
        " 1 | first = 1",
        "   | ----- bound here",
        "...",
        "10 | y = f(first, other)",
        "   |     ^^^^^^^^^^^^^^^ this call",
        "   |              ----- a float",
        "   = help: cast it",
        "10 | y = g()",
        "   |     ~~~",
    ]


def test_underline_follows_tabs_wide_characters_and_escapes():
    assert render("\t日本e\u0301\x1b[31m = 語x", "語x")[3:] == [
        "1 |     日本e\u0301\\x1b[31m = 語x",
        "  | " + " " * (4 + 4 + 1 + 8 + 3) + "^^^",
    ]


def test_a_long_line_gets_a_window_for_each_distant_mark():
    text = "a, " * 200 + "left, " + "b, " * 200 + "right"
    lines = render(text, "right", [("left", "here")])
    assert max(map(len, lines)) <= 120
    assert lines[3].startswith("1 | ...") and lines[3].endswith("...")
    assert lines[3].index("left") == lines[4].index("---- here")
    assert lines[5].endswith("right")
    assert lines[5].index("right") == lines[6].index("^^^^^")


def test_spans_that_are_empty_or_cover_lines():
    assert render("f(a,\n  b)\n", "(a,\n  b)")[3:] == ["1 | f(a,", "  |  ^^^"]
    assert render("", "")[3:] == ["1 |", "  | ^"]
