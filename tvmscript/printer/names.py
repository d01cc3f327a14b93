"""Names for symbols: valid in Python, and distinct wherever two could be confused."""

import keyword
import unicodedata
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager

from tvmscript import ir

# What printed scripts refer to themselves.
_RESERVED = frozenset({"I", "R", "T", "Module", "TypeVar", "cls", "float", "range"})


def fresh_name(hint: str, taken: Container[str]) -> str:
    """An identifier like `hint` that is not taken. A hint that will do is returned as it is."""
    letters = unicodedata.normalize("NFKC", hint)
    stem = "".join(char if f"_{char}".isidentifier() else "_" for char in letters)
    if not stem.isidentifier():
        stem = f"v{stem}"
    name, suffix = stem, 0
    while name in taken or name in _RESERVED or keyword.iskeyword(name):
        suffix += 1
        name = f"{stem}_{suffix}"
    return name


class Names:
    """The names of one function's symbols. No name hides another."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.free: list[ir.Symbol] = []
        """The symbols that were used with no definition, in order."""
        self._names: dict[ir.Symbol, str] = {}
        self._visible = set(taken)
        self._ever_used = set(self._visible)
        self._definitions: list[tuple[ir.Symbol, str, str | None]] = []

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
        name = fresh_name(symbol.name, self._visible)
        self._definitions.append((symbol, name, self._names.get(symbol)))
        return self.alias(symbol, name)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Free the names that are defined inside for use after it."""
        depth = len(self._definitions)
        yield
        while len(self._definitions) > depth:
            symbol, name, outer_name = self._definitions.pop()
            self._visible.remove(name)
            if outer_name is None:
                del self._names[symbol]
            else:
                self._names[symbol] = outer_name
