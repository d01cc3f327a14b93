"""The registry of global functions."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, overload

from tvmscript.registry.plugins import load_backends
from tvmscript.registry.table import Table


class PackedFunc:
    """A function with its types erased: it takes any arguments and checks them itself."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"a PackedFunc wraps a callable, not {type(function).__name__}")
        self.__wrapped__ = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)

    def __repr__(self) -> str:
        return f"PackedFunc({self.__wrapped__!r})"


def _load(name: str | None) -> None:
    """Backends publish their functions as `target.<what>.<kind>`."""
    if name is None:
        load_backends()
    elif name.startswith("target."):
        load_backends(name.rpartition(".")[2])


_functions: Table[PackedFunc] = Table("global function", _load)


@overload
def register_global_func(name: str, f: Callable[..., Any], override: bool = ...) -> PackedFunc: ...
@overload
def register_global_func(
    name: str, f: None = ..., override: bool = ...
) -> Callable[[Callable[..., Any]], PackedFunc]: ...
def register_global_func(
    name: str, f: Callable[..., Any] | None = None, override: bool = False
) -> Callable[..., Any]:
    """Register `f` under a name. Without `f`, this is a decorator."""
    if not isinstance(name, str):
        raise TypeError('register_global_func takes a name first: @register_global_func("my.f")')
    if f is None:
        return partial(register_global_func, name, override=override)
    packed = f if isinstance(f, PackedFunc) else PackedFunc(f)
    _functions.add(name, packed, override=override)
    return packed


@overload
def get_global_func(name: str, allow_missing: Literal[False] = ...) -> PackedFunc: ...
@overload
def get_global_func(name: str, allow_missing: bool) -> PackedFunc | None: ...
def get_global_func(name: str, allow_missing: bool = False) -> PackedFunc | None:
    """The function of that name. A missing one is a ValueError, or None if that is allowed."""
    return _functions.find(name) if allow_missing else _functions.get(name)


def list_global_func_names() -> list[str]:
    """The names of all global functions, sorted."""
    return _functions.names()


def remove_global_func(name: str) -> None:
    """Forget a global function."""
    _functions.remove(name)
