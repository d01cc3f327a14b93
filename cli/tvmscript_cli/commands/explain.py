"""`tvmscript explain`: the rule behind a diagnostic's code."""

import sys
from argparse import Namespace
from collections.abc import Iterator

from tvmscript.diagnostics import Rule, did_you_mean
from tvmscript_cli.errors import UsageError
from tvmscript_cli.rules import HOW, declared_rules, examples
from tvmscript_cli.terminal import Code, Line, Styled, table, write


def execute(options: Namespace) -> int:
    """List all rules, or explain the one that has this code or name."""
    rules = declared_rules()
    if options.code is None:
        rows = [(Styled(rule.code, "bold"), rule.name, rule.explanation) for rule in rules]
        write(table(rows), sys.stdout)
        return 0
    known = {key: rule for rule in rules for key in (rule.code, rule.name)}
    rule = known.get(options.code.upper()) or known.get(options.code)
    if rule is None:
        similar = did_you_mean(options.code, (each.name for each in rules))
        advice = similar or "`tvmscript explain` lists them"
        raise UsageError(f"there is no code `{options.code}`", help=advice)
    write(_explain(rule), sys.stdout)
    return 0


def _explain(rule: Rule) -> Iterator[Line]:
    example = examples()[rule.code]
    yield from ([Styled(f"{rule.code}: {rule.name}", "bold")], [], [rule.explanation])
    yield [HOW[example.how]]
    sections = ("Wrong:", "bold red", example.wrong), ("Right:", "bold green", example.right)
    for title, style, text in sections:
        yield from ([], [Styled(title, style)], [])
        for line in text.splitlines():
            yield ["    ", Code(line)] if line else []
