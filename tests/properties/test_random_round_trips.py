"""Random well-typed programs have no errors, and printing one and parsing that gives it back."""

import random

import pytest

import tvmscript

SEEDS = range(60)
DTYPES = ("float32", "float16", "int32", "int64")


class RelaxProgram:
    """Keeps the shape of each variable, to choose only calls that are well typed."""

    def __init__(self, rng):
        self.rng = rng
        self.shapes = {name: self.random_shape() for name in ("x", "y")}
        self.count = 0

    def random_shape(self):
        return tuple(self.rng.choices(["1", "2", "3", "n"], k=self.rng.randint(1, 3)))

    def text(self):
        params = "".join(
            f', {name}: R.Tensor({shape}, "float32")'.replace("'n'", '"n"').replace("'", "")
            for name, shape in self.shapes.items()
        )
        lines = ["n = T.int64()"]
        for _ in range(self.rng.randint(2, 6)):
            lines += self.rng.choice([self.binding, self.binding, self.dataflow, self.branch])()
        lines.append(f"return ({', '.join(self.rng.sample(list(self.shapes), 2))})")
        head = f'@R.function\ndef main(c: R.Tensor((), "bool"), s: R.Shape(["n"]){params}):\n'
        return head + "".join(f"    {line}\n" for line in lines)

    def value(self, depth=2):
        rng = self.rng
        if depth == 0:
            return rng.choice(list(self.shapes.items()))
        a, shape = self.value(rng.randrange(depth))
        axis = rng.randrange(len(shape))
        before, size, after = shape[:axis], shape[axis], shape[axis + 1 :]
        return rng.choice(
            [
                (f"R.{rng.choice(['exp', 'nn.relu', 'negative'])}({a})", shape),
                (f"({a} {rng.choice('+-*/')} R.const({rng.uniform(-9, 9)}, 'float32'))", shape),
                (f"R.add({a}, R.ones(({shape[-1]},), 'float32'))", shape),
                (f"R.nn.softmax({a}, axis={axis})", shape),
                (f"R.permute_dims({a})", shape[::-1]),
                (f"R.sum({a}, axis={axis}, keepdims=True)", (*before, "1", *after)),
                (f"R.concat(({a}, {a}), axis={axis})", (*before, f"({size}) * 2", *after)),
                (f"R.reshape({a}, (-1,))", (" * ".join(shape),)),
                (f"R.matmul({a}, R.ones(({shape[-1]}, 3), 'float32'))", (*shape[:-1], "3")),
            ]
        )

    def bind(self, shape):
        self.count += 1
        self.shapes[f"v{self.count}"] = shape
        return f"v{self.count}"

    def binding(self):
        value, shape = self.value()
        if self.rng.random() < 0.2:
            value = f"R.match_cast({value}, R.Tensor(({', '.join(shape)},), 'float32'))"
        return [f"{self.bind(shape)} = {value}"]

    def dataflow(self):
        outer = dict(self.shapes)
        lines = [line for _ in range(self.rng.randint(1, 3)) for line in self.binding()]
        output, shape = self.shapes.popitem()
        self.shapes = outer | {output: shape}
        return ["with R.dataflow():", *(f"    {line}" for line in [*lines, f"R.output({output})"])]

    def branch(self):
        value, shape = self.value()
        name = self.bind(shape)
        return ["if c:", f"    {name} = {value}", "else:", f"    {name} = R.exp({value})"]


class TirProgram:
    """Each index is reduced to its axis's size, and no loop runs concurrently."""

    def __init__(self, rng):
        self.rng = rng
        self.buffers = {
            name: ([rng.randint(1, 5) for _ in range(rng.randint(1, 2))], rng.choice(DTYPES))
            for name in "ABC"
        }
        self.count = 0

    def text(self):
        params = ", ".join(
            f'{name}: T.Buffer({tuple(shape)}, "{dtype}")'
            for name, (shape, dtype) in self.buffers.items()
        )
        head = f"@T.prim_func(s_tir=True)\ndef main({params}, k: T.int32):\n"
        return head + "".join(f"{line}\n" for line in self.body(["k"], 3))

    def integer(self, names, depth=2):
        rng = self.rng
        if depth == 0:
            return rng.choice(names)
        a, b = (self.integer(names, rng.randrange(depth)) for _ in "ab")
        by_constant = f"({a} {rng.choice(['+', '-', '*', '//', '%', '>>'])} {rng.randint(1, 5)})"
        return rng.choice([by_constant, f"({a} {rng.choice('+-*&')} {b})", f"T.min({a}, {b})"])

    def condition(self, names):
        a, b = (f"{self.integer(names)} {self.rng.choice(['<', '>=', '=='])} 2" for _ in "ab")
        return self.rng.choice([a, f"not {a}", f"{a} and {b}", f"{a} or {b}"])

    def element(self, names):
        name, (shape, _) = self.rng.choice(list(self.buffers.items()))
        return f"{name}[{', '.join(f'{self.integer(names)} % {size}' for size in shape)}]"

    def number(self, names, depth=2):
        rng = self.rng
        if depth == 0:
            return rng.choice([self.element(names), f"T.float32({rng.uniform(-9, 9)})"])
        a, b = (self.number(names, rng.randrange(depth)) for _ in "ab")
        return rng.choice(
            [
                f"({a} {rng.choice('+-*')} {b})",
                f"T.max({a}, {b})",
                f'T.exp(T.Cast("float32", {a}))',
                f'T.Cast("{rng.choice(DTYPES)}", {a})',
                f"T.if_then_else({self.condition(names)}, {a}, {b})",
            ]
        )

    def body(self, names, depth):
        statements = (self.statement(names, depth) for _ in range(self.rng.randint(1, 2)))
        return [f"    {line}" for lines in statements for line in lines]

    def statement(self, names, depth):
        rng = self.rng
        self.count += 1
        name = f"v{self.count}"
        kind = rng.choice(["store", "for", "for", "if", "let", "block"]) if depth else "store"
        if kind == "for":
            loop = rng.choice(["range(4)", "range(1, 9, 3)", "T.unroll(2)", "T.serial(2, 5)"])
            return [f"for {name} in {loop}:", *self.body([*names, name], depth - 1)]
        if kind == "if":
            otherwise = ["else:", *self.body(names, depth - 1)] * rng.randint(0, 1)
            return [f"if {self.condition(names)}:", *self.body(names, depth - 1), *otherwise]
        if kind == "let":
            return [f"{name}: T.let = {self.integer(names)}", *self.statement([name], depth - 1)]
        if kind == "block":
            axis = f"    {name} = T.axis.spatial(8, {self.integer(names)} % 8)"
            where = [f"    T.where({self.condition(names)})"] * rng.randint(0, 1)
            return [f'with T.sblock("{name}"):', axis, *where, *self.body([name], depth - 1)]
        return [f"{self.element(names)} = {self.number(names)}"]


@pytest.mark.parametrize("language", [RelaxProgram, TirProgram])
def test_round_trip(language):
    for seed in SEEDS:
        text = language(random.Random(seed)).text()
        assert [each for each in tvmscript.check(text) if each.severity == "error"] == [], text
        function = tvmscript.parse(text)
        again = tvmscript.parse(function.script())
        assert tvmscript.structural_equal(function, again), text
        assert again.script() == function.script()
