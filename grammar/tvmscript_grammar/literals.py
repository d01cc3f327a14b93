"""The values of number and string literals."""

import re
import unicodedata

from tvmscript_grammar.tokens import Token
from tvmscript_grammar.tree import Rejected

_BYTE_ESCAPES = r"[0-7]{1,3}|x[0-9a-fA-F]{2}"
_TEXT_ESCAPES = r"u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|N\{[^}]+\}"
_IN_BYTES = rf"(?s)\\({_BYTE_ESCAPES}|.)"
_IN_TEXT = rf"(?s)\\({_BYTE_ESCAPES}|{_TEXT_ESCAPES}|.)"
_SIMPLE_ESCAPES = dict(zip("\\'\"abfnrtv", "\\'\"\a\b\f\n\r\t\v", strict=True)) | {"\n": ""}
_NEEDED_AFTER = {
    "x": "2 hexadecimal digits",
    "u": "4 hexadecimal digits",
    "U": "8 hexadecimal digits",
    "N": "a character's name in braces",
}


def number_value(token: Token) -> int | float | complex:
    """The value of a NUMBER token."""
    spelling = token.value.lower()
    if spelling[-1] == "j":
        return complex(0, float(spelling[:-1]))
    if "." in spelling or ("e" in spelling and "x" not in spelling):
        return float(spelling)
    try:
        return int(spelling, 0)
    except ValueError:
        reason = "cannot start with 0" if spelling[0] == "0" else "cannot have this many digits"
        raise Rejected(f"a decimal integer {reason}", token.start, token.end) from None


def string_value(token: Token) -> str | bytes:
    """The value of a STRING token."""
    spelling = token.value
    opening = spelling.index(spelling[-1])
    prefix = spelling[:opening].lower()
    width = 3 if spelling.startswith(spelling[-1] * 3, opening) else 1
    body = spelling[opening + width : -width]
    if "b" not in prefix:
        return unescape(body, prefix, token.start, token.end)
    if not body.isascii():
        raise Rejected("bytes can only contain ASCII characters", token.start, token.end)
    return unescape(body, prefix, token.start, token.end).encode("latin-1")


def unescape(body: str, prefix: str, start: int, end: int) -> str:
    """The characters that `body` stands for in a string with that lower-case prefix."""
    if "\r" in body:
        body = body.replace("\r\n", "\n").replace("\r", "\n")
    if "\\" not in body or "r" in prefix:
        return body
    in_bytes = "b" in prefix
    try:
        escapes = _IN_BYTES if in_bytes else _IN_TEXT
        return re.sub(escapes, lambda match: _escaped(match[1], in_bytes), body)
    except ValueError as error:
        raise Rejected(str(error), start, end) from None


def _escaped(escape: str, in_bytes: bool) -> str:
    kind = escape[0]
    if kind in "01234567":
        return chr(int(escape, 8) % 256 if in_bytes else int(escape, 8))
    if kind not in ("x" if in_bytes else _NEEDED_AFTER):
        return _SIMPLE_ESCAPES.get(kind, "\\" + kind)
    if escape == kind:
        raise ValueError(f"'\\{kind}' must be followed by {_NEEDED_AFTER[kind]}")
    try:
        # `ord` refuses the names that stand for several characters.
        return chr(ord(unicodedata.lookup(escape[2:-1])) if kind == "N" else int(escape[1:], 16))
    except (KeyError, OverflowError, TypeError, ValueError):
        raise ValueError(f"'\\{escape}' is not a Unicode character") from None
