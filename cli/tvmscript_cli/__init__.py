"""The `tvmscript` command."""

import atexit
import gc
from collections.abc import Sequence

__all__ = ["main"]

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with these arguments, or the process's, and return its exit status."""
    if argv is None:
        _collect_less()
    try:
        # Imported here, so that Ctrl-C is quiet during start-up too.
        from tvmscript_cli.dispatch import dispatch

        return dispatch(argv)
    except KeyboardInterrupt:
        return _INTERRUPTED


def _collect_less() -> None:
    """Spare a process of our own the search for garbage as it starts and ends: there is little."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
