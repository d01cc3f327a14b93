"""The Lark parser. Its LALR tables are built once, and then kept in the user's cache folder."""

import hashlib
import io
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import lark
import lark.lexer

from tvmscript_grammar.rules import Transformer


class _TokenList(lark.lexer.Lexer):
    """Lark's custom lexer, for input that is a list of tokens already."""

    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, tokens: list[Any]) -> Iterator[Any]:  # type: ignore[override]
        return iter(tokens)


@cache
def line_parser() -> lark.Lark:
    """The parser of one logical line."""
    with open(os.path.join(os.path.dirname(__file__), "python.lark"), encoding="utf-8") as source:
        grammar = source.read()
    # Lark's own `cache=` logs a traceback for a damaged or unwritable file, and writes in place.
    # A damaged pickle can raise anything, and the answer is always to build the tables again.
    with suppress(Exception), open(_cache_file(grammar), "rb") as file:
        return _load(file.read())
    tables = _build(grammar)
    with suppress(OSError):
        _save(tables, _cache_file(grammar))
    # A loaded parser is also faster than a built one, whose tables have Lark's tokens as keys.
    return _load(tables)


def _build(grammar: str) -> bytes:
    """The saved form of a new parser. Compression gives it a checksum."""
    pickled = io.BytesIO()
    lark.Lark(
        grammar,
        start="line",
        parser="lalr",
        lexer=_TokenList,
        transformer=Transformer(),
        keep_all_tokens=True,
        strict=True,
    ).save(pickled)
    return zlib.compress(pickled.getvalue(), 1)


def _load(tables: bytes) -> lark.Lark:
    return lark.Lark.load(io.BytesIO(zlib.decompress(tables)))


def _cache_file(grammar: str) -> str:
    # The file is a pickle, so it must not come from a shared or a relative place.
    root = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(root):
        root = os.path.expanduser("~/.cache")
    if not os.path.isabs(root):
        raise FileNotFoundError("there is no home folder")
    key = hashlib.sha256(f"{grammar}{lark.__version__}{sys.version_info[:2]}".encode())
    return os.path.join(root, "tvmscript", f"grammar-{key.hexdigest()[:16]}.tables")


def _save(tables: bytes, name: str) -> None:
    """Write the file whole or not at all."""
    from pathlib import Path  # slow to import, and a warm start does without

    path = Path(name)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}.partial")
    try:
        partial.write_bytes(tables)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
