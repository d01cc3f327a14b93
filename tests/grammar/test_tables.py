"""The cache of LALR tables saves work, and can never stop a parse."""

import lark
import pytest

from tvmscript_grammar import parse
from tvmscript_grammar.tables import line_parser


@pytest.fixture
def cache_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    yield tmp_path / "cache"
    line_parser.cache_clear()


def parses_after_restart():
    line_parser.cache_clear()
    tree = parse("a = (b) + 1\nc = ,")
    return [error.message for error in tree.errors] == ["expected an expression, found ','"]


def test_a_damaged_file_is_replaced_and_then_used(cache_home, monkeypatch, capfd):
    assert parses_after_restart()
    (path,) = (cache_home / "tvmscript").iterdir()
    damaged = bytearray(path.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    path.write_bytes(damaged)
    assert parses_after_restart()
    monkeypatch.setattr(lark.Lark, "__init__", lambda *_, **__: pytest.fail("built again"))
    assert parses_after_restart()
    assert capfd.readouterr() == ("", "")


def test_a_folder_that_cannot_be_made(cache_home, capfd):
    cache_home.write_text("a file is in the way")
    assert parses_after_restart()
    assert capfd.readouterr() == ("", "")
