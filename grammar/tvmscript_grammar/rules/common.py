"""The table of rule functions, and those that several parts of the grammar share."""

from collections.abc import Callable
from contextvars import ContextVar
from operator import itemgetter
from typing import Any, TypeVar

from tvmscript_grammar.nodes import Node
from tvmscript_grammar.tokens import Token
from tvmscript_grammar.tree import Rejected

# The values of a rule's symbols, tokens included, with None for each one left out of `[...]`.
# Only the grammar knows their types.
Parts = list[Any]
_Rule = TypeVar("_Rule", bound=Callable[[Parts], object])

_RULES: dict[str, Callable[[Parts], object]] = {"first": itemgetter(0)}

# `(a) + b` starts at the parenthesis, but `a` does not. So a node's span takes in its parentheses
# until the line is parsed, and its own span waits here.
GROUPED: ContextVar[dict[Node, tuple[int, int]]] = ContextVar("grouped")


class Transformer:
    """Lark's inline transformer, which has a method for each function marked `rule`."""

    def __getattr__(self, name: str) -> Callable[[Parts], object]:
        if name not in _RULES:
            raise AttributeError(name)
        return _RULES[name]


def rule(function: _Rule) -> _Rule:
    """Make `function` the builder of the grammar's rule or alias of the same name."""
    _RULES[function.__name__] = function
    return function


def reject(message: str, culprit: Node | Token) -> Rejected:
    """The exception that blames `culprit`."""
    return Rejected(message, culprit.start, culprit.end)


def end_of(parts: Parts) -> int:
    """Where the last part that is present ends."""
    end: int = next(part for part in reversed(parts) if part is not None).end
    return end


@rule
def new_list(parts: Parts) -> Parts:
    return parts[:1]


@rule
def append(parts: Parts) -> Parts:
    items: Parts = parts[0]
    items.append(parts[-1])
    return items


@rule
def separated(parts: Parts) -> Parts:
    return parts[::2]


@rule
def group(parts: Parts) -> Node:
    node: Node = parts[1]
    GROUPED.get().setdefault(node, (node.start, node.end))
    node.start, node.end = parts[0].start, parts[2].end
    return node
