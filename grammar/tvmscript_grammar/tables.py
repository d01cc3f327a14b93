"""The Lark parser. Its LALR tables are built once, and then kept in the user's cache folder."""

import hashlib
import io
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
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
    grammar = Path(__file__).with_name("python.lark").read_text("utf-8")
    # Lark's own `cache=` logs a traceback for a damaged or unwritable file, and writes in place.
    # A damaged pickle can raise anything, and the answer is always to build the tables again.
    with suppress(Exception):
        return _load(_cache_file(grammar).read_bytes())
    tables = _build(grammar)
    with suppress(OSError, RuntimeError):  # RuntimeError: there is no home folder.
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


def _cache_file(grammar: str) -> Path:
    # The file is a pickle, so it must not come from a shared or a relative place.
    root = Path(os.environ.get("XDG_CACHE_HOME", ""))
    if not root.is_absolute():
        root = Path.home() / ".cache"
    key = hashlib.sha256(f"{grammar}{lark.__version__}{sys.version_info[:2]}".encode())
    return root / "tvmscript" / f"grammar-{key.hexdigest()[:16]}.tables"


def _save(tables: bytes, path: Path) -> None:
    """Write the file whole or not at all."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}.partial")
    try:
        partial.write_bytes(tables)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
