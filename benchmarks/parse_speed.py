"""Times our parser beside Lark's stock Python set-up and `ast.parse`, in one run.

    python benchmarks/parse_speed.py [FILE...]

With no file it parses a generated module in the style that the TVMScript printer writes.
"""

import argparse
import ast
import gc
import io
import time
import tokenize
from collections.abc import Callable
from pathlib import Path

from lark import Lark
from lark.indenter import PythonIndenter

import tvmscript_grammar

KERNEL = """
    @T.prim_func(private=True)
    def dense{n}(x: T.Buffer((T.int64(128), T.int64({n})), "float32"), \
w: T.Buffer((T.int64({n}), T.int64(768)), "float32"), \
y: T.Buffer((T.int64(128), T.int64(768)), "float32")):
        T.func_attr({{"tirx.noalias": True}})
        for i, j, k in T.grid(T.int64(128), T.int64(768), T.int64({n})):
            with T.sblock("dense"):
                v_i, v_j, v_k = T.axis.remap("SSR", [i, j, k])
                T.reads(x[v_i, v_k], w[v_k, v_j])
                T.writes(y[v_i, v_j])
                with T.init():
                    y[v_i, v_j] = T.float32(0.0)
                y[v_i, v_j] = y[v_i, v_j] + x[v_i, v_k] * w[v_k, v_j]
"""


def generated_module(kernels: int) -> str:
    """A module of matrix products of different sizes."""
    return "@I.ir_module\nclass Module:" + "".join(KERNEL.format(n=n + 1) for n in range(kernels))


def count_tokens(text: str) -> int:
    """How many tokens Python's own tokenizer sees, less comments and blank lines."""
    tokens = tokenize.generate_tokens(io.StringIO(text).readline)
    return sum(token.type not in (tokenize.COMMENT, tokenize.NL) for token in tokens)


def best_times(
    parsers: dict[str, Callable[[str], object]], text: str, runs: int
) -> dict[str, float]:
    """Each parser's least CPU time. They take turns, so a busy machine slows them alike."""
    best = dict.fromkeys(parsers, float("inf"))
    for _ in range(runs):
        for name, parse in parsers.items():
            gc.collect()
            start = time.process_time()
            tree = parse(text)
            gc.collect(0)  # Ours pauses the collector, and must pay for the work that it put off.
            best[name] = min(best[name], time.process_time() - start)
            del tree
    return best


def main() -> None:
    """Print each parser's speed, and its time as a multiple of ours."""
    command = argparse.ArgumentParser(description="Time the parser beside its peers.")
    command.add_argument("files", nargs="*", type=Path, help="Python files, parsed as one text")
    command.add_argument("--runs", type=int, default=3)
    options = command.parse_args()
    text = "\n".join(path.read_text("utf-8") for path in options.files) or generated_module(200)
    if errors := tvmscript_grammar.parse(text).errors:
        raise SystemExit(f"the input does not parse: {errors[0].message}")
    stock = Lark.open_from_package(
        "lark",
        "python.lark",
        ["grammars"],
        parser="lalr",
        postlex=PythonIndenter(),
        start="file_input",
        propagate_positions=True,
    )
    parsers: dict[str, Callable[[str], object]] = {
        "tvmscript_grammar": tvmscript_grammar.parse,
        "stock Lark": stock.parse,
        "ast.parse": ast.parse,
    }
    tokens = count_tokens(text)
    times = best_times(parsers, text + "\n", options.runs)
    print(f"{len(text.splitlines())} lines, {tokens} tokens")
    print(f"{'parser':<20}{'ms':>8}{'k tokens/s':>12}{'time / ours':>13}")
    for name, seconds in times.items():
        ratio = seconds / times["tvmscript_grammar"]
        print(f"{name:<20}{seconds * 1e3:>8.1f}{tokens / seconds / 1e3:>12.0f}{ratio:>13.2f}")


if __name__ == "__main__":
    main()
