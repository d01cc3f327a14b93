"""`tvmscript check`: the errors and warnings in each file."""

import sys
from argparse import Namespace
from collections import Counter

import tvmscript
from tvmscript_cli.errors import CommandError, count
from tvmscript_cli.files import read_source
from tvmscript_cli.report import report
from tvmscript_cli.terminal import working, write


def execute(options: Namespace) -> int:
    """Findings are the result, and go to standard output."""
    paths = list(dict.fromkeys(options.files))
    sources, unreadable = [], []
    for path in paths:
        try:
            sources.append(read_source(path))
        except CommandError as error:
            unreadable += error.diagnostics
    findings = []
    with working("Checking") as show:
        for number, source in enumerate(sources, 1):
            show(f"Checking {source.filename} ({number} of {len(sources)})")
            findings += tvmscript.check(source.text, filename=source.filename)
    report(unreadable, sys.stderr)
    report(findings, sys.stdout)
    totals = Counter(each.severity for each in unreadable + findings)
    found = " and ".join(count(total, severity) for severity, total in sorted(totals.items()))
    verdict = f"Checked {count(len(paths), 'file')}: {found or 'no errors'}."
    if totals:
        write([[], [verdict]], sys.stderr)
        if findings and sys.stderr.isatty():
            write([[f"`tvmscript explain {findings[0].code}` tells more."]], sys.stderr)
    elif sys.stderr.isatty():
        write([[verdict]], sys.stderr)
    return 1 if totals["error"] else 0
