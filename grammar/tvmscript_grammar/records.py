"""Declaring the kinds of syntax node, which must be cheap: there are many, and files use few."""

from collections.abc import Callable
from typing import Any, TypeVar, dataclass_transform

_N = TypeVar("_N")
_WITHOUT_SLOTS = ("__dict__", "__weakref__")


@dataclass_transform(eq_default=False)
def record(cls: type[_N]) -> type[_N]:
    """What `dataclass(slots=True)` does for a node, in a small part of the time."""
    fields = tuple(cls.__annotations__)

    def first_init(self: object, *args: object, **kwargs: object) -> None:
        made.__init__ = _constructor(cls.__name__, fields)
        made.__init__(self, *args, **kwargs)

    members = {key: each for key, each in vars(cls).items() if key not in _WITHOUT_SLOTS}
    members |= {"__slots__": fields, "__match_args__": fields, "__init__": first_init}
    made: Any = type(cls.__name__, cls.__bases__, members)
    result: type[_N] = made
    return result


def _constructor(name: str, fields: tuple[str, ...]) -> Callable[..., None]:
    """An `__init__` that takes the fields, and then `start` and `end` by keyword."""
    parameters = ", ".join(("self", *fields, "*", "start", "end"))
    body = "; ".join(f"self.{each} = {each}" for each in (*fields, "start", "end"))
    scope: dict[str, Callable[..., None]] = {}
    exec(f"def {name}({parameters}): {body}", scope)
    return scope[name]
