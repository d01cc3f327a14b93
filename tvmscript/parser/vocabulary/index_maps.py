"""Index maps, which are written as lambdas."""

from dataclasses import replace

from tvmscript import ir
from tvmscript.parser.context import Context
from tvmscript.parser.errors import BAD_VALUE
from tvmscript.parser.values import Closure, as_dtype, expect, wrong_value


def as_index_map(cx: Context, value: object, dtype: str, rank: int = -1) -> ir.IndexMap:
    """Call a lambda on fresh variables. A `*parameter` stands for the rest of `rank` axes."""
    function = expect(value, Closure, "a lambda")
    names = list(function.parameters)
    if function.rest:
        if rank < 0:
            raise BAD_VALUE.error(f"the number of indices in `*{function.rest}` is not known")
        names += [f"{function.rest}_{axis}" for axis in range(rank - len(names))]
    span = cx.builder.loc
    variables = tuple(ir.PrimVar(name, dtype, span=span) for name in names)
    given = function.function(cx, *variables)
    results = []
    for each in given if isinstance(given, (tuple, list)) else [given]:
        results.append(cx.scalar(each, "an index"))
        if not ir.dtypes.is_integer(results[-1].dtype):
            raise wrong_value("an integer index", each)
    return ir.IndexMap(variables, tuple(results), span=span)


def index_map(
    cx: Context, mapping: object, *, inverse_index_map: object = None, index_dtype: object = "int64"
) -> ir.IndexMap:
    """`T.index_map`."""
    dtype = as_dtype(index_dtype)
    forward = as_index_map(cx, mapping, dtype)
    if inverse_index_map is None:
        return forward
    inverse = as_index_map(cx, inverse_index_map, dtype, len(forward.results))
    return replace(forward, inverse=inverse)
