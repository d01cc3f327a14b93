"""What the functions of one LLVM module share."""

import re
from typing import NamedTuple

from tvmscript.diagnostics import Span
from tvmscript_llvm.native import Machine


class Failure(NamedTuple):
    """An error that compiled code can report: the name of a built-in exception, and its text."""

    kind: str
    message: str
    span: Span | None


class Unit:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.definitions: dict[str, str] = {}
        self.failures: list[Failure] = []
        self._symbols: dict[object, str] = {}

    def symbol(self, owner: object, name: str) -> str:
        """The one symbol of `owner`. It resembles `name`, which may be any text."""
        if owner not in self._symbols:
            plain = re.sub(r"\W", "_", name, flags=re.ASCII)
            self._symbols[owner] = f"f{len(self._symbols)}.{plain}"
        return self._symbols[owner]

    def status_of(self, failure: Failure) -> int:
        """The status, counted from 1, with which code reports a failure."""
        if failure not in self.failures:
            self.failures.append(failure)
        return self.failures.index(failure) + 1

    def declare(self, name: str, result: str, *params: str) -> str:
        """The start of a call of an external function, such as "call ptr @malloc"."""
        self.definitions[name] = f"declare {result} @{name}({', '.join(params)})\n"
        return f"call {result} @{name}"
