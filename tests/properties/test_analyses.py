"""The bounds and race analyses against running every iteration of random loop nests in Python."""

import itertools
import random
import re
from typing import NamedTuple

import pytest

import tvmscript

SIZES = range(9)
"""The values that the symbolic size `n` takes when a nest is run."""
PROGRAMS = 250


class Nest(NamedTuple):
    """`A[write] = A[read] + X[...]` under loops and a guard, all in text that Python can run."""

    loops: list[str]
    parallel: int
    guard: str
    shape: list[str]
    write: list[str]
    read: list[str]

    def script(self):
        lines = [
            f"for i{depth} in {'T.parallel' if depth == self.parallel else 'range'}({bounds}):"
            for depth, bounds in enumerate(self.loops)
        ]
        value = f"A[{', '.join(self.read)}] + T.float32(1)"
        lines += [f"if {self.guard}:", f"A[{', '.join(self.write)}] = {value}"]
        body = "".join(f"{'    ' * depth}{line}\n" for depth, line in enumerate(lines, 1))
        head = "@T.prim_func\ndef f(n: T.int32, a: T.handle, N: T.Buffer((n,))):\n"
        return f"{head}    A = T.match_buffer(a, ({', '.join(self.shape)},))\n{body}"

    def run(self, n):
        """The shape, and each iteration that passes the guard with the elements that it touches."""
        loops = " ".join(f"for i{d} in range({bounds})" for d, bounds in enumerate(self.loops))
        point = [f"i{depth}" for depth in range(len(self.loops))]
        row = ", ".join(f"({', '.join(each)},)" for each in (point, self.write, self.read))
        text = f"({', '.join(self.shape)},), [({row}) {loops} if {self.guard}]"
        return eval(text.replace("T.m", "m"), {"n": n})


def index(rng, names, depth=2):
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(names)
    a, b, c = index(rng, names, depth - 1), index(rng, names, depth - 1), rng.randint(1, 4)
    return rng.choice(
        [
            f"({a} + {c})",
            f"({a} - {c})",
            f"({a} * {c} + {b})",
            f"({a} - {b})",
            f"({a} // {c})",
            f"({a} % {c})",
            f"({a} & {c})",
            f"T.min({a}, {b})",
            f"T.max({a}, {c})",
        ]
    )


def random_nest(rng, symbolic):
    names, loops = [], []
    count = rng.randint(1, 3)
    parallel = rng.randrange(count)
    for depth in range(count):
        stops = [str(rng.randint(1, 6)), *(f"{name} + 1" for name in names[:1])]
        stop = rng.choice(stops + ["n", "n - 1"] * symbolic)
        loops.append(stop if depth == parallel else rng.choice([stop, stop, "1, 7, 2", "5, 0, -2"]))
        names.append(f"i{depth}")
    rank = rng.randint(1, 2)
    shape = [rng.choice([str(rng.randint(4, 16)), *["n", "n + 2"] * symbolic]) for _ in range(rank)]
    test = f"{index(rng, names)} {rng.choice(['<', '>=', '==', '!='])} "
    guard = rng.choice(["True", test + rng.choice(["1", "3", *["n"] * symbolic])])
    write = [index(rng, names) for _ in shape]
    read = rng.choice([write, [index(rng, names) for _ in shape]])
    return Nest(loops, parallel, guard, shape, write, read)


def strays(nest, n):
    """The iterations that go out of bounds."""
    shape, runs = nest.run(n)
    return [
        point
        for point, *elements in runs
        if any(not 0 <= i < size for each in elements for i, size in zip(each, shape, strict=True))
    ]


def collisions(nest, n):
    """The elements that one iteration of the parallel loop writes and another touches."""
    depth = nest.parallel
    return {
        written
        for (p, written, _), (q, *touched) in itertools.product(nest.run(n)[1], repeat=2)
        if p[:depth] == q[:depth] and p[depth] != q[depth] and written in touched
    }


def findings(nest, code):
    found = tvmscript.check(nest.script())
    assert all(each.code in ("E0601", "E0602") for each in found), (nest.script(), found)
    return [each.message for each in found if each.code == code]


def nests(symbolic):
    rng = random.Random(symbolic)
    return [random_nest(rng, symbolic) for _ in range(PROGRAMS)]


def test_a_reported_iteration_is_out_of_bounds_and_few_are_missed():
    faulty = reported = 0
    for nest in nests(symbolic=False):
        wrong, messages = strays(nest, 0), findings(nest, "E0601")
        faulty, reported = faulty + bool(wrong), reported + bool(messages)
        for message in messages:
            named = [(int(d), int(v)) for d, v in re.findall(r"i(\d) = (-?\d+)", message)]
            assert any(all(point[d] == v for d, v in named) for point in wrong), nest.script()
    assert PROGRAMS / 5 < faulty * 0.95 <= reported


def test_a_reported_element_is_raced_for_and_most_are_found():
    faulty = reported = 0
    for nest in nests(symbolic=False):
        contested, messages = collisions(nest, 0), findings(nest, "E0602")
        faulty, reported = faulty + bool(contested), reported + bool(messages)
        for message in messages:
            element = tuple(map(int, re.search(r"`A\[(.*?)\]`", message)[1].split(",")))
            assert element in contested, nest.script()
    assert PROGRAMS / 5 < faulty * 0.75 <= reported


@pytest.mark.parametrize(("code", "faults"), [("E0601", strays), ("E0602", collisions)])
def test_a_fault_with_a_symbolic_size_happens_at_every_size_that_reaches_it(code, faults):
    confirmed = 0
    for nest in nests(symbolic=True):
        if findings(nest, code):
            confirmed += 1
            for n in SIZES:
                # A race needs two iterations of its loop.
                turns = {point[nest.parallel] for point, *_ in nest.run(n)[1]}
                if len(turns) > (code == "E0602"):
                    assert faults(nest, n), f"n = {n}\n{nest.script()}"
    assert confirmed > PROGRAMS / 10
