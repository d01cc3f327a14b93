"""The words under `R` that stand for calls of other operators."""

from tvmscript import ir
from tvmscript.parser.context import Context
from tvmscript.parser.vocabulary.table import word


@word("R.linear")
def _linear(
    cx: Context, data: object, weight: object, bias: object = None, out_dtype: object = None
) -> ir.Call:
    transposed = cx.builder.call("relax.permute_dims", weight)
    product = cx.builder.call("relax.matmul", data, transposed, out_dtype)
    return product if bias is None else cx.builder.call("relax.add", product, bias)


@word("R.nn.relu6")
def _relu6(cx: Context, data: object) -> ir.Call:
    return cx.builder.call("relax.clip", data, 0, 6)


@word("R.nn.attention", "R.nn.attention_bias")
def _attention(
    cx: Context,
    query: object,
    key: object,
    value: object,
    bias: object = None,
    scale: object = None,
    causal_mask: object = None,
    window_size: object = None,
) -> ir.Call:
    """Under either name, it is the bias that picks the operator."""
    options = (scale, causal_mask, window_size)
    if bias is None:
        return cx.builder.call("relax.nn.attention", query, key, value, *options)
    return cx.builder.call("relax.nn.attention_bias", query, key, value, bias, *options)
