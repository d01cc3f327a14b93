"""Seeded random Relax graphs, with sizes that divide nothing, and NumPy's results for them."""

import numpy as np

from programs import conv2d, max_pool2d, run_relax, softmax


class Graph:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.arrays, self.lines, self.values = {}, [], {}
        name, x = self.argument([self.size() for _ in range(self.pick([1, 2, 3, 4, 4]))])
        self.values[name] = x
        for _ in range(7):
            self.grow()
        self.results = [self.pick(list(self.values)), list(self.values)[-1]]
        self.weights = [each for each in self.arrays if each != name and self.rng.random() < 0.6]
        sizes = [self.pick([size, f"n{d}"]) if size > 1 else size for d, size in enumerate(x.shape)]
        self.llvm = {"kind": "llvm", "vector-width": self.pick([128, 256, 512])}
        self.shapes = self.pick([None, {name: tuple(sizes)}])

    def run(self, target):
        body = "\n".join([*self.lines, f"return ({', '.join(self.results)})"])
        return run_relax(
            body, weights=self.weights, shapes=self.shapes, target=target, **self.arrays
        )

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def size(self):
        return self.pick([1, 2, 3, 5, 8, 12, 17, 24, 35])

    def argument(self, shape):
        name = f"a{len(self.arrays)}"
        self.arrays[name] = np.asarray(self.rng.standard_normal(shape), "float32")
        return name, self.arrays[name].astype("float64")

    def grow(self):
        name = self.pick(list(self.values)[-2:])
        steps = [self.unary, self.binary, self.binary, self.view, self.reduce, self.product]
        if self.values[name].ndim == 4:
            steps += [self.window] * 3
        text, value = self.pick(steps)(name, self.values[name])
        # Keeping values near 1 keeps errors comparable from step to step.
        scale = float(np.float32(1 / max(np.abs(value).max(), 1)))
        self.lines.append(f"v{len(self.lines)} = {text} * R.const({scale})")
        self.values[f"v{len(self.lines) - 1}"] = np.asarray(value * scale)

    def unary(self, name, x):
        op, value = self.pick(
            [("tanh", np.tanh(x)), ("exp", np.exp(x)), ("nn.relu", np.maximum(x, 0))]
        )
        return f"R.{op}({name})", value

    def binary(self, name, x):
        alike = [each for each in self.values.items() if each[1].shape == x.shape]
        shape = [self.pick([size, size, 1]) for size in x.shape][self.rng.integers(x.ndim + 1) :]
        other, y = self.pick(alike) if self.rng.random() < 0.5 else self.argument(shape)
        op, value = self.pick([("add", x + y), ("multiply", x * y), ("maximum", np.maximum(x, y))])
        return f"R.{op}({name}, {other})", value

    def view(self, name, x):
        order = self.rng.permutation(x.ndim).tolist()
        if x.ndim > 1 and self.rng.random() < 0.5:
            return f"R.permute_dims({name}, {order})", x.transpose(order)
        shape, rest = [], x.size
        for _ in range(self.rng.integers(4)):
            shape.append(self.pick([d for d in range(1, 36) if rest % d == 0]))
            rest //= shape[-1]
        # Broadcasting a symbolic size leaves a shape unknown, and -1 needs it known.
        last = -1 if len(self.arrays) == 1 and len(self.lines) < 2 else rest
        return f"R.reshape({name}, {(*shape, last)})", x.reshape(*shape, -1)

    def reduce(self, name, x):
        if not x.ndim:
            return self.view(name, x)
        axes = tuple(self.rng.permutation(x.ndim)[: self.pick([1, 1, 2])].tolist())
        if self.rng.random() < 0.3:
            return f"R.nn.softmax({name}, {axes[0]})", softmax(x, axes[0])
        op, keep = self.pick(["sum", "mean", "max"]), self.pick([False, True])
        return f"R.{op}({name}, {list(axes)}, {keep})", getattr(x, op)(axes, keepdims=keep)

    def product(self, name, x):
        if x.ndim < 2 or x.size > 20_000:
            return self.unary(name, x)
        batch = self.pick([(), x.shape[:-2]])
        if self.rng.random() < 0.6:
            other, y = self.argument((*batch, x.shape[-1], self.size()))
            return f"R.matmul({name}, {other})", x @ y
        other, y = self.argument((*batch, self.size(), x.shape[-2]))
        return f"R.matmul({other}, {name})", y @ x

    def window(self, name, x):
        stride = self.pick([1, 1, 2])
        if x.size > 50_000 or self.rng.random() < 0.25:
            return f"R.nn.max_pool2d({name}, 3, {stride}, 1)", max_pool2d(x, 3, stride, 1)
        groups = self.pick([1, *(g for g in (1, 2, 3, x.shape[1]) if x.shape[1] % g == 0)])
        side, filters = self.pick([1, 3]), groups * (self.size() if groups < 4 else 1)
        other, w = self.argument((filters, x.shape[1] // groups, side, side))
        text = f"R.nn.conv2d({name}, {other}, {stride}, {side // 2}, groups={groups})"
        return text, conv2d(x, w, stride, side // 2, groups)
