"""Running the command in this process, from a scratch directory."""

import io
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

from tvmscript_cli import main


class Outcome(NamedTuple):
    status: int
    data: bytes
    err: str

    @property
    def out(self):
        return self.data.decode()


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsysbinary, monkeypatch):
    def run(*argv, stdin=b""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        status = main(list(map(str, argv)))
        out, err = capsysbinary.readouterr()
        return Outcome(status, out, err.decode())

    return run


@pytest.fixture
def script():
    def write(text, name="s.py"):
        Path(name).write_text(textwrap.dedent(text).lstrip("\n"), "utf-8")
        return name

    return write


@pytest.fixture
def examples():
    return Path(__file__).parents[2] / "examples"
