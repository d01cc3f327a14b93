"""Reading a TIR function."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, TypeVar

from tvmscript import ir
from tvmscript.builder import BlockFrame, BodyFrame, ForFrame, Frame, PrimFuncFrame
from tvmscript.diagnostics import ScriptError
from tvmscript.parser import arithmetic
from tvmscript.parser.errors import BAD_VALUE, NOT_SCRIPT, Silenced, unsupported
from tvmscript.parser.statements import BAD_SIGNATURE, BodyReader, bound_names
from tvmscript.parser.values import (
    POISON,
    BufferType,
    Data,
    Decorator,
    Let,
    Loops,
    Mutable,
    Remap,
    Word,
    as_dtype,
    describe,
    expect,
    wrong_value,
)
from tvmscript.parser.vocabulary import BUILTINS
from tvmscript.parser.vocabulary.tir import evaluate, range_loop
from tvmscript_grammar import nodes

_F = TypeVar("_F", bound=Frame)

_RANGE = Word("range", range_loop)


class TirReader(BodyReader):
    language = "a TIR function"
    _has_signature = True

    def read(self, node: nodes.FunctionDef, options: Decorator) -> PrimFuncFrame:
        """Build the function. Raises `Silenced` if it has errors."""
        cx = self.cx
        self.at(node)
        frame = self.builder.prim_func(
            node.name, is_private=options.is_private, s_tir=options.s_tir
        )
        frame.check_well_formed = options.check_well_formed
        with frame:
            cx.prim_func = frame
            for arg in self.parameters(node):
                self._parameter(frame, arg)
            if node.returns and not _is_none(node.returns):
                cx.report(unsupported("a TIR function that returns a value"), node.returns)
                self._has_signature = False
            self.read_body(node.body)
            if not self._has_signature:
                raise Silenced  # a parameter or a size may be missing, so its type is not known
            for param in frame.params:
                if param.dtype == "handle":
                    advice = f"give it a shape: `T.match_buffer({param.name}, shape, dtype)`"
                    raise unsupported("a handle that is not a buffer", param.span, advice)
        if cx.failures:
            raise Silenced
        return frame

    def _parameter(self, frame: PrimFuncFrame, arg: nodes.Arg) -> None:
        cx = self.cx
        try:
            if arg.annotation is None:
                advice = 'write `T.Buffer(shape, "float32")`, or a dtype such as `T.int32`'
                raise BAD_SIGNATURE.error(f"the parameter `{arg.arg}` has no type", help=advice)
            ty = cx.value(arg.annotation)
            self.at(arg)
            if isinstance(ty, BufferType):
                frame.params.append(replace(ty.buffer, name=arg.arg, span=self.builder.loc))
            elif isinstance(ty, Word) and isinstance(ty.bare, ir.PrimType):
                frame.scalar_param(cx.declare_size(arg.arg, ty.bare.dtype))
            else:
                raise wrong_value("`T.Buffer(...)`, `T.handle` or a dtype such as `T.int32`", ty)
            cx.bind(arg.arg, frame.params[-1])
        except Exception as error:
            cx.report(error, arg)
            self.poison([arg.arg])
            self._has_signature = False
            cx.doubtful |= cx.words(arg) - set(cx.sizes)

    def recover(self, statement: nodes.Stmt) -> None:
        if isinstance(statement, nodes.ErrorStmt) or self._mentions_handle(statement):
            self._has_signature = False
        # A failed store leaves a mutable scalar as usable as it was.
        names = self.cx.names
        self.poison(n for n in bound_names(statement) if not isinstance(names.get(n), Mutable))

    def _mentions_handle(self, statement: nodes.Stmt) -> bool:
        words = self.cx.words(statement)
        sizes = self.cx.sizes.values()
        return "match_buffer" in words or any(
            v.dtype == "handle" and v.name in words for v in sizes
        )

    # Assignments

    def _assign(self, node: nodes.Assign) -> None:
        if len(node.targets) > 1:
            raise NOT_SCRIPT.error("an assignment has one target")
        target = node.targets[0]
        if isinstance(target, nodes.Subscript):
            element, value = self.cx.values([target, node.value])
            self.at(node)
            self._store(element, value)
            return
        value = self.cx.value(node.value)
        self.at(node)
        if isinstance(value, Remap):
            self._remap(target, value)
        elif isinstance(target, nodes.Name):
            self._assign_name(target.id, value)
        else:
            self._assign_several(list(self.cx.unpack(target, value)))

    def _assign_several(self, pairs: list[tuple[nodes.Expression, object]]) -> None:
        cx = self.cx
        if any(self._overwrites(target) for target, _ in pairs):
            # As in Python, all of the right side is read before anything is written.
            pairs = [(target, self.builder.let("value", cx.scalar(v))) for target, v in pairs]
        for target, value in pairs:
            if isinstance(target, nodes.Subscript):
                self._store(cx.value(target), value)
            else:
                self._assign_name(cx.name_of(target), value)

    def _overwrites(self, target: nodes.Expression) -> bool:
        if isinstance(target, nodes.Name):
            return isinstance(self.cx.names.get(target.id), Mutable)
        return isinstance(target, nodes.Subscript)

    def _assign_name(self, name: str, value: object) -> None:
        cx = self.cx
        if isinstance(existing := cx.names.get(name), Mutable):
            self.builder.store(existing.buffer, [0], cx.scalar(value))
        elif isinstance(value, (ir.PrimExpr, int, float)):
            scalar = cx.scalar(value)
            self.builder.store(self._mutable(name, scalar.dtype), [0], scalar)
        elif isinstance(value, (BufferType, Data, ir.BufferRegion)):
            raise unsupported(f"naming {describe(value)}")
        else:
            cx.bind(name, cx.named(name, value))

    def _mutable(self, name: str, dtype: str) -> ir.Buffer:
        buffer = self.builder.alloc(self.builder.buffer(name, [1], dtype, "local"))
        self.cx.bind(name, Mutable(buffer))
        return buffer

    def _store(self, element: object, value: object) -> None:
        if isinstance(element, ir.BufferRegion):
            raise unsupported("storing a vector to a slice")
        load = expect(element, ir.BufferLoad, "a buffer's element or a mutable scalar to assign to")
        self.builder.store(load.buffer, load.indices, self.cx.scalar(value))

    def _remap(self, target: nodes.Expression, remap: Remap) -> None:
        names = self._variable_names(target, len(remap.loop_vars))
        block = self.builder.innermost(BlockFrame, "an axis")
        for name, value in self._distribute(
            target, block.remap(remap.kinds, remap.loop_vars, names)
        ):
            self.cx.bind(name, value)

    def _distribute(self, target: nodes.Expression, values: Sequence[Any]) -> list[tuple[str, Any]]:
        """Share out a nest's variables. One name takes a lone variable, or a list of several."""
        is_single = isinstance(target, nodes.Name) and len(values) == 1
        pairs = self.cx.unpack(target, values[0] if is_single else list(values))
        return [(self.cx.name_of(name), value) for name, value in pairs]

    def _variable_names(self, target: nodes.Expression, count: int) -> list[str]:
        names = []
        for name, share in self._distribute(target, range(count)):
            names += [f"{name}_{at}" for at in share] if isinstance(share, list) else [name]
        return names

    def _annotated(self, node: nodes.AnnAssign) -> None:
        cx = self.cx
        name = cx.name_of(node.target)
        annotation, *given = cx.values([node.annotation, *filter(None, [node.value])])
        self.at(node)
        if isinstance(annotation, Let):
            if not given:
                raise BAD_VALUE.error("a `T.let` needs a value")
            cx.bind(name, self.builder.let(name, cx.scalar(given[0]), annotation.dtype))
            return
        buffer = self._mutable(name, as_dtype(annotation))
        if given:
            self.builder.store(buffer, [0], cx.scalar(given[0]))

    def _augmented(self, node: nodes.AugAssign) -> None:
        old, operand = self.cx.values([node.target, node.value])
        self.at(node)
        new = arithmetic.binary(self.cx, node.op, old, operand)
        if isinstance(node.target, nodes.Name) and not self._overwrites(node.target):
            raise BAD_VALUE.error(f"`{node.target.id}` cannot be changed")
        self._store(old, new)

    # Other simple statements

    def _expression(self, node: nodes.ExprStmt) -> None:
        value = self.cx.value(node.value)
        self.at(node)
        if value is not None and not isinstance(value, str):
            evaluate(self.cx, value)

    def _assert(self, node: nodes.Assert) -> None:
        test, *given = self.cx.values([node.test, *filter(None, [node.msg])])
        self.at(node)
        match given:
            case []:
                kind, message = "RuntimeError", ""
            case [str(message)]:
                kind = "RuntimeError"
            case [(str(kind), [*parts])]:
                message = "".join(expect(part, str, "a string") for part in parts)
            case _:
                raise wrong_value('a message, or ("ErrorKind", ["part", ...])', given[0])
        self.builder.assert_(self.cx.scalar(test, "a condition"), message, kind)

    def _jump(self, node: nodes.Return | nodes.Break | nodes.Continue) -> None:
        raise unsupported(f"`{type(node).__name__.lower()}` in TIR")

    def _function(self, node: nodes.FunctionDef) -> None:
        raise unsupported("a function or a macro inside a TIR function", self.cx.head(node))

    # Compound statements. If the head fails, the body is still read for its own errors.

    def _header(self, node: nodes.Expression, make: Callable[[], _F]) -> _F | None:
        try:
            return make()
        except Exception as error:
            self.cx.report(error, node)
            return None

    def _nested(
        self, frame: Frame | None, body: list[nodes.Stmt], names: Iterable[tuple[str, object]] = ()
    ) -> None:
        advice = "`{name}` is visible only inside the loop, block or branch that binds it"
        with frame or BodyFrame(self.builder), self.cx.scope(advice):
            for name, value in names:
                self.cx.bind(name, value)
            self.read_body(body)

    def _for(self, node: nodes.For) -> None:
        frame = self._header(node.iter, lambda: self._loops(node))
        if frame:
            self._nested(frame, node.body, self._distribute(node.target, frame.vars))
        else:
            self._nested(None, node.body, [(name, POISON) for name in bound_names(node.target)])
        self._refuse_else(node)

    def _loops(self, node: nodes.For) -> ForFrame:
        cx, head = self.cx, node.iter
        if isinstance(head, nodes.Call) and isinstance(head.func, nodes.Name):
            is_range = cx.value(head.func) is BUILTINS["range"]
            loops = cx.call(head, _RANGE) if is_range else cx.value(head)
        else:
            loops = cx.value(head)
        nest = expect(loops, Loops, "`range(...)`, `T.grid(...)` or another kind of loop")
        self.builder.loc = self.cx.head(node)
        return nest.frame(self._variable_names(node.target, nest.depth))

    def _while(self, node: nodes.While) -> None:
        def loop() -> Frame:
            test = self.cx.value(node.test)
            self.at(node.test)
            return self.builder.while_loop(self.cx.scalar(test, "a condition"))

        self._nested(self._header(node.test, loop), node.body)
        self._refuse_else(node)

    def _refuse_else(self, node: nodes.For | nodes.While) -> None:
        if node.orelse:
            self.cx.report(NOT_SCRIPT.error("a TIR loop has no `else`"), node.orelse[0])

    def _if(self, node: nodes.If) -> None:
        try:
            test = self.cx.value(node.test)
            if isinstance(test, arithmetic.CONSTANTS):
                self.read_body(node.body if test else node.orelse)
                return
            self.at(node.test)
            frame = self.builder.if_stmt(self.cx.scalar(test, "a condition"))
        except (Silenced, ScriptError) as error:
            self.cx.report(error, node.test)
            self._nested(None, node.body)
            self._nested(None, node.orelse)
            raise Silenced from None
        with frame:
            self._nested(frame.then(), node.body)
            self._nested(frame.else_(), node.orelse)

    def _with(self, node: nodes.With) -> None:
        item = node.items[0]

        def scope() -> BodyFrame:
            frame = self.cx.value(item.context_expr)
            if len(node.items) > 1 or item.optional_vars:
                raise NOT_SCRIPT.error("a `with` takes one block, and no `as`")
            return expect(frame, BodyFrame, "`T.sblock(...)` or `T.init()`")

        frame = self._header(item.context_expr, scope)
        if frame is None:
            # What failed may have been a block, so a block's statements must not be misplaced.
            self.builder.nearest(PrimFuncFrame, "a block").s_tir = True
        names = [(name, POISON) for each in node.items for name in bound_names(each)]
        self._nested(frame or self.builder.block(), node.body, names)

    handlers: ClassVar[Mapping[type, Callable[[Any, Any], None]]] = {
        nodes.Assign: _assign,
        nodes.AnnAssign: _annotated,
        nodes.AugAssign: _augmented,
        nodes.ExprStmt: _expression,
        nodes.Assert: _assert,
        nodes.Return: _jump,
        nodes.Break: _jump,
        nodes.Continue: _jump,
        nodes.FunctionDef: _function,
        nodes.For: _for,
        nodes.While: _while,
        nodes.If: _if,
        nodes.With: _with,
    }


def _is_none(node: nodes.Expression) -> bool:
    return isinstance(node, nodes.Constant) and node.value is None
