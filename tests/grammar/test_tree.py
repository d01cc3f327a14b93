"""The tree's own shape, and the syntax that an older interpreter's `ast` cannot vouch for."""

import gc

import pytest

from grammar.samples import SINCE_3_12, SINCE_3_13
from tvmscript_grammar import Comment, children, parse, walk
from tvmscript_grammar import nodes as n


def statement(text):
    tree = parse(text)
    assert tree.errors == []
    (only,) = tree.body
    return only


@pytest.mark.parametrize("text", SINCE_3_12 + SINCE_3_13)
def test_new_syntax_parses_on_any_interpreter(text):
    assert parse(text).errors == []


def test_type_parameters():
    assert repr(statement("type A[B: c = d, *E = *f, **G] = h")) == (
        "TypeAlias(name=Name(id='A'), type_params=["
        "TypeVar(name='B', bound=Name(id='c'), default_value=Name(id='d')), "
        "TypeVarTuple(name='E', default_value=Starred(value=Name(id='f'))), "
        "ParamSpec(name='G', default_value=None)], value=Name(id='h'))"
    )


def test_fstring_fields_reuse_quotes_and_have_spans():
    text = 'f"a{b["c"]!r:>{d}}"'
    label, field = statement(text).value.values
    assert (label.value, field.value.slice.value, field.conversion) == ("a", "c", ord("r"))
    spelled = [text[node.start : node.end] for node in walk(field)]
    assert spelled == ['{b["c"]!r:>{d}}', 'b["c"]', "b", '"c"', ":>{d}", ">", "{d}", "d"]


def test_comments_are_kept_in_order():
    text = "# a\nx = ('#',  # b\r\n f'{y # c\n}')\n  #d"
    expected = ["# a", "# b", "# c", "#d"]
    assert parse(text).comments == [
        Comment(comment, text.index(comment), text.index(comment) + len(comment))
        for comment in expected
    ]


def test_offsets_count_a_byte_order_mark():
    assert statement("\ufeffa").start == 1


@pytest.mark.parametrize("text", ["", "\n", "  ", "\x0c\n# a"])
def test_no_statements(text):
    assert (parse(text).body, parse(text).errors) == ([], [])


def test_nodes_match_by_position_and_list_their_children():
    match statement("f(a, k={**b})"):
        case n.ExprStmt(n.Call(n.Name("f") as func, [arg], [n.Keyword("k") as keyword]) as call):
            assert list(children(call)) == [func, arg, keyword]
            assert [node.id for node in walk(call) if isinstance(node, n.Name)] == ["f", "a", "b"]
        case other:
            pytest.fail(repr(other))


def test_long_chains_need_no_recursion():
    assert len(list(walk(statement("a" + "+a" * 2000)))) == 4002
    chain = statement("if a: b\n" + "elif a: b\n" * 2000)
    assert sum(isinstance(node, n.If) for node in walk(chain)) == 2001


def test_the_collector_is_left_as_it_was():
    parse("a")
    assert gc.isenabled()
    gc.disable()
    try:
        parse("a")
        assert not gc.isenabled()
    finally:
        gc.enable()
