"""Calls of functions: matching arguments with parameters, whose types may bind sizes."""

from collections.abc import Sequence
from typing import TypeVar

from tvmscript import ir
from tvmscript.diagnostics import Rule, ScriptError
from tvmscript.relations.lattice import Shaped, bind_sizes, detached, sizes_of, with_sizes
from tvmscript.relations.reporter import Facts, Reporter
from tvmscript.relations.wording import counted, show

ARGUMENT_MISMATCH = Rule(
    "E0309", "argument-mismatch", "The arguments of a call must fit the parameters of the function."
)

Types = TypeVar("Types", ir.Type, tuple[ir.Type, ...])


def stated_result(ty_args: Sequence[ir.Type]) -> ir.Type:
    """The type that a call of a packed function states: anything, one type, or a tuple."""
    if len(ty_args) > 1:
        return ir.TupleType(tuple(ty_args))
    return ty_args[0] if ty_args else ir.AnyType()


def call_result(callee: ir.FuncType, args: Sequence[ir.Type]) -> ir.Type:
    """The type of a call of a function, in the caller's sizes. A proved mismatch is an error."""
    if callee.params is None:
        return callee.ret
    args = [detached(arg) for arg in args]
    match_arguments(Reporter(Facts(), args), callee.params, args)
    return _instantiate(callee.ret, callee.params, args)


def match_arguments(
    reporter: Reporter, params: tuple[ir.Type, ...], args: Sequence[ir.Type]
) -> None:
    """Demand that arguments fit a function's parameters."""
    if len(params) != len(args):
        message = f"the function takes {counted(len(params), 'argument')}, but is given {len(args)}"
        raise ARGUMENT_MISMATCH.error(message)
    if not all(map(_is_static, params)):
        params = _instantiate(params, params, args)
    for place, wanted in enumerate(params):
        if isinstance(wanted, ir.PrimType) and ir.dtypes.is_pointer(wanted.dtype):
            continue  # a TIR function's `T.handle` takes anything
        try:
            reporter.assign(args[place], detached(wanted))
        except ScriptError as error:
            raise ARGUMENT_MISMATCH.error(
                f"argument {place + 1} is {show(args[place])}, "
                f"but the function takes {show(wanted)}",
                help=error.diagnostics[0].message,
            ) from None


def _is_static(ty: ir.Type) -> bool:
    """Whether it is a tensor of constant sizes, as most parameters of kernels are."""
    if not isinstance(ty, ir.TensorType) or ty.shape is None or ty.shape_var:
        return False
    return all(isinstance(size, ir.IntImm) for size in ty.shape)


def _instantiate(types: Types, params: tuple[ir.Type, ...], args: Sequence[ir.Type]) -> Types:
    """A callee's types in the caller's sizes, without the shapes that the arguments leave open."""
    bound = bind_sizes(params, args)
    unbound = set(ir.find(params, ir.PrimVar)) - bound.keys()

    def forget(node: ir.Node) -> ir.Node | None:
        if isinstance(node, Shaped) and ir.uses(sizes_of(node), unbound):
            return with_sizes(node, None, node.ndim)
        if isinstance(node, ir.TensorType) and node.shape_var:
            return with_sizes(node, node.shape, node.ndim)
        return None

    return ir.substitute(ir.rewrite(types, forget), bound)
