"""Walking and rewriting any node, derived from its fields."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from tvmscript.ir.node import Node, Symbol
from tvmscript.ir.scalars import FloatImm

Tree = TypeVar("Tree")
"""A node, or tuples and dicts that hold nodes."""
N = TypeVar("N", bound=Node)


def walk(tree: object) -> Iterator[Node]:
    """Every node of a tree in source order, parents first. A shared node comes once."""
    seen: set[Node] = set()
    pending = [tree]
    while pending:
        item = pending.pop()
        if isinstance(item, Node):
            if item not in seen:
                seen.add(item)
                yield item
                for name in reversed(item.child_fields):
                    pending.append(getattr(item, name))
        elif isinstance(item, (tuple, list)):
            pending.extend(reversed(item))
        elif isinstance(item, dict):
            pending.extend(reversed(item.values()))


def find(tree: object, kind: type[N]) -> list[N]:
    """The nodes of one class in a tree, each once, in source order."""
    return [each for each in walk(tree) if isinstance(each, kind)]


def uses(tree: object, nodes: Iterable[Node]) -> bool:
    """Whether any of `nodes` occurs in a tree."""
    return not set(nodes).isdisjoint(walk(tree))


def rewrite(tree: Tree, rule: Callable[[Node], Node | None]) -> Tree:
    """Apply `rule` bottom-up. It returns a replacement or None; unchanged nodes are reused."""
    done: dict[Node, Node] = {}

    def visit(item: Any) -> Any:
        if isinstance(item, Node):
            if item not in done:
                rebuilt = map_children(item, visit)
                replacement = rule(rebuilt)
                done[item] = rebuilt if replacement is None else replacement
            return done[item]
        return _map_container(item, visit)

    result: Tree = visit(tree)
    return result


def map_children(parent: N, change: Callable[[Any], Any]) -> N:
    """`parent` with `change` applied to each field that can hold nodes."""
    changed = {}
    for name in parent.child_fields:
        old = getattr(parent, name)
        if (new := change(old)) is not old:
            changed[name] = new
    if not changed:
        return parent
    values = (changed.get(name, getattr(parent, name)) for name in parent.field_names)
    return type(parent)(*values, span=parent.span)


def _map_container(item: object, change: Callable[[Any], Any]) -> object:
    if isinstance(item, tuple):
        items = tuple(map(change, item))
        return item if all(new is old for new, old in zip(items, item, strict=True)) else items
    if isinstance(item, dict):
        entries = {key: change(value) for key, value in item.items()}
        return item if all(entries[key] is value for key, value in item.items()) else entries
    return item


def substitute(tree: Tree, replacements: Mapping[Any, Node]) -> Tree:
    """Replace symbols, all at once. It does not look inside a symbol, at a buffer's shape, say."""
    return rewrite(tree, replacements.get) if replacements else tree


def fingerprint(tree: object) -> object:
    """A hashable value that is equal for equal trees over the very same symbols."""
    if isinstance(tree, FloatImm):
        return tree.dtype, tree.value.hex()
    if isinstance(tree, Node) and not isinstance(tree, Symbol):
        return type(tree), *[fingerprint(getattr(tree, name)) for name in tree.field_names]
    if isinstance(tree, tuple):
        return tuple(map(fingerprint, tree))
    return tuple((k, fingerprint(v)) for k, v in tree.items()) if isinstance(tree, dict) else tree
