"""Which expressions can be assigned to or deleted."""

from tvmscript_grammar import nodes as n
from tvmscript_grammar.rules.common import GROUPED, reject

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


def check_annotated_target(target: n.Expression) -> None:
    """Reject all but a single target. Python also refuses `(a).b`, reading `(a)` as all of it."""
    check_single_target(target, "annotate")
    grouped = GROUPED.get()
    head = target
    while head not in grouped and isinstance(head, n.Attribute | n.Subscript | n.Call):
        head = head.func if isinstance(head, n.Call) else head.value
    if head is not target and head in grouped and isinstance(head, _SINGLE_TARGETS):
        raise reject("an annotated target cannot start with these parentheses", head)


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
