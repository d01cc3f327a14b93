"""Conversions for 16-bit floats, which are `i16` in memory and `float` in registers.

They round to nearest even, keep NaN a NaN, and never call a compiler's support library.
"""

from .machine import Machine
from .routine import Routine, Value, Writer, write_routine

# How many more fraction bits a float32 has than a float16, and how much more exponent bias.
_EXTRA_BITS = 13
_EXTRA_BIAS = 112 << 23

_HALF_SIGN = 0x8000
_HALF_INFINITY = 0x7C00
_HALF_NAN = 0x7E00
_HALF_SMALLEST_NORMAL = 2.0**-14
_BFLOAT_NAN = 0x7FC0


def _float16_to_float32(w: Writer, x: Value) -> Value:
    if w.machine.has_half_conversion:
        return w.cast("fpext", w.cast("bitcast", x, "half"), "float")
    bits = w.cast("zext", x, "i32")
    magnitude = w.binary("and", bits, _HALF_SIGN - 1)
    special = w.compare("sge", magnitude, _HALF_INFINITY)
    normal = w.binary("add", w.binary("shl", magnitude, _EXTRA_BITS), _EXTRA_BIAS)
    large = w.select(special, w.binary("add", normal, _EXTRA_BIAS), normal)
    # A subnormal's bits count units of 2^-24.
    small = w.binary("fmul", w.cast("sitofp", magnitude, "float"), 2.0**-24)
    unsigned = w.select(w.compare("olt", small, _HALF_SMALLEST_NORMAL), _bits(w, small), large)
    sign = w.binary("shl", w.binary("and", bits, _HALF_SIGN), 16)
    return w.cast("bitcast", w.binary("or", unsigned, sign), "float")


def _float32_to_float16(w: Writer, x: Value) -> Value:
    if w.machine.has_half_conversion:
        return w.cast("bitcast", w.cast("fptrunc", x, "half"), "i16")
    magnitude = w.intrinsic("fabs", x)
    normal = _drop_bits(w, w.binary("sub", _bits(w, magnitude), _EXTRA_BIAS), _EXTRA_BITS)
    large = w.intrinsic("smin", normal, _HALF_INFINITY)
    # The last bit of 0.5 is worth 2^-24, so the addition rounds to a subnormal's units.
    small = w.binary("and", _bits(w, w.binary("fadd", magnitude, 0.5)), _HALF_SIGN - 1)
    number = w.select(w.compare("olt", magnitude, _HALF_SMALLEST_NORMAL), small, large)
    unsigned = w.select(w.compare("uno", x, x), _HALF_NAN, number)
    sign = w.binary("and", w.binary("lshr", _bits(w, x), 16), _HALF_SIGN)
    return w.cast("trunc", w.binary("or", unsigned, sign), "i16")


def _bfloat16_to_float32(w: Writer, x: Value) -> Value:
    return w.cast("bitcast", w.binary("shl", w.cast("zext", x, "i32"), 16), "float")


def _float32_to_bfloat16(w: Writer, x: Value) -> Value:
    # x86's own instruction flushes subnormals to zero, so it is of no use here.
    rounded = _drop_bits(w, _bits(w, x), 16)
    return w.cast("trunc", w.select(w.compare("uno", x, x), _BFLOAT_NAN, rounded), "i16")


def _float64_to_odd_float32(w: Writer, x: Value) -> Value:
    """Rounds toward zero and sets the last bit if any was lost, so that a tie is never made."""
    nearest = w.cast("fptrunc", x, "float")
    widened = w.cast("fpext", nearest, "double")
    overshot = w.compare("ogt", w.intrinsic("fabs", widened), w.intrinsic("fabs", x))
    truncated = w.binary("sub", _bits(w, nearest), w.cast("zext", overshot, "i32"))
    inexact = w.cast("zext", w.compare("one", widened, x), "i32")
    return w.cast("bitcast", w.binary("or", truncated, inexact), "float")


def _bits(w: Writer, x: Value) -> Value:
    return w.cast("bitcast", x, "i32")


def _drop_bits(w: Writer, bits: Value, count: int) -> Value:
    """A right shift that rounds to nearest even."""
    odd = w.binary("and", w.binary("lshr", bits, count), 1)
    almost_half = (1 << (count - 1)) - 1
    return w.binary("lshr", w.binary("add", w.binary("add", bits, almost_half), odd), count)


_CONVERSIONS = {
    "float16_to_float32": ("i16", _float16_to_float32),
    "float32_to_float16": ("float", _float32_to_float16),
    "bfloat16_to_float32": ("i16", _bfloat16_to_float32),
    "float32_to_bfloat16": ("float", _float32_to_bfloat16),
    "float64_to_odd_float32": ("double", _float64_to_odd_float32),
}


def conversion(name: str, lanes: int, machine: Machine) -> Routine:
    """A routine such as `float16_to_float32`, on vectors or, for one lane, on scalars.

    Narrowing the result of `float64_to_odd_float32` to 16 bits rounds the float64 only once.
    """
    parameter, body = _CONVERSIONS[name]
    return write_routine(name, parameter, body, lanes, machine)
