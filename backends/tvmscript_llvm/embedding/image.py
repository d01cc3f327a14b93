"""A compiled program apart from the values of its weights, and its form in the cache."""

import json
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from tvmscript import ir
from tvmscript.lowering import Program, Segment, host
from tvmscript_llvm.codegen import Code, Failure
from tvmscript_llvm.embedding.kernels import require_externs
from tvmscript_llvm.native import Machine, ObjectCode, compile_object


class Image(NamedTuple):
    """All that it takes to load a program.

    Of `program`, only its segments' constants and the signatures of their load functions count.
    `code` has lost its text, which only an export needs, to `compressed_text`.
    """

    program: Program
    code: Code
    compressed_text: bytes
    object_code: ObjectCode
    passes_functions: bool

    def whole_code(self) -> Code:
        """The code with its text."""
        return self.code._replace(text=zlib.decompress(self.compressed_text).decode())


def compile_image(program: Program, code: Code, machine: Machine) -> Image:
    """Compile the code that was generated for a program."""
    require_externs(code)
    return Image(
        program,
        code._replace(text=""),
        zlib.compress(code.text.encode(), 1),
        compile_object(code.text, machine),
        _passes_functions(program),
    )


def _passes_functions(program: Program) -> bool:
    """Whether the program makes function objects, which anyone may then keep."""
    routines = list(program.routines.values())
    results = [block.result for block in ir.find(routines, host.Block)]
    arguments = [call.args for call in ir.find(routines, host.Invoke)]
    return bool(ir.find((results, arguments), host.Closure))


def encode(image: Image) -> list[bytes]:
    """An image as JSON, its object file, its text, and the data of the script's constants."""
    code, data = image.code, list[bytes]()
    record = {
        "segments": {n: _encode_segment(s, data) for n, s in image.program.segments.items()},
        "entry_points": code.entry_points,
        "routines": code.routines,
        "failures": [(each.kind, each.text) for each in code.failures],
        "externs": list(code.externs),
        "calls": image.object_code.calls,
        "passes_functions": image.passes_functions,
    }
    return [json.dumps(record).encode(), image.object_code.data, image.compressed_text, *data]


def decode(parts: Sequence[bytes]) -> Image:
    """The image that `encode` was given, with only what counts of its program."""
    text, object_data, compressed_text, *data = parts
    record = json.loads(text)
    segments = {n: _decode_segment(n, s, data) for n, s in record["segments"].items()}
    module = ir.IRModule({s.load.name: s.load for s in segments.values() if s.load is not None})
    failures = [Failure(kind, message, None) for kind, message in record["failures"]]
    externs = dict.fromkeys(record["externs"])
    return Image(
        Program(module, segments, {}, ()),
        Code("", record["entry_points"], record["routines"], failures, externs),
        compressed_text,
        ObjectCode(object_data, record["calls"]),
        record["passes_functions"],
    )


def _encode_segment(segment: Segment, data: list[bytes]) -> dict[str, Any]:
    """A buffer's source is a weight's name, a place in `data`, or None if loading fills it."""
    load = segment.load
    params = ir.find(load and load.params, ir.Buffer)
    buffers = ir.find((segment.constants, params), ir.Buffer)

    def source(buffer: ir.Buffer) -> str | int | None:
        if not isinstance(weight := segment.weights.get(buffer), ir.Constant):
            return weight
        data.append(weight.data)
        return len(data) - 1

    return {
        "buffers": [([ir.static(n) or 0 for n in b.shape], b.dtype, source(b)) for b in buffers],
        "constants": [buffers.index(each) for each in segment.constants],
        "load": load and (load.name, [buffers.index(each) for each in params]),
    }


def _decode_segment(name: str, record: dict[str, Any], data: Sequence[bytes]) -> Segment:
    buffers = []
    weights: dict[ir.Buffer, str | ir.Constant] = {}
    for shape, dtype, source in record["buffers"]:
        buffers.append(buffer := ir.Buffer("constant", tuple(map(ir.scalar, shape)), dtype))
        if isinstance(source, str):
            weights[buffer] = source
        elif source is not None:
            weights[buffer] = ir.Constant(data[source], tuple(shape), dtype)
    load = None
    if record["load"] is not None:
        load_name, params = record["load"]
        load = ir.PrimFunc(load_name, tuple(buffers[place] for place in params), ())
    constants = tuple(buffers[place] for place in record["constants"])
    return Segment(ir.PrimFunc(name, (), ()), (), None, load, constants, weights)
