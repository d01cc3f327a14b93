"""Time one call of a tiny kernel with three NumPy arrays, checks included, beside `np.add`."""

import timeit

import numpy as np

import tvmscript

KERNEL = """
@T.prim_func
def main(A: T.Buffer(("n",)), B: T.Buffer(("n",)), C: T.Buffer(("n",))):
    for i in range(A.shape[0]):
        C[i] = A[i] + B[i]
"""
CALLS = 100_000


def main() -> None:
    a, b, c = (np.ones(8, "float32") for _ in range(3))
    functions = {"np.add": np.add, "ours": tvmscript.compile(tvmscript.parse(KERNEL))["main"]}
    best = dict.fromkeys(functions, float("inf"))
    for _ in range(7):
        for name, function in functions.items():
            names = {"f": function, "a": a, "b": b, "c": c}
            best[name] = min(best[name], timeit.timeit("f(a, b, c)", globals=names, number=CALLS))
    for name, seconds in best.items():
        print(f"{name:7}{seconds / CALLS * 1e6:6.2f} µs {seconds / best['np.add']:6.2f} of np.add")


if __name__ == "__main__":
    main()
