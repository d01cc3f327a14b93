"""Index maps, as lambdas."""

from tvmscript import ir
from tvmscript.printer.document import Doc, call, phrase, string, tuple_of
from tvmscript.printer.scalars import Scalars


def index_map(mapping: ir.IndexMap, scalars: Scalars) -> Doc:
    dtype = mapping.variables[0].dtype if mapping.variables else "int64"
    return call(
        "T.index_map",
        _lambda(mapping, scalars),
        inverse_index_map=_lambda(mapping.inverse, scalars) if mapping.inverse else None,
        index_dtype=None if dtype == "int64" else string(dtype),
    )


def _lambda(mapping: ir.IndexMap, scalars: Scalars) -> Doc:
    with scalars.names.scope():
        names = ", ".join(map(scalars.names.define, mapping.variables))
        results = tuple_of(map(scalars.expr, mapping.results))
    return phrase(f"lambda {names}".strip(), ": ", results)
