"""The frame of a module, and what the frames of its Relax and TIR functions share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tvmscript import ir
from tvmscript.builder.frame import MISPLACED, REPEATED, Frame, built
from tvmscript.diagnostics import Rule, Span

if TYPE_CHECKING:
    from tvmscript.builder.builder import IRBuilder

PRIVATE_SYMBOL = Rule(
    "E0203", "private-symbol", "A private function cannot be reached by a global symbol."
)


class ModuleFrame(Frame):
    """Collects the functions that are built inside it."""

    description = "a module"

    def __init__(self, builder: IRBuilder) -> None:
        super().__init__(builder)
        self.functions: dict[str, ir.Function | ir.PrimFunc] = {}
        self.global_vars: dict[str, ir.GlobalVar] = {}
        self.attrs: dict[str, Any] = {}
        self.externs: dict[str, ir.ExternFunc] = {}
        self.global_infos: dict[str, tuple[ir.Node, ...]] = {}
        self._module: ir.IRModule | None = None

    @property
    def module(self) -> ir.IRModule:
        """The module, after exit."""
        return built(self._module, "the module")

    def declare(self, name: str, ty: ir.Type, span: Span | None = None) -> ir.GlobalVar:
        """Make a function callable before it is defined."""
        self.global_vars[name] = ir.GlobalVar(name, ty, span=span)
        return self.global_vars[name]

    def define(
        self, name: str, function: ir.Function | ir.PrimFunc | ir.ExternFunc
    ) -> ir.GlobalVar:
        """Add a finished function. Later calls see its own type in place of a declared one."""
        if name in self.functions or name in self.externs:
            raise REPEATED.error(f"the module already has a function `{name}`", function.span)
        if isinstance(function, ir.ExternFunc):
            self.externs[name] = function
        else:
            self.functions[name] = function
        return self.declare(name, ir.type_of(function), function.span)

    def _start(self) -> None:
        if self.builder.frames:
            raise MISPLACED.error("a module cannot be nested", self.loc)

    def _finish(self) -> None:
        self._module = ir.IRModule(
            dict(self.functions),
            dict(self.attrs),
            dict(self.externs),
            dict(self.global_infos),
            span=self.loc,
        )


def enclosing_module(builder: IRBuilder) -> ModuleFrame | None:
    """The module under construction, if there is one."""
    frames = builder.frames
    return frames[0] if frames and isinstance(frames[0], ModuleFrame) else None


def publish(builder: IRBuilder, function: ir.Function | ir.PrimFunc) -> ir.GlobalVar:
    """Add a function to the enclosing module, if any, and give the name that calls it."""
    if module := enclosing_module(builder):
        return module.define(function.name, function)
    return ir.GlobalVar(function.name, ir.type_of(function), span=function.span)


def function_attrs(attrs: ir.Attrs, name: str, is_private: bool, span: Span | None) -> ir.Attrs:
    """A function's attributes, less a `global_symbol` that only repeats its name."""
    if is_private and "global_symbol" in attrs:
        raise PRIVATE_SYMBOL.error(f"`{name}` is private, but has a `global_symbol`", span)
    return {key: value for key, value in attrs.items() if (key, value) != ("global_symbol", name)}
