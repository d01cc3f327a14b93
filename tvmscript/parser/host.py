"""The Python around the scripts: its imports and constants are followed, and the rest is not."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import tvmscript_grammar
from tvmscript import ir
from tvmscript.builder import IRBuilder
from tvmscript.diagnostics import Diagnostic, Rule, ScriptError, Source, Span
from tvmscript.parser import vocabulary
from tvmscript.parser.context import Host
from tvmscript.parser.decorators import script_decorator
from tvmscript.parser.errors import NOT_SCRIPT, TOO_LARGE, Silenced
from tvmscript.parser.evaluator import Evaluator
from tvmscript.parser.module_reader import ModuleReader
from tvmscript.parser.relax_macros import relax_macro
from tvmscript.parser.statements import bound_names
from tvmscript.parser.tir_reader import MACROS, tir_macro
from tvmscript.parser.values import POISON, UNKNOWN, Namespace, Word
from tvmscript.parser.vocabulary.metadata import BAD_METADATA
from tvmscript_grammar import nodes

SYNTAX = Rule("E0100", "syntax", "A script is written in Python's syntax.")

_COMMENTED_IMPORT = re.compile(r"#\s*((?:from|import) (?:tvm|typing)\b.*)")
_KNOWN_PACKAGES = ("tvm", "typing")


@dataclass(slots=True)
class Definition:
    """A module or a bare function. `node` is None if it could not be built."""

    name: str
    node: ir.IRModule | ir.Function | ir.PrimFunc | None
    findings: list[Diagnostic]
    is_nested: bool


class HostReader:
    """Finds the definitions in a file, and reads each with the names that are bound before it."""

    def __init__(self, source: Source, defines: Mapping[str, object]) -> None:
        names: dict[str, object] = {alias: Namespace(alias) for alias in ("T", "R", "I")}
        names |= {"tvm": Namespace("tvm"), "TypeVar": vocabulary.find("typing", "TypeVar")}
        names |= {
            "script": Namespace("tvm.script"),
            "tirx": names["T"],
            "relax": names["R"],
            "ir": names["I"],
        }
        names |= {"Tx": Namespace("T.tile"), "Axis": Namespace("Axis")}
        self._host = Host(source, names, defines)
        self._deferred: list[tuple[nodes.FunctionDef | nodes.ClassDef, dict[str, object]]] = []
        self._depth = 0
        self.analyses = self._host.analyses
        self.definitions: list[Definition] = []
        self.syntax_errors: list[Diagnostic] = []
        self.findings: list[Diagnostic] = []
        """All errors: of syntax, of imports and of every definition."""

    @tvmscript_grammar.collector_paused()
    def read(self) -> None:
        source = self._host.source
        tree = tvmscript_grammar.parse(source.text)
        for message, start, end in tree.errors:
            self.syntax_errors.append(SYNTAX.diagnostic(message, Span(source, start, end)))
        self._read_commented_imports(tree)
        try:
            self._read_scopes(tree.body)
        except RecursionError:
            self.syntax_errors.append(TOO_LARGE.diagnostic("the file is nested too deeply"))
        self.findings += self.syntax_errors

    def _read_scopes(self, body: list[nodes.Stmt]) -> None:
        self._read_body(body)
        # A function's body runs after the scope around it, so it sees that scope's last values.
        self._depth = 1
        for node, outer in self._deferred:
            self._host.names = dict(outer)
            if isinstance(node, nodes.FunctionDef):
                args = tvmscript_grammar.children(node.args)
                self._forget(arg.arg for arg in args if isinstance(arg, nodes.Arg))
            self._read_body(node.body)

    def _read_commented_imports(self, tree: tvmscript_grammar.SyntaxTree) -> None:
        for comment in tree.comments:
            if found := _COMMENTED_IMPORT.match(comment.text):
                for statement in tvmscript_grammar.parse(found[1]).body:
                    if isinstance(statement, (nodes.Import, nodes.ImportFrom)):
                        for name, path in _imports(statement):
                            with suppress(ScriptError):
                                if (value := _resolve(path)) is not UNKNOWN:
                                    self._host.names[name] = value

    def _read_body(self, body: list[nodes.Stmt]) -> None:
        for statement in body:
            match statement:
                case nodes.Import() | nodes.ImportFrom():
                    self._import(statement)
                case nodes.FunctionDef() | nodes.ClassDef():
                    self._definition(statement)
                case nodes.Assign(targets, value):
                    self._assign(statement, targets, value)
                case nodes.AnnAssign(target, _, nodes.Expression() as value):
                    self._assign(statement, [target], value)
                case nodes.ErrorStmt(names):
                    self._host.names.update(dict.fromkeys(names, POISON))
                case _:
                    self._skip(statement)

    def _import(self, statement: nodes.Import | nodes.ImportFrom) -> None:
        host = self._host
        for name, path in _imports(statement):
            if name == "*":
                host.has_star_import = True
                continue
            try:
                host.names[name] = _resolve(path)
            except ScriptError as error:
                span = Span(host.source, statement.start, statement.end)
                self.findings += error.at(span).diagnostics
                host.names[name] = POISON

    def _definition(self, node: nodes.FunctionDef | nodes.ClassDef) -> None:
        host = self._host
        definition = Definition(node.name, None, [], self._depth > 0)
        cx = Evaluator(host, IRBuilder(), definition.findings)
        try:
            options = script_decorator(cx, node)
            if options is None:
                self._forget([node.name])
                if "global" in cx.words(node):
                    parts = tvmscript_grammar.walk(node)
                    self._forget(n for g in parts if isinstance(g, nodes.Global) for n in g.names)
                self._deferred.append((node, host.names))
                return
            if options.path == "R.macro" and isinstance(node, nodes.FunctionDef):
                host.names[node.name] = relax_macro(cx, node, options)
                return
            if options.path in MACROS and isinstance(node, nodes.FunctionDef):
                host.names[node.name] = tir_macro(cx, node, options)
                return
            if options.path == "I.pyfunc":
                raise NOT_SCRIPT.error("`I.pyfunc` marks a member of a module", cx.head(node))
            host.names.pop(node.name, None)
            reader = ModuleReader(host, definition.findings)
            if isinstance(node, nodes.ClassDef):
                definition.node = reader.read_module(node, options)
            else:
                definition.node = reader.read_function(node, options)
        except Exception as error:
            cx.report(error, node)
        host.names[node.name] = definition.node or POISON
        self.definitions.append(definition)
        self.findings += definition.findings

    def _assign(
        self, statement: nodes.Stmt, targets: list[nodes.Expression], value: nodes.Expression
    ) -> None:
        cx = Evaluator(self._host, IRBuilder(), [])
        try:
            result = cx.value(value)
            pairs = [(cx.name_of(t), v) for each in targets for t, v in cx.unpack(each, result)]
            self._host.names.update({name: cx.named(name, part) for name, part in pairs})
        except (Silenced, ScriptError, RecursionError):
            self._skip(statement)
            # No run of the file could make sense of damaged metadata either.
            if damage := [each for each in cx.findings if each.code == BAD_METADATA.code]:
                self.findings += damage
                self._host.names.update(dict.fromkeys(bound_names(statement), POISON))

    def _skip(self, statement: nodes.Stmt) -> None:
        """Pass over a statement: whatever it may bind or change is unknown from here on."""
        names = self._host.names
        bodies = _bodies(statement)
        if not bodies:
            changed = [names.get(name) for name in _mutated_names(statement)]
            identities = {id(value) for value in changed if isinstance(value, (list, dict))}
            if identities:
                self._forget([name for name, value in names.items() if _holds(value, identities)])
        bound = bound_names(statement)
        if isinstance(statement, (nodes.For, nodes.While)) or not bodies:
            self._forget(bound)
        self._forget(n for item in getattr(statement, "items", ()) for n in bound_names(item))
        for body in bodies:
            self._depth += 1
            self._read_body(body)
            self._depth -= 1
            # Which body runs is not known. An import of the vocabulary means the same either way.
            self._forget([n for n in bound if not isinstance(names.get(n), (Namespace, Word))])

    def _forget(self, names: Iterable[str]) -> None:
        self._host.names.update(dict.fromkeys(names, UNKNOWN))


def _mutated_names(statement: nodes.Stmt) -> set[str]:
    """The names of the lists and dicts that a simple statement might change in place."""
    suspects: list[nodes.Node] = []
    for node in tvmscript_grammar.walk(statement):
        match node:
            case nodes.Call(nodes.Attribute(receiver)) | nodes.AugAssign(receiver):
                suspects.append(receiver)
            case nodes.Assign(targets) | nodes.Delete(targets):
                suspects += [each for each in targets if not isinstance(each, nodes.Name)]
            case nodes.ExprStmt(nodes.Call(callee, args)) if getattr(callee, "id", "") != "print":
                suspects += args
    parts = (part for suspect in suspects for part in tvmscript_grammar.walk(suspect))
    return {part.id for part in parts if isinstance(part, nodes.Name)}


def _holds(value: object, identities: set[int]) -> bool:
    """Whether a value is, or contains, one of some lists and dicts."""
    if not isinstance(value, (tuple, list, dict)):
        return False
    parts = value.values() if isinstance(value, dict) else value
    return id(value) in identities or any(_holds(part, identities) for part in parts)


def _bodies(statement: nodes.Stmt) -> list[list[nodes.Stmt]]:
    if isinstance(statement, nodes.AsyncFunctionDef):
        return []
    # Handlers come first, so that an import under `try` wins over its fallback.
    clauses = [*getattr(statement, "handlers", ()), statement, *getattr(statement, "cases", ())]
    fields = ("body", "orelse", "finalbody")
    return [
        body for clause in clauses for field in fields if (body := getattr(clause, field, None))
    ]


def _imports(statement: nodes.Import | nodes.ImportFrom) -> list[tuple[str, str]]:
    """Each name that an import binds, with the dotted path of its value."""
    if isinstance(statement, nodes.ImportFrom):
        package = "." * statement.level + (statement.module or "")
        return [(a.asname or a.name, f"{package}.{a.name}") for a in statement.names]
    roots = [(alias, alias.name.partition(".")[0]) for alias in statement.names]
    return [(a.asname, a.name) if a.asname else (root, root) for a, root in roots]


def _resolve(path: str) -> object:
    root, *rest = path.split(".")
    value: object = Namespace(root) if root in _KNOWN_PACKAGES else UNKNOWN
    for name in rest:
        value = vocabulary.find(value.path, name) if isinstance(value, Namespace) else UNKNOWN
    return value
