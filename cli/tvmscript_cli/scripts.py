"""What the commands that compile share: the script, its weights and the library's errors."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import tvmscript
from tvmscript.compiler import Script
from tvmscript.diagnostics import ScriptError, Source, Span
from tvmscript_cli.errors import CommandError

if TYPE_CHECKING:
    from tvmscript.runtime import Array

_WHICH_DEFINITION = "E0101"


def parse(source: Source, name: str | None, otherwise: str | None = None) -> Script:
    """The definition `name`, or the only one. Among several, `otherwise` will do if it is there."""
    try:
        return tvmscript.parse(source.text, filename=source.filename, name=name)
    except ScriptError as error:
        if name is not None or not _is_about_choice(error):
            raise
        (choice,) = error.diagnostics
    if otherwise is not None:
        try:
            return parse(source, otherwise)
        except ScriptError as error:
            if not _is_about_choice(error):
                raise
    advice = choice.help and choice.help.replace("by its name", "with --name")
    raise ScriptError([choice._replace(help=advice)])


def _is_about_choice(error: ScriptError) -> bool:
    return [each.code for each in error.diagnostics] == [_WHICH_DEFINITION]


def read_weights(path: str | None) -> dict[str, Array]:
    """The arrays of `--params`."""
    if path is None:
        return {}
    from tvmscript_cli.arrays import read_arrays

    return read_arrays(path)


@contextmanager
def refusals(
    source: Source, kinds: tuple[type[Exception], ...] = (TypeError, ValueError)
) -> Iterator[None]:
    """Report the library's exceptions of these kinds as faults of the input."""
    try:
        yield
    except (ScriptError, MemoryError):
        raise
    except kinds as error:
        raise _placed(str(error) or type(error).__name__, source) from None


def _placed(message: str, source: Source) -> CommandError:
    """Compiled code raises Python's own exceptions, whose messages start with the place."""
    found = re.match(rf"{re.escape(source.filename)}:(\d+):(\d+): ", message)
    if found is None:
        return CommandError(message)
    line, column = map(int, found.groups())
    line_start = sum(len(text) + 1 for text in source.text.split("\n")[: line - 1])
    start = line_start + column - 1
    return CommandError(message[found.end() :], Span(source, start, start + 1))
