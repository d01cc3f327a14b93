"""Frozen dataclasses that are quick to define and to make.

`dataclass(frozen=True)` compiles three functions for each class, which for all nodes would be
the largest part of start-up. Here only the constructor is compiled, when it is first called.
"""

from collections.abc import Callable
from dataclasses import MISSING, FrozenInstanceError, dataclass, field, fields
from typing import Any, NoReturn, TypeVar, dataclass_transform


class Frozen:
    """The base of records, which refuses changes."""

    __slots__ = ()

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise FrozenInstanceError(f"cannot assign to field {name!r}")

    def __delattr__(self, name: str) -> NoReturn:
        raise FrozenInstanceError(f"cannot delete field {name!r}")

    def __setstate__(self, state: tuple[None, dict[str, object]]) -> None:
        """Let `copy` and `pickle` fill the slots."""
        for name, value in state[1].items():
            object.__setattr__(self, name, value)


R = TypeVar("R", bound=Frozen)


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def record(cls: type[R]) -> type[R]:
    """Make a class a dataclass with slots, whose instances compare by identity."""
    made: Any = dataclass(init=False, slots=True, eq=False, repr=False)(cls)

    def first_init(self: R, *args: object, **kwargs: object) -> None:
        made.__init__ = _constructor(made)
        made.__init__(self, *args, **kwargs)

    made.__init__ = first_init
    result: type[R] = made
    return result


def _constructor(cls: Any) -> Callable[..., None]:
    """The `__init__` that `dataclass` would write."""
    scope: dict[str, Any] = {"MISSING": MISSING}
    positional, body = ["self"], []
    keywords: list[str] = []
    for each in fields(cls):
        name = parameter = value = each.name
        scope[f"set_{name}"] = getattr(cls, name).__set__
        if each.default_factory is not MISSING:
            scope[f"make_{name}"] = each.default_factory
            parameter, value = f"{name}=MISSING", f"make_{name}() if {name} is MISSING else {name}"
        elif each.default is not MISSING:
            scope[f"default_{name}"] = each.default
            parameter = f"{name}=default_{name}"
        (keywords if each.kw_only else positional).append(parameter)
        body.append(f"set_{name}(self, {value})")
    if hasattr(cls, "__post_init__"):
        body.append("self.__post_init__()")
    parameters = [*positional, "*", *keywords] if keywords else positional
    exec(f"def __init__({', '.join(parameters)}): {'; '.join(body)}", scope)
    constructor: Callable[..., None] = scope["__init__"]
    constructor.__qualname__ = f"{cls.__qualname__}.__init__"
    return constructor
