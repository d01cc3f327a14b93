"""What all frames share: a place on the builder's stack, a source span and exit callbacks."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar, Self, TypeVar

from tvmscript.diagnostics import Rule

if TYPE_CHECKING:
    from tvmscript.builder.builder import IRBuilder

MISPLACED = Rule(
    "E0200", "misplaced", "Each construct belongs in one kind of scope, such as a block."
)
INCOMPLETE = Rule(
    "E0201", "incomplete", "A function needs a name and a result, and a Relax `if` both branches."
)
REPEATED = Rule("E0202", "repeated", "A function, an attribute or a block's clause is given once.")

_T = TypeVar("_T")


def built(value: _T | None, what: str) -> _T:
    """A frame's product, which exists only once the frame has been left."""
    if value is None:
        raise INCOMPLETE.error(f"{what} has not been built")
    return value


class Frame:
    """A scope under construction. Leaving it builds its node and hands that to the scope outside.

    If the body of its `with` raises, the frame is dropped and no callback runs.
    """

    description: ClassVar[str] = "a frame"

    def __init__(self, builder: IRBuilder) -> None:
        self.builder = builder
        self.loc = builder.loc
        self._callbacks: list[Callable[[], object]] = []

    def add_callback(self, callback: Callable[[], object]) -> None:
        """Run `callback` on exit, once the node is built. The last one added runs first."""
        self._callbacks.append(callback)

    def enter_with_scope(self) -> None:
        """Make this the innermost frame."""
        self._start()
        self.builder.frames.append(self)

    def exit_with_scope(self) -> None:
        """Leave the frame, build its node and run the callbacks."""
        self._leave()
        self._finish()
        while self._callbacks:
            self._callbacks.pop()()

    def __enter__(self) -> Self:
        self.enter_with_scope()
        return self

    def __exit__(self, error_class: object, error: object, traceback: object) -> None:
        if error is None:
            self.exit_with_scope()
        else:
            self._leave()

    def _start(self) -> None:
        """Look at the enclosing frames, before this one joins them."""

    def _leave(self) -> None:
        frames = self.builder.frames
        if not frames or frames[-1] is not self:
            raise MISPLACED.error("only the innermost frame can be left", self.loc)
        frames.pop()

    def _finish(self) -> None:
        """Build the node."""
