"""Loading the backends and plug-ins that installed packages declare as entry points."""

import warnings
from functools import cache
from threading import RLock
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

_lock = RLock()


def load_backends(kind: str | None = None) -> None:
    """Register the backend of one target kind, or of all of them."""
    _load("tvmscript.backends", kind)


def load_plugins() -> None:
    """Register the operators, targets and functions of other packages."""
    _load("tvmscript.plugins", None)


@cache
def _waiting(group: str) -> "list[EntryPoint]":
    """The entry points of a group that have not been started. `_load` takes them off the list."""
    from importlib.metadata import entry_points  # slow to import, and checking seldom needs it

    return sorted(entry_points(group=group), key=lambda point: point.name)


def _load(group: str, name: str | None) -> None:
    with _lock:
        waiting = _waiting(group)
        # One entry point may use the registries, and so start the others.
        while point := next((each for each in waiting if name in (None, each.name)), None):
            waiting.remove(point)
            _start(point)


def _start(point: "EntryPoint") -> None:
    try:
        if callable(loaded := point.load()):
            loaded()
    except Exception as error:  # one broken package must not take the others with it
        warnings.warn(
            f"`{point.name}` ({point.value}) of {point.group} failed to load: "
            f"{type(error).__name__}: {error}",
            RuntimeWarning,
            stacklevel=1,
        )
