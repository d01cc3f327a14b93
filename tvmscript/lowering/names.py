"""Unique names for the functions that lowering makes."""

from collections.abc import Iterable


class Names:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._suffixes = dict.fromkeys(taken, 0)

    def claim(self, wanted: str) -> str:
        """`wanted` if it is free, and otherwise that with a number."""
        name = wanted
        while name in self._suffixes:
            self._suffixes[wanted] += 1
            name = f"{wanted}_{self._suffixes[wanted]}"
        self._suffixes[name] = 0
        return name
