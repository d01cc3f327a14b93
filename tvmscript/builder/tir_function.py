"""The frame of a TIR function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tvmscript import ir
from tvmscript.builder.frame import built
from tvmscript.builder.module import function_attrs, publish
from tvmscript.builder.sizes import scalar_variables, unbound_size
from tvmscript.builder.tir import BodyFrame
from tvmscript.diagnostics import ScriptError

if TYPE_CHECKING:
    from tvmscript.builder.builder import IRBuilder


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
        self.check_well_formed = True
        self.has_blocks = False
        self._sizes: set[ir.PrimVar] = set()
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
        self._sizes.add(var)
        return var

    def _finish(self) -> None:
        body = self._rooted_body()
        if self.check_well_formed:
            self._require_sizes(body)
        self._function = ir.PrimFunc(
            self.name,
            tuple(self.params),
            body,
            function_attrs(self.attrs, self.name, self.is_private, self.loc),
            self.is_private,
            self.s_tir,
            span=self.loc,
        )
        self._global_var = publish(self.builder, self._function)

    def _rooted_body(self) -> ir.Body:
        """The body inside a root block, unless it needs none or is one."""
        body = tuple(self.statements)
        is_root = len(body) == 1 and isinstance(body[0], ir.Block) and not body[0].axes
        if self.buffers or (self.has_blocks and not is_root):
            return (ir.Block("root", buffers=tuple(self.buffers), body=body, span=self.loc),)
        return body

    def _require_sizes(self, body: ir.Body) -> None:
        unbound = self._sizes - {size for size, _ in scalar_variables(self.params)}
        errors = []
        for size, span in scalar_variables(body) if unbound else ():
            if size in unbound:
                unbound.remove(size)
                errors += unbound_size(size, span, "a `T.match_buffer`").diagnostics
        if errors:
            raise ScriptError(errors)
