"""One module with a function of each kind, exported once, and the tools that tests may lack."""

import shutil
import subprocess
from pathlib import Path

import pytest

import tvmscript
from programs import random

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def tool():
    def find(name):
        return shutil.which(name) or pytest.skip(f"`{name}` is not installed")

    return find


@pytest.fixture(scope="session")
def weight():
    return random(3, 5)


@pytest.fixture(scope="session")
def built(weight):
    module = tvmscript.parse((HERE / "services.txt").read_text(), filename="services.py")
    return tvmscript.compile(module, params={"w": weight})


@pytest.fixture(scope="session")
def library(built, tool, tmp_path_factory):
    tool("cc")
    path = tmp_path_factory.mktemp("library") / "services.so"
    built.export(path)
    return path


@pytest.fixture(scope="session")
def compile_c(tool):
    def compile_c(source, beside, *extra, compiler="cc"):
        """A program of this folder, which finds its header beside a library."""
        program = beside.with_name(f"{source}-{compiler}")
        strict = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic"]
        command = [tool(compiler), *strict, HERE / f"{source}.c", "-o", program, *extra]
        subprocess.run([*command, f"-include{beside.with_suffix('.h')}"], check=True)
        return program

    return compile_c


@pytest.fixture
def register():
    """Registers global functions for one test."""
    names = []

    def add(name, function):
        names.append(name)
        tvmscript.register_global_func(name, function, override=True)

    yield add
    for name in set(names):
        tvmscript.remove_global_func(name)
