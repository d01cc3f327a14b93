"""Write more_workloads/: other models, odd sizes and other reduction axes than workloads/ has.

python benchmarks/make_workloads.py
python benchmarks/run_speed.py --folder benchmarks/more_workloads

Each step of a graph is recorded twice, as a line of Relax and as an ONNX node.
"""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

import tvmscript

FOLDER = Path(__file__).parent / "more_workloads"
PLAIN = {
    "abs": "Abs",
    "add": "Add",
    "divide": "Div",
    "matmul": "MatMul",
    "minimum": "Min",
    "multiply": "Mul",
    "nn.gelu": "Gelu",
    "nn.relu": "Relu",
    "sigmoid": "Sigmoid",
    "sqrt": "Sqrt",
    "subtract": "Sub",
    "tanh": "Tanh",
    "where": "Where",
}
"""Relax's and ONNX's names of the operators that need no attributes."""


class Graph:
    """A graph in both languages. A value is its name, which is the same in both."""

    def __init__(self) -> None:
        self.params: dict[str, tuple[int, ...]] = {}
        self.lines: list[str] = []
        self.nodes: list[Any] = []
        self.counts: Counter[str] = Counter()

    def name(self, stem: str) -> str:
        self.counts[stem] += 1
        return f"{stem}{self.counts[stem] - 1}"

    def param(self, kind: str, *shape: int) -> str:
        """An input `x`, or a weight, whose kind tells run_speed.py how to scale its values."""
        self.params[name := self.name(kind)] = shape
        return name

    def node(self, op: str, *inputs: str, **attrs: Any) -> str:
        """A step that only ONNX needs."""
        self.nodes.append(helper.make_node(op, inputs, [name := self.name("lv")], **attrs))
        return name

    def step(self, relax: str, op: str, *inputs: str, **attrs: Any) -> str:
        name = self.node(op, *inputs, **attrs)
        self.lines.append(f"{name} = {relax}")
        return name

    def ints(self, *values: int) -> str:
        return self.node("Constant", value_ints=values)

    def const(self, value: float) -> str:
        return self.step(f'R.const({value}, "float32")', "Constant", value_float=value)

    def op(self, name: str, *inputs: str) -> str:
        return self.step(f"R.{name}({', '.join(inputs)})", PLAIN[name], *inputs)

    def reshape(self, x: str, *shape: int) -> str:
        return self.step(f"R.reshape({x}, {shape})", "Reshape", x, self.ints(*shape))

    def permute(self, x: str, *axes: int) -> str:
        return self.step(f"R.permute_dims({x}, axes={list(axes)})", "Transpose", x, perm=axes)

    def concat(self, *parts: str, axis: int) -> str:
        return self.step(
            f"R.concat(({', '.join(parts)}), axis={axis})", "Concat", *parts, axis=axis
        )

    def split(self, x: str, count: int, axis: int) -> list[str]:
        whole, parts = self.name("lv"), [self.name("lv") for _ in range(count)]
        self.lines.append(f"{whole} = R.split({x}, {count}, axis={axis})")
        self.lines += [f"{part} = {whole}[{index}]" for index, part in enumerate(parts)]
        self.nodes.append(helper.make_node("Split", [x], parts, axis=axis, num_outputs=count))
        return parts

    def mean(self, x: str, axis: int) -> str:
        return self.step(
            f"R.mean({x}, axis=[{axis}], keepdims=True)", "ReduceMean", x, self.ints(axis)
        )

    def softmax(self, x: str, axis: int) -> str:
        return self.step(f"R.nn.softmax({x}, axis={axis})", "Softmax", x, axis=axis)

    def linear(self, x: str, before: int, after: int) -> str:
        product = self.op("matmul", x, self.param("dense", before, after))
        return self.op("add", product, self.param("bias", after))

    def mlp(self, x: str, width: int, hidden: int) -> str:
        return self.linear(self.op("nn.gelu", self.linear(x, width, hidden)), hidden, width)

    def layer_norm(self, x: str, width: int) -> str:
        gain, bias = self.param("gain", width), self.param("bias", width)
        relax = f"R.nn.layer_norm({x}, {gain}, {bias}, axes=[-1])"
        return self.step(relax, "LayerNormalization", x, gain, bias)

    def group_norm(self, x: str, channels: int, groups: int) -> str:
        gain, bias = self.param("gain", channels), self.param("bias", channels)
        options = f"num_groups={groups}, channel_axis=1, axes=[2, 3]"
        relax = f"R.nn.group_norm({x}, {gain}, {bias}, {options})"
        return self.step(relax, "GroupNormalization", x, gain, bias, num_groups=groups)

    def conv(self, x: str, before: int, after: int, height: int, width: int) -> str:
        """A convolution that keeps the image's size, with a bias."""
        weight, pads = (
            self.param("filter", after, before, height, width),
            [height // 2, width // 2] * 2,
        )
        sums = self.step(
            f"R.nn.conv2d({x}, {weight}, padding={pads})", "Conv", x, weight, pads=pads
        )
        return self.op("add", sums, self.param("bias", 1, after, 1, 1))

    def script(self, result: str) -> str:
        params = ", ".join(f'{n}: R.Tensor({shape}, "float32")' for n, shape in self.params.items())
        body = "".join(f"            {line}\n" for line in [*self.lines, f"R.output({result})"])
        head = f"@I.ir_module\nclass Module:\n    @R.function\n    def main({params}):\n"
        return tvmscript.parse(
            f"{head}        with R.dataflow():\n{body}        return {result}\n"
        ).script()

    def model(self, result: str) -> Any:
        describe = helper.make_tensor_value_info
        inputs = [describe(name, TensorProto.FLOAT, shape) for name, shape in self.params.items()]
        outputs = [describe(result, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self.nodes, "main", inputs, outputs)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def gpt_block(g: Graph) -> str:
    """A decoder block whose 75 new tokens attend to 50 cached ones, and causally to each other."""
    new, past, heads, depth = 75, 50, 8, 64
    width = heads * depth
    x = g.param("x", 1, new, width)
    cached = [g.param("x", 1, heads, past, depth) for _ in range(2)]
    parts = g.split(g.linear(g.layer_norm(x, width), width, 3 * width), 3, axis=2)
    query, *fresh = (g.permute(g.reshape(p, 1, new, heads, depth), 0, 2, 1, 3) for p in parts)
    keys, values = (g.concat(*pair, axis=2) for pair in zip(cached, fresh, strict=True))
    scores = g.op("matmul", query, g.permute(keys, 0, 1, 3, 2))
    scores = g.op("multiply", scores, g.const(depth**-0.5))
    true = onnx.numpy_helper.from_array(np.array([True]))
    square = (new, past + new)
    ones = g.step(f'R.ones({square}, "bool")', "ConstantOfShape", g.ints(*square), value=true)
    diagonal = g.node("Constant", value_int=past)
    mask = g.step(f"R.tril({ones}, {past})", "Trilu", ones, diagonal, upper=0)
    weights = g.softmax(g.op("where", mask, scores, g.const(-1e9)), -1)
    mixed = g.reshape(g.permute(g.op("matmul", weights, values), 0, 2, 1, 3), 1, new, width)
    x = g.op("add", x, g.linear(mixed, width, width))
    return g.op("add", x, g.mlp(g.layer_norm(x, width), width, 4 * width))


def mixer_block(g: Graph) -> str:
    """An MLP-Mixer block: one MLP across the patches, and one across the channels."""
    patches, width = 196, 384
    x = g.param("x", 2, patches, width)
    across = g.mlp(g.permute(g.layer_norm(x, width), 0, 2, 1), patches, 192)
    x = g.op("add", x, g.permute(across, 0, 2, 1))
    return g.op("add", x, g.mlp(g.layer_norm(x, width), width, 4 * width))


def unet_step(g: Graph) -> str:
    """A step up a U-Net: a transposed convolution, the skip, and two normalised convolutions."""
    coarse, skip = g.param("x", 1, 96, 27, 35), g.param("x", 1, 48, 54, 70)
    weight = g.param("filter", 96, 48, 2, 2)
    relax = f"R.nn.conv2d_transpose({coarse}, {weight}, strides=[2, 2])"
    x = g.concat(g.step(relax, "ConvTranspose", coarse, weight, strides=[2, 2]), skip, axis=1)
    for channels in (96, 48):
        x = g.group_norm(g.conv(x, channels, 48, 3, 3), 48, groups=8)
        x = g.op("multiply", x, g.op("sigmoid", x))
    return x


def inception_block(g: Graph) -> str:
    """Four branches: 1x1, 5x5, 1x7 then 7x1, and average pooling."""
    x = g.param("x", 1, 192, 35, 35)

    def branch(value: str, *layers: tuple[int, int, int]) -> str:
        before = 192
        for after, height, width in layers:
            value, before = g.op("nn.relu", g.conv(value, before, after, height, width)), after
        return value

    relax = f"R.nn.avg_pool2d({x}, pool_size=[3, 3], padding=[1, 1, 1, 1], count_include_pad=False)"
    pooled = g.step(relax, "AveragePool", x, kernel_shape=[3, 3], pads=[1, 1, 1, 1])
    return g.concat(
        branch(x, (64, 1, 1)),
        branch(x, (48, 1, 1), (64, 5, 5)),
        branch(x, (56, 1, 1), (56, 1, 7), (72, 7, 1)),
        branch(pooled, (32, 1, 1)),
        axis=1,
    )


def lstm_cell(g: Graph) -> str:
    """One step of an LSTM for a batch of 20. The result is the new state and cell, side by side."""
    batch, inputs, width = 20, 650, 1000
    x, state, cell = (g.param("x", batch, size) for size in (inputs, width, width))
    recurrent = g.op("matmul", state, g.param("dense", width, 4 * width))
    gates = g.op("add", g.linear(x, inputs, 4 * width), recurrent)
    enter, forget, update, leave = g.split(gates, 4, axis=1)
    kept = g.op("multiply", g.op("sigmoid", forget), cell)
    cell = g.op("add", kept, g.op("multiply", g.op("sigmoid", enter), g.op("tanh", update)))
    return g.concat(g.op("multiply", g.op("sigmoid", leave), g.op("tanh", cell)), cell, axis=1)


def small_matmuls(g: Graph) -> str:
    """A batch of small odd products, with the right operand transposed and then the left."""
    a, b, c = (g.param("x", 600, *shape) for shape in ((37, 53), (29, 53), (37, 43)))
    product = g.op("matmul", a, g.permute(b, 0, 2, 1))
    return g.op("matmul", g.permute(product, 0, 2, 1), c)


def column_statistics(g: Graph) -> str:
    """Each column standardised by its mean and variance, and then a softmax down it."""
    x = g.param("x", 3001, 777)
    centred = g.op("subtract", x, g.mean(x, 0))
    variance = g.mean(g.op("multiply", centred, centred), 0)
    return g.softmax(g.op("divide", centred, g.op("sqrt", g.op("add", variance, g.const(1e-5)))), 0)


def embedding_head(g: Graph) -> str:
    """The mean of 9 tokens' embeddings predicts a word. The tokens are made from a float input."""
    words, width = 10007, 200
    scaled = g.op("multiply", g.op("abs", g.param("x", 61, 9)), g.const(words / 4))
    bounded = g.op("minimum", scaled, g.const(words - 1.0))
    tokens = g.step(f'R.astype({bounded}, "int64")', "Cast", bounded, to=TensorProto.INT64)
    table = g.param("table", words, width)
    rows = g.step(f"R.take({table}, {tokens}, axis=0)", "Gather", table, tokens)
    logits = g.linear(g.reshape(g.mean(rows, 1), 61, width), width, words)
    return g.step(f"R.nn.log_softmax({logits}, axis=-1)", "LogSoftmax", logits)


WORKLOADS = [
    column_statistics,
    embedding_head,
    gpt_block,
    inception_block,
    lstm_cell,
    mixer_block,
    small_matmuls,
    unet_step,
]


def main() -> None:
    for workload in WORKLOADS:
        graph = Graph()
        result, path = workload(graph), FOLDER / workload.__name__
        path.with_suffix(".py").write_text(graph.script(result), encoding="utf-8")
        onnx.save(graph.model(result), path.with_suffix(".onnx"))


if __name__ == "__main__":
    main()
