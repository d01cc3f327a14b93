"""The `metadata` that TVM prints above a script: its constants, read from JSON as data."""

import math
import struct
from typing import Any

from tvmscript import ir
from tvmscript.diagnostics import Rule
from tvmscript.parser.context import Context
from tvmscript.parser.values import expect
from tvmscript.parser.vocabulary.table import word

BAD_METADATA = Rule(
    "E0151", "bad-metadata", "`tvm.ir.load_json` takes the text that TVM 0.27 prints for constants."
)

_MAGIC = 0xDD5E40F096B4A13F
_HEADER = struct.Struct("<QQiiiBBH")
"""A saved tensor's magic number, a reserved word, its device, its rank and its DLPack dtype."""
_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat"}
_BOOL = 6


@word("tvm.ir.load_json")
def _load_json(cx: Context, json_str: object) -> object:
    import json

    try:
        graph = json.loads(expect(json_str, str, "a string of JSON"))
        nodes = graph["nodes"]
        entries = _data(nodes, graph["root_index"], "ffi.Map")
        return {
            _data(nodes, key, "ffi.String"): [
                _constant(cx, nodes, each) for each in _data(nodes, items, "ffi.Array")
            ]
            for key, items in zip(entries[::2], entries[1::2], strict=True)
        }
    except (LookupError, TypeError, ValueError, struct.error) as error:
        raise BAD_METADATA.error(f"this is not a table of constants: {error}") from None


def _data(nodes: Any, index: int, kind: str) -> Any:
    if nodes[index]["type"] != kind:
        raise ValueError(f"node {index} is a {nodes[index]['type']}, not a {kind}")
    return nodes[index]["data"]


def _constant(cx: Context, nodes: Any, index: int) -> ir.Constant | str:
    import base64

    if nodes[index]["type"] == "ir.StringImm":
        index = nodes[index]["data"]["value"]
    if nodes[index]["type"] == "ffi.String":
        return str(nodes[index]["data"])
    tensor = _data(nodes, index, "ir.GenericConst")["value"]
    saved = base64.b64decode(_data(nodes, tensor, "ffi.Tensor"))
    magic, _, _, _, rank, code, bits, lanes = _HEADER.unpack_from(saved)
    *shape, size = struct.unpack_from(f"<{rank + 1}q", saved, _HEADER.size)
    data, dtype = saved[_HEADER.size + 8 * (rank + 1) :], _dtype(code, bits, lanes)
    expected = math.prod(shape) * ir.dtypes.size_of(dtype)
    if magic != _MAGIC or min(shape, default=0) < 0 or not len(data) == size == expected:
        raise ValueError(f"node {tensor} is a damaged tensor")
    cx.spend(len(data) // 2**16)
    return ir.Constant(data, tuple(shape), dtype, span=cx.builder.loc)


def _dtype(code: int, bits: int, lanes: int) -> str:
    dtype = "bool" if code == _BOOL else f"{_FAMILIES.get(code)}{bits}"
    if lanes != 1 or dtype not in ir.dtypes.NUMERIC:
        raise ValueError(f"constants of DLPack's dtype {code, bits, lanes} are not supported")
    return dtype
