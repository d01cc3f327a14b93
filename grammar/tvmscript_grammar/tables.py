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
        return lark.Lark.load(io.BytesIO(zlib.decompress(_cache_file(grammar).read_bytes())))
    parser = lark.Lark(
        grammar,
        start="line",
        parser="lalr",
        lexer=_TokenList,
        transformer=Transformer(),
        keep_all_tokens=True,
        strict=True,
    )
    with suppress(OSError, RuntimeError):  # RuntimeError: there is no home folder.
        _save(parser, _cache_file(grammar))
    return parser


def _cache_file(grammar: str) -> Path:
    # The file is a pickle, so it must not come from a shared or a relative place.
    root = Path(os.environ.get("XDG_CACHE_HOME", ""))
    if not root.is_absolute():
        root = Path.home() / ".cache"
    key = hashlib.sha256(f"{grammar}{lark.__version__}{sys.version_info[:2]}".encode())
    return root / "tvmscript" / f"grammar-{key.hexdigest()[:16]}.tables"


def _save(parser: lark.Lark, path: Path) -> None:
    """Write the file whole or not at all. Compression gives it a checksum."""
    pickled = io.BytesIO()
    parser.save(pickled)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}.partial")
    try:
        partial.write_bytes(zlib.compress(pickled.getvalue(), 1))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
