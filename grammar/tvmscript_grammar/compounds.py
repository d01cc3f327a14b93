"""Joins the lines of one block into statements: decorators, headers and the clauses after them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from tvmscript_grammar import nodes as n
from tvmscript_grammar.bindings import bound_names
from tvmscript_grammar.lexer import HEADER_KEYWORDS
from tvmscript_grammar.lines import header_length
from tvmscript_grammar.tokens import Token
from tvmscript_grammar.tree import SyntaxProblem

_HANDLERS = ("except", "except*")
_CONTINUATIONS = ("elif", "else", "finally", *_HANDLERS)
# What can come next, by a statement's first keyword and its latest.
_FOLLOWERS = {
    ("if", "if"): ("elif", "else"),
    ("if", "elif"): ("elif", "else"),
    ("for", "for"): ("else",),
    ("while", "while"): ("else",),
    ("try", "try"): (*_HANDLERS, "finally"),
    ("try", "except"): (*_HANDLERS, "else", "finally"),
    ("try", "except*"): (*_HANDLERS, "else", "finally"),
    ("try", "else"): ("finally",),
}
_WITH_BODY = (
    n.If | n.For | n.AsyncFor | n.While | n.With | n.AsyncWith | n.ExceptHandler | n.MatchCase
) | (n.FunctionDef | n.AsyncFunctionDef | n.ClassDef)


@dataclass(slots=True)
class Entry:
    """A line with the block below it. `body` has its statements, or those of that block."""

    keyword: str
    node: n.Node | None
    body: list[n.Stmt]
    tokens: list[Token]
    end: int
    broken: bool = False
    misplaced: bool = False
    block: list["Entry"] = field(default_factory=list)

    def blame(self, message: str, errors: list[SyntaxProblem]) -> None:
        """Report the line's first token, unless the line already has an error."""
        if not (self.broken or self.misplaced):
            errors.append(SyntaxProblem(message, self.tokens[0].start, self.tokens[0].end))
        self.misplaced = True


def statements(entries: list[Entry], errors: list[SyntaxProblem]) -> list[n.Stmt]:
    """The statements of a block whose inner blocks are finished."""
    result: list[n.Stmt] = []
    for chain in _chains(entries):
        if not chain[0].keyword and not chain[0].broken:
            result += chain[0].body
        elif _is_whole(chain, errors):
            result.append(_compound(chain))
        else:
            names = list(dict.fromkeys(_names_in(chain)))
            result.append(n.ErrorStmt(names, start=chain[0].tokens[0].start, end=chain[-1].end))
    return result


def check_cases(match: Entry, errors: list[SyntaxProblem]) -> None:
    """Give a `match` its cases, or mark it broken if any line of its block is not one."""
    strays = [entry for entry in match.block if entry.keyword != "case"]
    if strays:
        strays[0].blame("expected 'case'", errors)
    match.broken |= bool(strays) or any(entry.broken for entry in match.block)
    if isinstance(match.node, n.Match) and not match.broken:
        cases = map(_filled, match.block)
        match.node.cases = [case for case in cases if isinstance(case, n.MatchCase)]


def _chains(entries: list[Entry]) -> Iterator[list[Entry]]:
    chain: list[Entry] = []
    for entry in entries:
        if chain and not _continues(chain, entry):
            yield chain
            chain = []
        chain.append(entry)
    if chain:
        yield chain


def _continues(chain: list[Entry], entry: Entry) -> bool:
    first, last = chain[0], chain[-1]
    if last.keyword == "@" and not last.block:
        return entry.keyword in ("@", "def", "class") or (entry.broken and not entry.keyword)
    if entry.keyword not in _CONTINUATIONS:
        # A broken line with a block may be a misspelt `except`.
        return last.keyword == "try" and entry.broken and not entry.keyword and bool(entry.block)
    if first.keyword in _CONTINUATIONS or (first.broken and not first.keyword) or last.broken:
        return True
    return entry.keyword in _FOLLOWERS.get((first.keyword, last.keyword), ())


def _is_whole(chain: list[Entry], errors: list[SyntaxProblem]) -> bool:
    """Whether the clauses make a statement. If they do not, an error says why."""
    first, last = chain[0], chain[-1]
    handlers = [entry for entry in chain if entry.keyword in _HANDLERS and not entry.broken]
    if first.keyword in _CONTINUATIONS:
        first.blame(f"'{first.keyword}' does not continue any statement here", errors)
    elif first.keyword == "case":
        first.blame("'case' must be inside 'match'", errors)
    elif last.keyword == "@":
        last.blame("expected 'def' or 'class' after this decorator", errors)
    elif last.keyword == "try":
        last.blame("'try' needs 'except' or 'finally' after its block", errors)
    elif odd := next((entry for entry in handlers if entry.keyword != handlers[0].keyword), None):
        odd.blame("one 'try' cannot have both 'except' and 'except*'", errors)
    else:
        return not any(entry.broken for entry in chain)
    return False


def _filled(entry: Entry) -> n.Node | None:
    node = entry.node
    if isinstance(node, _WITH_BODY):
        node.body = entry.body
    if node:
        node.end = entry.end
    return node


def _compound(chain: list[Entry]) -> n.Stmt:
    if chain[0].keyword == "try":
        return _try(chain)
    if chain[0].keyword == "@":
        definition = _filled(chain[-1])
        assert isinstance(definition, n.FunctionDef | n.AsyncFunctionDef | n.ClassDef)
        decorators = (entry.node for entry in chain)
        definition.decorator_list = [node for node in decorators if isinstance(node, n.Expression)]
        return definition
    rest: list[n.Stmt] = []
    for entry in reversed(chain):
        node = _filled(entry)
        if isinstance(node, n.If | n.For | n.AsyncFor | n.While):
            node.orelse, node.end = rest, chain[-1].end
        rest = [node] if isinstance(node, n.Stmt) else entry.body
    return rest[0]


def _try(chain: list[Entry]) -> n.Stmt:
    blocks = {entry.keyword: entry.body for entry in chain}
    handlers = [node for node in map(_filled, chain) if isinstance(node, n.ExceptHandler)]
    kind = n.TryStar if "except*" in blocks else n.Try
    orelse, finalbody = blocks.get("else", []), blocks.get("finally", [])
    start, end = chain[0].tokens[0].start, chain[-1].end
    return kind(blocks["try"], handlers, orelse, finalbody, start=start, end=end)


def _names_in(chain: list[Entry]) -> Iterator[str]:
    pending = chain[::-1]
    while pending:
        entry = pending.pop()
        tokens = entry.tokens
        length = header_length(tokens) if tokens[0].type in HEADER_KEYWORDS else len(tokens)
        yield from bound_names(tokens[:length])
        if entry.keyword not in ("def", "class"):
            yield from bound_names(tokens[length:])
            pending += reversed(entry.block)
