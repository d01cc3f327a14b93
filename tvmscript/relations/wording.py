"""Operators, types and values as messages spell them: the way a script does."""

from tvmscript import ir

_PREFIXES = {"relax": "R", "tirx": "T"}


def op_spelling(name: str) -> str:
    dialect, _, rest = name.partition(".")
    return f"{_PREFIXES[dialect]}.{rest}" if dialect in _PREFIXES else name


def show(value: object) -> str:
    """A size, a type or an attribute's value, for a message."""
    match value:
        case ir.IntImm():
            return str(value.value)
        case ir.Symbol():
            return value.name
        case ir.IncompleteType() | ir.ErrorType():
            return "an unknown type"
        case ir.Node():
            # Only the last line: the declarations of its symbols may come first.
            return value.script().strip().rpartition("\n")[2]
        case list() | tuple():
            return f"[{', '.join(map(show, value))}]"
        case None | str() | int() | float() | range():
            return repr(value)
    # Python's own spelling of any other object would show its address or its insides.
    return "a dict" if isinstance(value, dict) else "another kind of value"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
