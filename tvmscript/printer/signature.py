"""What Relax and TIR functions share: parameters, symbolic sizes and attributes."""

from collections.abc import Mapping
from typing import Any

from tvmscript import ir
from tvmscript.printer.buffers import buffer_call, needs_match
from tvmscript.printer.constants import constant
from tvmscript.printer.devices import reference, target_data
from tvmscript.printer.document import (
    Bracketed,
    Doc,
    Line,
    assign,
    call,
    flat,
    list_of,
    number,
    phrase,
    string,
    tuple_of,
)
from tvmscript.printer.dtypes import dtype_annotation, new_variable
from tvmscript.printer.index_maps import index_map
from tvmscript.printer.scalars import Scalars, typed_constant
from tvmscript.printer.types import annotation


def signature_sizes(function: ir.Function | ir.PrimFunc) -> list[ir.PrimVar]:
    """The variables in a function's annotations that are not parameters themselves."""
    written: list[object] = [ir.type_of(p) for p in function.params if not needs_match(p)]
    if isinstance(function, ir.Function):
        written.append(function.ret_ty)
    return [var for var in ir.find(written, ir.PrimVar) if var not in function.params]


class Signature:
    """A function's `def` line. Making one names the parameters, and the sizes that have no name.

    Python evaluates annotations first, so what it could not compute by then is quoted.
    """

    def __init__(self, function: ir.Function | ir.PrimFunc, scalars: Scalars) -> None:
        self._function = function
        self._scalars = scalars
        names = scalars.names
        self.new_sizes = [var for var in signature_sizes(function) if var not in names]
        """The sizes that the body has to declare."""
        self._undefined: set[ir.Symbol] = {*self.new_sizes, *function.params}
        for symbol in (*function.params, *self.new_sizes):
            names.define(symbol)
        self.handles = {
            param: names.define(ir.PrimVar(f"{param.name}_handle", "handle"))
            for param in function.params
            if isinstance(param, ir.Buffer) and needs_match(param)
        }
        """The name in the header of each parameter that the body has to match."""

    def header(self, name: str) -> Doc:
        params = Bracketed("(", [self._parameter(each) for each in self._function.params], ")")
        if isinstance(self._function, ir.PrimFunc):
            dtype = self._function.ret_dtype
            result = [] if dtype == "void" else [" -> ", dtype_annotation(dtype)]
            return phrase("def ", name, params, *result)
        return phrase("def ", name, params, " -> ", annotation(self._function.ret_ty, self._size))

    def _parameter(self, param: ir.Var | ir.PrimVar | ir.Buffer) -> Doc:
        if isinstance(param, ir.Buffer):
            if param in self.handles:
                return f"{self.handles[param]}: T.handle"
            written = buffer_call("T.Buffer", param, self._size)
        else:
            written = annotation(ir.type_of(param), self._size)
        self._undefined.discard(param)
        return phrase(self._scalars.names.of(param), ": ", written)

    def _size(self, size: ir.PrimExpr) -> Doc:
        doc = self._scalars.size(size)
        is_plain = isinstance(size, ir.IntImm) or (
            isinstance(size, ir.Symbol) and size not in self._undefined
        )
        return doc if is_plain else string(flat(doc))


def declarations(symbols: list[Any], scalars: Scalars) -> list[Line]:
    """`n = T.int32()` for each scalar variable among `symbols`."""
    return [
        assign(scalars.names.of(var), new_variable(var.dtype))
        for var in symbols
        if isinstance(var, ir.PrimVar)
    ]


def attributes(callee: str, attrs: ir.Attrs, scalars: Scalars) -> list[Line]:
    """The statement that sets attributes, if there are any."""
    return [call(callee, attribute(attrs, scalars))] if attrs else []


def attribute(value: object, scalars: Scalars) -> Doc:
    """The value of an attribute."""
    match value:
        case None:
            return "None"
        case str():
            return string(value)
        case int() | float():
            return number(value)
        case tuple() | list():
            return list_of(attribute(item, scalars) for item in value)
        case Mapping():
            pairs = [(attribute(k, scalars), ": ", attribute(v, scalars)) for k, v in value.items()]
            return Bracketed("{", [phrase(*pair) for pair in pairs], "}")
        case ir.IntImm() | ir.FloatImm():
            return typed_constant(value)
        case ir.PrimExpr() | ir.Buffer():
            return scalars.expr(value)
        case ir.TargetSpec() | ir.IterVar() | ir.Reducer():
            return _subject(value, scalars)
        case ir.BufferRegion():
            return scalars.region(value)
        case ir.Type():
            return annotation(value, scalars.size)
        case ir.GlobalVar():
            return scalars.function(value)
        case ir.VDevice() | ir.DeviceMesh() | ir.Device():
            return reference(value)
        case ir.Constant():
            return constant(value)
        case ir.IndexMap():
            return index_map(value, scalars)
    raise TypeError(f"a {type(value).__name__} cannot be printed as an attribute")


def _subject(value: ir.TargetSpec | ir.IterVar | ir.Reducer, scalars: Scalars) -> Doc:
    """One of the nodes that only attributes hold."""
    expr = scalars.expr
    if isinstance(value, ir.TargetSpec):
        options = dict(value.options)
        host = attribute(options.pop("host"), scalars) if "host" in options else None
        return call("T.target", attribute(target_data(ir.TargetSpec(options)), scalars), host=host)
    if isinstance(value, ir.IterVar):
        span = value.domain
        domain = (
            call("T.Range", expr(span.start), expr(span.start + span.extent)) if span else "None"
        )
        return call("T.iter_var", expr(value.var), domain, string(value.kind), string(value.thread))
    with scalars.names.scope():
        params = ", ".join(map(scalars.names.define, (*value.lhs, *value.rhs)))
        results = [expr(each) for each in value.result]
    body = results[0] if len(results) == 1 else tuple_of(results)
    combiner = phrase(f"lambda {params}: ", body)
    return call("T.comm_reducer", combiner, list_of(map(expr, value.identity)))
