"""What `compile` returns, whichever backend made it."""

from collections.abc import Callable, Iterator, Mapping
from os import PathLike
from typing import Any

from tvmscript.diagnostics import did_you_mean


class CompiledModule(Mapping[str, Callable[..., Any]]):
    """The public functions of a compiled script, by name.

    A Relax function returns fresh arrays, or tuples of them. A TIR one writes into its arguments.
    """

    def __init__(self, functions: Mapping[str, Callable[..., Any]]) -> None:
        self._functions = functions

    def export(self, path: str | PathLike[str]) -> None:
        """Write a library (.so) or an object file (.o) with its weights, and a C header."""
        raise ValueError("this module cannot be exported; compile its script for `llvm`")

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in self._functions:
            advice = did_you_mean(str(name), self._functions) or f"it has {list(self._functions)}"
            raise KeyError(f"the module has no public function `{name}`; {advice}")
        return self._functions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)
