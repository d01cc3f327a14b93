"""Which expressions can be assigned to or deleted."""

from tvmscript_grammar import nodes as n
from tvmscript_grammar.rules.common import reject

_SINGLE_TARGETS = (n.Name, n.Attribute, n.Subscript)
_DESCRIPTIONS: dict[type[n.Expression], str] = {
    n.Call: "a call",
    n.Compare: "a comparison",
    n.Constant: "a literal",
    n.JoinedStr: "a literal",
    n.List: "a list",
    n.Starred: "a starred expression",
    n.Tuple: "a tuple",
}


def check_single_target(target: n.Expression, action: str) -> None:
    """Reject all but a name, an attribute or a subscript."""
    if not isinstance(target, _SINGLE_TARGETS):
        what = _DESCRIPTIONS.get(type(target), "this expression")
        raise reject(f"cannot {action} {what}", target)


def check_target(target: n.Expression, *, deleting: bool = False) -> n.Expression:
    """Return `target` if it is a single target, or tuples and lists of them."""
    pending = [target]
    while pending:
        part = pending.pop()
        if isinstance(part, n.Tuple | n.List):
            pending += reversed(part.elts)
        elif isinstance(part, n.Starred) and not deleting:
            pending.append(part.value)
        else:
            check_single_target(part, "delete" if deleting else "assign to")
    return target
