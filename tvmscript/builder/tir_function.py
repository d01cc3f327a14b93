"""The frame of a TIR function."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tvmscript import ir
from tvmscript.builder.frame import built
from tvmscript.builder.module import function_attrs, publish
from tvmscript.builder.sizes import UNBOUND_SIZE, scalar_variables, unbound_size
from tvmscript.builder.tir import BodyFrame
from tvmscript.diagnostics import Rule, ScriptError, Span

if TYPE_CHECKING:
    from tvmscript.builder.builder import IRBuilder

NO_MEMORY = Rule(
    "E0422", "buffer-without-memory", "A buffer is a parameter, or is allocated or declared."
)


class PrimFuncFrame(BodyFrame):
    """A TIR function. `buffers` holds those of its implicit root block."""

    def __init__(self, builder: IRBuilder, name: str) -> None:
        super().__init__(builder)
        self.name = name
        self.params: list[ir.Buffer | ir.PrimVar] = []
        self.attrs: dict[str, Any] = {}
        self.buffers: list[ir.Buffer] = []
        self.is_private = False
        self.s_tir = True
        self.ret_dtype = "void"
        self.check_well_formed = True
        self.view_offsets: dict[ir.Buffer, ir.PrimExpr] = {}
        self.threads: dict[ir.PrimVar, str] = {}
        """The thread of each variable from `env_thread`."""
        self.block_suffix = ""
        """What is added to the names of blocks, to tell apart those of a macro's uses."""
        self.has_blocks = False
        self._declared: set[ir.Node] = set()
        self._function: ir.PrimFunc | None = None
        self._global_var: ir.GlobalVar | None = None

    @property
    def function(self) -> ir.PrimFunc:
        """The function, after exit."""
        return built(self._function, "the function")

    @property
    def global_var(self) -> ir.GlobalVar:
        """What calls the function, after exit."""
        return built(self._global_var, "the function's global variable")

    def param(self, name: str, shape: Sequence[ir.Scalar], dtype: str = "float32") -> ir.Buffer:
        """Add a buffer parameter. The sizes in its shape come into scope."""
        buffer = self.builder.buffer(name, shape, dtype)
        self.params.append(buffer)
        return buffer

    def scalar_param(self, var: ir.PrimVar) -> ir.PrimVar:
        """Add a scalar parameter, which may also be a size in shapes."""
        self.params.append(var)
        return var

    def size(self, var: ir.PrimVar) -> ir.PrimVar:
        """Declare a symbolic size. Using it is an error unless a parameter binds it by exit."""
        self._declared.add(var)
        return var

    def undeclared(self, buffer: ir.Buffer) -> ir.Buffer:
        """Note a buffer that has no memory. Loading or storing it is an error."""
        self._declared.add(buffer)
        return buffer

    def env_thread(self, name: str, thread: str, dtype: str = "int32") -> ir.PrimVar:
        """A variable that any number of `launch_thread` frames can bind."""
        var = ir.PrimVar(name, dtype, span=self.builder.loc)
        self.threads[var] = thread
        return self.size(var)

    def _finish(self) -> None:
        body = self._rooted_body()
        if self.check_well_formed:
            self._require_values(body)
        self._function = ir.PrimFunc(
            self.name,
            tuple(self.params),
            body,
            function_attrs(self.attrs, self.name, self.is_private, self.loc),
            self.is_private,
            self.s_tir,
            self.ret_dtype,
            self.check_well_formed,
            span=self.loc,
        )
        self._global_var = publish(self.builder, self._function)

    def _rooted_body(self) -> ir.Body:
        """The body inside a root block, unless it needs none or is one."""
        body = tuple(self.statements)
        only = body[0] if len(body) == 1 else None
        if isinstance(only, ir.Block) and not only.axes and not self.buffers:
            return (_as_root(only),)
        if self.buffers or self.has_blocks:
            return (ir.Block("root", buffers=tuple(self.buffers), body=body, span=self.loc),)
        return body

    def _require_values(self, body: ir.Body) -> None:
        unbound = self._declared.difference(ir.walk([_matched(p) for p in self.params]))
        if not unbound:
            return
        errors = []
        for part in ir.walk(body):
            if isinstance(part, (ir.BufferLoad, ir.BufferStore)) and part.buffer in unbound:
                unbound.remove(part.buffer)
                message = f"`{part.buffer.name}` has no memory"
                advice = "write `T.decl_buffer` or `T.alloc_buffer` in place of `T.Buffer`"
                errors += NO_MEMORY.error(message, part.span, help=advice).diagnostics
            elif isinstance(part, ir.MatchBuffer):
                unbound.difference_update(ir.walk(_matched(part.buffer)))
            elif isinstance(part, (ir.Let, ir.Bind, ir.IterVar, ir.LaunchThread)):
                unbound.discard(part.var)
        for size, span in scalar_variables(body):
            if size in unbound:
                unbound.remove(size)
                errors += self._without_value(size, span).diagnostics
        if errors:
            raise ScriptError(errors)

    def _without_value(self, var: ir.PrimVar, span: Span | None) -> ScriptError:
        if var not in self.threads:
            return unbound_size(var, span, "a `T.match_buffer`")
        advice = f"write `T.launch_thread({var.name}, extent)` before it is used"
        return UNBOUND_SIZE.error(f"the thread `{var.name}` is never launched", span, help=advice)


def _as_root(block: ir.Block) -> ir.Block:
    """A function's own outer block. If it says no more than the implicit one, it is that."""
    # Nothing is inferred for a root, so to declare no regions says nothing.
    root = replace(block, reads=block.reads or None, writes=block.writes or None)
    if (
        root.reads
        or root.writes
        or root.attrs
        or root.matches
        or root.init
        or root.predicate is not None
    ):
        return root
    match root.body:
        case (ir.Block(axes=()),):
            holds_blocks = False
        case _:
            holds_blocks = any(isinstance(each, ir.Block) for each in ir.walk(root.body))
    return replace(root, name="root") if root.buffers or holds_blocks else root


def _matched(param: ir.Buffer | ir.PrimVar) -> object:
    """What gets its value when an argument or a region is matched against `param`."""
    if isinstance(param, ir.Buffer):
        return param.shape, param.strides, param.elem_offset
    return param
