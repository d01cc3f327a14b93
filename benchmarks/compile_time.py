"""Time a cold and a cached compile, and TVM's untuned build if asked, each in a fresh process.

python benchmarks/compile_time.py [NAME...] [--tvm] [--runs N]

A figure runs from a script's text and its weights to a function that is ready to call, and is the
best of its runs. Imports are not timed. A cold compile starts with no code in the cache.
"""

from __future__ import annotations

import argparse
import importlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import onnx
from run_speed import WORKLOADS, draw, with_tvm

THREADS = os.cpu_count() or 1


def measure(system: str, name: str) -> float:
    """The seconds of one build in this process."""
    text = (WORKLOADS / f"{name}.py").read_text(encoding="utf-8")
    inputs, weights = draw(onnx.load(WORKLOADS / f"{name.removesuffix('.loops')}.onnx"))
    if system == "tvm":
        os.environ["TVM_NUM_THREADS"] = str(THREADS)
        importlib.import_module("tvm.relax")
        start = time.perf_counter()
        with_tvm(text, inputs, weights, THREADS)
    else:
        import tvmscript

        importlib.import_module("tvmscript_llvm.target")
        start = time.perf_counter()
        tvmscript.compile(tvmscript.parse(text), params=weights)
    return time.perf_counter() - start


def in_fresh_process(system: str, name: str) -> float:
    command = [sys.executable, __file__, name, "--only", system]
    return float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["resnet18", "bert_layer"])
    parser.add_argument("--tvm", action="store_true", help="also time TVM's untuned build")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", choices=["ours", "tvm"], help="one build, in this process")
    options = parser.parse_args()
    if options.only:
        print(*(measure(options.only, name) for name in options.names))
        return

    systems = {"cold": "ours", "cached": "ours"} | ({"tvm": "tvm"} if options.tvm else {})
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        # The grammar's tables are built once for an installation, not for a script.
        subprocess.run([sys.executable, "-c", "import tvmscript; tvmscript.check('x')"], check=True)
        for name in options.names:
            best = dict.fromkeys(systems, float("inf"))
            for _ in range(options.runs):
                shutil.rmtree(Path(folder, "tvmscript", "code"), ignore_errors=True)
                for label, system in systems.items():
                    best[label] = min(best[label], in_fresh_process(system, name))
            figures = [f"{label} {seconds:6.3f} s " for label, seconds in best.items()]
            if options.tvm:
                figures += [f"{k}/tvm {best[k] / best['tvm']:.2f} " for k in ("cold", "cached")]
            print(f"{name:17}", *figures, flush=True)


if __name__ == "__main__":
    main()
