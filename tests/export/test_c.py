"""Libraries and objects in plain C programs, with neither Python nor TVM."""

import subprocess

import numpy as np
import pytest

import tvmscript
from programs import relax_text

X = np.arange(1, 7, dtype="float32").reshape(2, 3)


@pytest.mark.parametrize("kind", ["library", "object", "two-objects"])
def test_a_c_program_uses_every_service(kind, library, built, weight, compile_c, tmp_path):
    files = [library]
    if kind != "library":
        built.export(tmp_path / "services.o")
        files = [tmp_path / "services.o"]
    if kind == "two-objects":  # The first supplies the registry and the last error to both.
        other = tvmscript.parse(relax_text("return x + x", x=X).replace("main", "größe"))
        tvmscript.export(other, tmp_path / "other.o")
        files.insert(0, tmp_path / "other.o")
    program = compile_c("services", files[-1], *files, "-lm", "-lpthread")
    first, *rest = subprocess.check_output([program], text=True).splitlines()
    products = np.array(first.split()[1:], float)
    np.testing.assert_allclose(products, (X @ weight).ravel(), rtol=1e-4)
    assert [line.replace("services.py:", "").strip() for line in rest] == [
        "wrong: TypeError: `x` should be a tensor, but is an integer",
        "parts: 2 4 6 8 10 12 size 2 size 3 int 9",
        "tuple: 1 2 3 4 5 6 int 9",
        "retained: 1 2 3 4 5 6",
        "unregistered: ValueError: no function is registered as `export.f`",
        "failing: KeyError: no context",
        "callback: 216 218 220 222 224 226",
        "closure: 2 4 6 8 10 12",
        "apply: 101 102 103 104 105 106",
        "[1, 2, 3, 4, 5, 6] 9 [1, 2, 3, 4, 5, 6] [-1, -2, -3, -4, -5, -6] [4]",
        "talks: AssertionError: 21 is 100% too large",
        "double: 2 4 6 8 10 12",
    ]


def test_the_header_is_also_cpp_and_can_be_included_twice(library, tool):
    header = library.with_suffix(".h")
    command = [
        tool("c++"),
        "-fsyntax-only",
        "-Wall",
        "-Werror",
        f"-include{header}",
        "-xc++",
        header,
    ]
    assert subprocess.run(command).returncode == 0
