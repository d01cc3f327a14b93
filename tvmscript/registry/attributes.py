"""The attributes of an operator's calls, read from a dataclass or a NamedTuple."""

import dataclasses
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from tvmscript import ir


class Attribute(NamedTuple):
    """One field of an operator's attribute class.

    `convert` gives a value's canonical form, or raises a ValueError that says what is expected.
    """

    name: str
    default: Any
    required: bool
    convert: Callable[[Any], Any]


@cache
def attributes_of(cls: type[Any]) -> tuple[Attribute, ...]:
    """The fields of a class. One annotated as `Annotated[T, convert]` has its own conversion."""
    missing = dataclasses.MISSING
    if dataclasses.is_dataclass(cls):
        fields = [
            (f.name, f.type, f.default if f.default_factory is missing else f.default_factory())
            for f in dataclasses.fields(cls)
            if f.init
        ]
    elif hasattr(cls, "_field_defaults"):
        fields = [
            (name, cls.__annotations__.get(name), cls._field_defaults.get(name, missing))
            for name in cls._fields
        ]
    else:
        raise TypeError(f"an attribute type is a dataclass or a NamedTuple, not {cls!r}")
    return tuple(
        Attribute(name, None if default is missing else default, default is missing, _for(hint))
        for name, hint, default in fields
    )


def _for(hint: Any) -> Callable[[Any], Any]:
    own = next(filter(callable, getattr(hint, "__metadata__", ())), None)
    # A postponed annotation is a string, which is matched by name and never evaluated.
    name = hint.__name__ if isinstance(hint, type) else getattr(hint, "__forward_arg__", hint)
    convert = own or _CONVERSIONS.get(str(name))
    return _plain if convert is None else lambda value: convert(_plain(value))


def _plain(value: Any) -> Any:
    """A value as the IR holds it: lists become tuples, and scalar constants Python's numbers."""
    match value:
        case ir.IntImm(dtype="bool"):
            return bool(value.value)
        case ir.IntImm() | ir.FloatImm():
            return value.value
        case list() | tuple():
            return tuple(map(_plain, value))
        case ir.ShapeExpr():
            return _plain(value.values)
        case dict():
            # Free-form options, in which a typed constant stays one.
            return {k: v if isinstance(v, ir.Node) else _plain(v) for k, v in value.items()}
        case None | str() | int() | float() | ir.Node():
            return value
    raise ValueError("a number, a string, None, or a list or dict of those")


def _conversion(kind: type, expected: str, *accepted: type) -> Callable[[Any], Any]:
    def convert(value: Any) -> Any:
        if type(value) not in accepted or (kind is bool and value not in (0, 1)):
            raise ValueError(expected)
        return kind(value)

    return convert


_CONVERSIONS = {
    "int": _conversion(int, "an integer", int),
    "float": _conversion(float, "a number", int, float),
    "bool": _conversion(bool, "True or False", bool, int),
    "str": _conversion(str, "a string", str),
}
