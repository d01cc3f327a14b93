"""Times reading and checking beside Apache TVM, if that is installed, in one run.

    python benchmarks/front_end.py [start-up] [speed] [scaling]

Every figure is CPU time, the least of several runs in which the contenders take turns.
The modules are renamed and resized copies of a BERT layer, as TVM prints it.
"""

import argparse
import gc
import os
import re
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import tvmscript

WORKLOADS = Path(__file__).with_name("workloads")
LAYERS = {"Relax and TIR": "bert_layer.loops.py", "Relax only": "bert_layer.py"}
HEADER = "@I.ir_module\nclass Module:\n"
HAS_TVM = find_spec("tvm") is not None


def functions_of(workload: str) -> str:
    """The body of a workload's module."""
    return (WORKLOADS / workload).read_text("utf-8").partition(HEADER)[2].rstrip() + "\n\n"


def generated_module(workload: str, lines: int) -> str:
    """A module of about so many lines: copies of a layer, each for another sequence length."""
    layer = functions_of(workload)
    copies = []
    for copy in range(round(lines / layer.count("\n"))):
        resized = re.sub(r"\b128\b", str(128 + copy), layer)
        copies.append(re.sub(r"(def |cls\.)(\w+)", rf"\1\2_{copy}", resized))
    return HEADER + "".join(copies)


def small_tir_module() -> str:
    """The layer's first kernels, up to the one that reaches line 100."""
    text = HEADER
    for function in functions_of(LAYERS["Relax and TIR"]).split("\n\n"):
        if text.count("\n") < 100:
            text += function + "\n\n"
    return text


def cpu_time(action: Callable[[], object]) -> float:
    """The seconds that a call takes, with any collection of garbage that it puts off."""
    gc.collect()
    start = time.process_time()
    result = action()
    gc.collect(0)
    seconds = time.process_time() - start
    del result
    return seconds


def process_time(*arguments: str) -> float:
    """The seconds that a fresh Python takes, which may keep its bytecode."""
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    before = os.times()
    subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
    after = os.times()
    return after.children_user + after.children_system - sum(before[2:4])


def least(timers: dict[str, Callable[[], float]], runs: int) -> dict[str, float]:
    """Each timer's best result. They take turns, so a busy machine slows them alike."""
    rounds = [{name: timer() for name, timer in timers.items()} for _ in range(runs)]
    return {name: min(each[name] for each in rounds) for name in timers}


def show(times: dict[str, float]) -> None:
    """Print each time, and TVM's as a multiple of it."""
    for name, seconds in times.items():
        ratio = f"{times['TVM'] / seconds:>8.1f}" if HAS_TVM else ""
        print(f"  {name:<28}{seconds * 1e3:>9.0f}{ratio}")


def heading(title: str) -> None:
    """Print the line above a table of `show`."""
    print(f"{title:<30}{'ms':>9}{'  TVM/it' if HAS_TVM else ''}")


def start_up(runs: int) -> None:
    """`tvmscript check` of 100 lines in a fresh process, beside `import tvm`."""
    with tempfile.TemporaryDirectory() as folder:
        kernels = Path(folder, "kernels.py")
        kernels.write_text(small_tir_module(), "utf-8")
        check = partial(process_time, "-m", "tvmscript_cli", "check")
        timers: dict[str, Callable[[], float]] = {
            "check 100 lines of Relax": partial(check, str(WORKLOADS / "resnet18.py")),
            "check 100 lines of TIR": partial(check, str(kernels)),
        }
        if HAS_TVM:
            timers["TVM"] = partial(process_time, "-c", "import tvm")
        heading("Start-up")
        show(least(timers, runs + 1))  # The first run may have to fill the caches.


def speed(runs: int) -> None:
    """Text to checked IR, beside `tvm.script.from_source`."""
    readers: dict[str, Callable[[str], object]] = {"tvmscript.parse": tvmscript.parse}
    if HAS_TVM:
        import tvm.script

        readers["TVM"] = tvm.script.from_source
    for kind, workload in LAYERS.items():
        for read in readers.values():  # Whatever either imports late.
            read(HEADER + functions_of(workload))
        text = generated_module(workload, 4000)
        heading(f"{kind}, {len(text.splitlines())} lines")
        timers = {name: partial(cpu_time, partial(read, text)) for name, read in readers.items()}
        show(least(dict(timers), runs))


def peak_memory(text: str) -> int:
    """The most bytes that parsing holds at once."""
    tracemalloc.start()
    try:
        tvmscript.parse(text)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def scaling(runs: int) -> None:
    """Time and memory for each line, which stay level if they grow linearly."""
    workload = LAYERS["Relax and TIR"]
    tvmscript.parse(HEADER + functions_of(workload))
    print(f"{'lines':>8}{'s':>8}{'us/line':>10}{'peak MB':>10}{'kB/line':>10}")
    for size in (5_000, 15_000, 50_000):
        text = generated_module(workload, size)
        lines, peak = text.count("\n"), peak_memory(text)
        seconds = min(cpu_time(partial(tvmscript.parse, text)) for _ in range(runs))
        print(
            f"{lines:>8}{seconds:>8.2f}{seconds / lines * 1e6:>10.0f}"
            f"{peak / 1e6:>10.1f}{peak / lines / 1e3:>10.2f}"
        )


PARTS = {"start-up": start_up, "speed": speed, "scaling": scaling}


def main() -> None:
    """Run the parts that are asked for, or all."""
    command = argparse.ArgumentParser(description="Time reading and checking beside TVM.")
    command.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}")
    command.add_argument("--runs", type=int, default=3)
    options = command.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        command.error(f"there is no part {min(unknown)!r}")
    for part in options.parts or PARTS:
        PARTS[part](options.runs)


if __name__ == "__main__":
    main()
