"""Builds simple statements."""

from tvmscript_grammar import nodes as n
from tvmscript_grammar.rules.common import GROUPED, Parts, end_of, rule
from tvmscript_grammar.rules.expressions import name
from tvmscript_grammar.rules.targets import (
    check_annotated_target,
    check_single_target,
    check_target,
)
from tvmscript_grammar.tokens import Token

_KEYWORD_STATEMENTS = {"pass": n.Pass, "break": n.Break, "continue": n.Continue}


@rule
def expression_statement(parts: Parts) -> n.ExprStmt:
    return n.ExprStmt(parts[0], start=parts[0].start, end=parts[0].end)


@rule
def another_target(parts: Parts) -> Parts:
    targets: Parts = parts[0]
    targets.append(parts[1])
    return targets


@rule
def assign(parts: Parts) -> n.Assign:
    targets, value = parts
    for target in targets:
        check_target(target)
    return n.Assign(targets, value, start=targets[0].start, end=value.end)


@rule
def augmented_assign(parts: Parts) -> n.AugAssign:
    target, operator, value = parts
    check_single_target(target, f"use '{operator.value}' on")
    return n.AugAssign(target, operator.value[:-1], value, start=target.start, end=value.end)


@rule
def annotated_assign(parts: Parts) -> n.AnnAssign:
    target, _, annotation, _, value = parts
    check_annotated_target(target)
    simple = isinstance(target, n.Name) and target not in GROUPED.get()
    end = (value or annotation).end
    return n.AnnAssign(target, annotation, value, simple, start=target.start, end=end)


@rule
def type_alias(parts: Parts) -> n.TypeAlias:
    keyword, label, params, _, value = parts
    return n.TypeAlias(name([label]), params or [], value, start=keyword.start, end=value.end)


@rule
def return_statement(parts: Parts) -> n.Return:
    return n.Return(parts[1], start=parts[0].start, end=end_of(parts))


@rule
def delete(parts: Parts) -> n.Delete:
    keyword, targets, *comma = parts
    for target in targets:
        check_target(target, deleting=True)
    return n.Delete(targets, start=keyword.start, end=(comma or targets)[-1].end)


@rule
def keyword_statement(parts: Parts) -> n.Stmt:
    return _KEYWORD_STATEMENTS[parts[0].value](start=parts[0].start, end=parts[0].end)


@rule
def raise_statement(parts: Parts) -> n.Raise:
    return n.Raise(
        parts[1], parts[-1] if parts[1] else None, start=parts[0].start, end=end_of(parts)
    )


@rule
def assert_statement(parts: Parts) -> n.Assert:
    return n.Assert(parts[1], parts[3], start=parts[0].start, end=end_of(parts))


@rule
def scope_statement(parts: Parts) -> n.Stmt:
    kind = n.Global if parts[0].value == "global" else n.Nonlocal
    return kind([token.value for token in parts[1::2]], start=parts[0].start, end=parts[-1].end)


@rule
def dotted_name(parts: Parts) -> Token:
    return Token("NAME", "".join(token.value for token in parts), parts[0].start, parts[-1].end)


@rule
def alias(parts: Parts) -> n.Alias:
    original, _, renamed = parts
    return n.Alias(
        original.value, renamed and renamed.value, start=original.start, end=end_of(parts)
    )


@rule
def import_statement(parts: Parts) -> n.Import:
    return n.Import(parts[1::2], start=parts[0].start, end=parts[-1].end)


@rule
def import_source(parts: Parts) -> str:
    return dotted_name(parts).value


@rule
def imported(parts: Parts) -> tuple[list[n.Alias], int]:
    names = [part for part in parts if isinstance(part, n.Alias)]
    return names or [n.Alias("*", None, start=parts[0].start, end=parts[0].end)], parts[-1].end


@rule
def import_from(parts: Parts) -> n.ImportFrom:
    keyword, source, _, (names, end) = parts
    module = source.lstrip(".")
    level = len(source) - len(module)
    return n.ImportFrom(module or None, names, level, start=keyword.start, end=end)
