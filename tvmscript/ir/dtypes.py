"""Element types, which the IR spells as TVM does: "float32", "uint8", "bool"."""

import math
import struct
from collections.abc import Iterable

from tvmscript.diagnostics import Rule, did_you_mean

UNKNOWN_DTYPE = Rule(
    "E0300", "unknown-dtype", "An element type is one of TVM's names, such as float32 or int8."
)

INDEX = "int64"

# The `struct` code of each dtype; bfloat16 has none and is the top half of a float32.
_STRUCT_CODES = {
    "bool": "?",
    "int8": "b", "int16": "h", "int32": "i", "int64": "q",
    "uint8": "B", "uint16": "H", "uint32": "I", "uint64": "Q",
    "float16": "e", "bfloat16": "H", "float32": "f", "float64": "d",
}  # fmt: skip
NUMERIC = tuple(_STRUCT_CODES)
_BYTES = {dtype: struct.calcsize("<" + code) for dtype, code in _STRUCT_CODES.items()}


def validate(dtype: object) -> str:
    """`dtype` itself if it names an element type, and an error otherwise."""
    if isinstance(dtype, str) and dtype in _BYTES:
        return dtype
    raise UNKNOWN_DTYPE.error(f"{dtype!r} is not a dtype", help=did_you_mean(str(dtype), NUMERIC))


def is_float(dtype: str) -> bool:
    return "float" in dtype


def is_integer(dtype: str) -> bool:
    """Whether it is a signed or unsigned integer. `bool` is neither."""
    return "int" in dtype


def is_signed(dtype: str) -> bool:
    """Whether it is a signed integer."""
    return dtype.startswith("int")


def size_of(dtype: str) -> int:
    """The bytes that one element takes in memory."""
    return _BYTES[dtype]


def bits(dtype: str) -> int:
    return 1 if dtype == "bool" else 8 * _BYTES[dtype]


def limits(dtype: str) -> tuple[int, int]:
    """The least and greatest value of an integer or bool type."""
    count = 1 << bits(dtype)
    return (-count // 2, count // 2 - 1) if is_signed(dtype) else (0, count - 1)


def wrap(value: int, dtype: str) -> int:
    """`value` reduced to the range of an integer type, as the hardware does."""
    low, high = limits(dtype)
    return (value - low) % (high - low + 1) + low


def round_float(value: float, dtype: str) -> float:
    """The nearest value that a float type holds, with ties to even."""
    if dtype == "float64" or not math.isfinite(value):
        return value
    digits, top = {"float16": (11, 16), "bfloat16": (8, 128), "float32": (24, 128)}[dtype]
    last_place = max(math.frexp(value)[1], 3 - top) - digits
    steps = round(math.ldexp(value, -last_place))
    overflows = abs(steps).bit_length() + last_place > top
    return math.copysign(math.inf if overflows else math.ldexp(steps, last_place), value)


def encode(values: Iterable[float], dtype: str) -> bytes:
    """Numbers as the little-endian memory of a tensor, rounded or wrapped to fit."""
    stored: list[float]
    if is_float(dtype):
        stored = [round_float(float(value), dtype) for value in values]
    elif dtype == "bool":
        stored = [bool(value) for value in values]
    else:
        stored = [wrap(int(value), dtype) for value in values]
    if dtype == "bfloat16":
        return b"".join(struct.pack("<f", value)[2:] for value in stored)
    return struct.pack(f"<{len(stored)}{_STRUCT_CODES[dtype]}", *stored)


def decode(data: bytes, dtype: str) -> list[float]:
    """The numbers in a tensor's memory: floats, ints or bools, as the dtype has it."""
    if dtype == "bfloat16":
        data = b"".join(b"\0\0" + data[at : at + 2] for at in range(0, len(data), 2))
        dtype = "float32"
    return [value for (value,) in struct.iter_unpack("<" + _STRUCT_CODES[dtype], data)]
