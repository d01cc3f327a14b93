"""Names for symbols: valid in Python, and distinct wherever two could be confused."""

import keyword
import unicodedata
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from itertools import count

from tvmscript import ir

# What printed scripts refer to themselves.
_RESERVED = frozenset({"I", "R", "T", "Axis", "Module", "TypeVar", "cls", "float", "range"})


def is_identifier(name: str) -> bool:
    """Whether Python reads this as a name, and as just this one."""
    is_normal = unicodedata.is_normalized("NFKC", name)
    return name.isidentifier() and is_normal and not keyword.iskeyword(name)


def fresh_name(hint: str, taken: Container[str]) -> str:
    """An identifier like `hint` that is not taken. A hint that will do is returned as it is."""
    return next(name for name in _candidates(hint) if name not in taken)


def _candidates(hint: str) -> Iterator[str]:
    letters = unicodedata.normalize("NFKC", hint)
    stem = "".join(char if f"_{char}".isidentifier() else "_" for char in letters)
    if not stem.isidentifier():
        stem = f"v{stem}"
    if is_identifier(stem) and stem not in _RESERVED:
        yield stem
    for suffix in count(1):
        yield f"{stem}_{suffix}"


class Names:
    """The names of one function's symbols. No name hides another."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.free: list[ir.Symbol] = []
        """The symbols that were used with no definition, in order."""
        self._names: dict[ir.Symbol, str] = {}
        self._visible = set(taken)
        self._ever_used = set(self._visible)
        self._definitions: list[tuple[ir.Symbol, str, str | None]] = []
        # The search for a name resumes where it stopped, so thousands of namesakes stay cheap.
        self._untried: dict[str, Iterator[str]] = {}

    def __contains__(self, symbol: ir.Symbol) -> bool:
        return symbol in self._names

    def of(self, symbol: ir.Symbol) -> str:
        """The name by which a symbol is used here."""
        if symbol not in self._names:
            self.free.append(symbol)
            self.alias(symbol, fresh_name(symbol.name, self._ever_used))
        return self._names[symbol]

    def alias(self, symbol: ir.Symbol, name: str) -> str:
        """Give a symbol exactly this name, for the rest of the function."""
        self._names[symbol] = name
        self._visible.add(name)
        self._ever_used.add(name)
        return name

    def define(self, symbol: ir.Symbol) -> str:
        """Name a symbol from here to the end of the scope."""
        untried = self._untried.setdefault(symbol.name, _candidates(symbol.name))
        name = next(name for name in untried if name not in self._visible)
        self._definitions.append((symbol, name, self._names.get(symbol)))
        return self.alias(symbol, name)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Free the names that are defined inside for use after it."""
        depth = len(self._definitions)
        yield
        self._untried.clear()
        while len(self._definitions) > depth:
            symbol, name, outer_name = self._definitions.pop()
            self._visible.remove(name)
            if outer_name is None:
                del self._names[symbol]
            else:
                self._names[symbol] = outer_name
