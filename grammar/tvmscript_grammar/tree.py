"""What parsing a text gives."""

from typing import NamedTuple

from tvmscript_grammar.nodes import Stmt


class Comment(NamedTuple):
    """A comment, from its `#` to the end of the line."""

    text: str
    start: int
    end: int


class SyntaxProblem(NamedTuple):
    """A mistake at `text[start:end]`."""

    message: str
    start: int
    end: int


class SyntaxTree(NamedTuple):
    """A file's statements, comments and syntax errors, each in source order."""

    body: list[Stmt]
    comments: list[Comment]
    errors: list[SyntaxProblem]


class Rejected(Exception):
    """Abandons the statement being read. It never leaves this package."""

    def __init__(self, message: str, start: int, end: int) -> None:
        super().__init__(message)
        self.problem = SyntaxProblem(message, start, end)
