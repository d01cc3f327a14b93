"""Axes and options of operators that are wrong, but that TVM reads without complaint."""

from collections.abc import Iterator, Sequence

from tvmscript import ir
from tvmscript.diagnostics import Diagnostic, ScriptError
from tvmscript.relations import infer_call

_BAD_AXIS_OR_OPTION = ("E0313", "E0350")
"""An exact relation also refuses what is merely beyond the compiler, which is no fault."""


def wrong_attributes(nodes: Sequence[ir.Node]) -> Iterator[Diagnostic]:
    """What the relations refuse in a function's attributes when they are asked to be exact."""
    passed = set()
    for call in nodes:
        if not (isinstance(call, ir.Call) and isinstance(call.op, str) and call.attrs):
            continue
        types = [ir.type_of(each) for each in call.args]
        # Sizes have no say in axes and options, so a model's many like calls are tried once.
        kind = call.op, repr(call.attrs), *(getattr(ty, "ndim", None) for ty in types)
        if kind in passed or not all(map(_is_exact, types)):
            continue
        try:
            infer_call(call.op, call.args, call.attrs, call.ty_args, span=call.span, exact=True)
        except ScriptError as error:
            yield from (each for each in error.diagnostics if each.code in _BAD_AXIS_OR_OPTION)
        else:
            passed.add(kind)


def _is_exact(ty: ir.Type) -> bool:
    if isinstance(ty, ir.TupleType):
        return all(map(_is_exact, ty.fields))
    if isinstance(ty, ir.TensorType):
        return ty.shape is not None and ty.dtype is not None
    return ty.values is not None if isinstance(ty, ir.ShapeType) else isinstance(ty, ir.PrimType)
