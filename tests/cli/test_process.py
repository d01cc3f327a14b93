"""What only a real process shows: imports, terminals, pipes and signals."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

COMMAND = [sys.executable, "-m", "tvmscript_cli"]
pty = pytest.importorskip("pty")


@contextmanager
def on_terminal(*argv):
    """The process, and the chunks that it writes."""
    ours, theirs = pty.openpty()
    env = {k: v for k, v in os.environ.items() if not re.search("COLOR|^TTY_", k)}

    def chunks():
        with suppress(OSError):  # how Linux says that the other end is closed
            yield from iter(lambda: os.read(ours, 65536), b"")

    with subprocess.Popen(
        [*COMMAND, *argv], stdout=theirs, stderr=theirs, env=env | {"TERM": "xterm"}
    ) as process:
        os.close(theirs)
        try:
            yield process, chunks()
        finally:
            process.kill()
            os.close(ours)


def test_checking_imports_nothing_heavy(examples):
    program = (
        "import sys, tvmscript_cli; status = tvmscript_cli.main(sys.argv[1:]);"
        "print(status, *{'numpy', 'llvmlite', 'rich'} & set(sys.modules))"
    )
    argv = [sys.executable, "-c", program, "check", *examples.glob("*.py")]
    assert subprocess.check_output(argv, text=True) == "0\n"


def test_a_terminal_gets_colour_but_not_the_users_codes(script):
    with on_terminal("check", script('x = "[red]\x1b[2J" + = 1', "[bold].py")) as (_, chunks):
        shown = b"".join(chunks).decode()
    plain = re.sub(r"\x1b\[[\d;]*m", "", shown)
    assert plain != shown
    assert "\x1b" not in plain
    assert "--> [bold].py:1:" in plain
    assert '1 | x = "[red]\\x1b[2J" + = 1\r\n' in plain


def test_ctrl_c_stops_native_code(script):
    script("""
        @T.prim_func
        def main(x: T.Buffer((1,), "uint64")):
            for i, j in T.grid(2000000000, 2000000000):
                x[0] = x[0] * x[0] + T.Cast("uint64", j)
    """)
    # A child inherits an ignored signal, as it is when the tests run in the background.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    with on_terminal("run", "s.py") as (process, chunks):
        signal.signal(signal.SIGINT, earlier)
        shown = b""
        while b"Running main" not in shown:
            shown += next(chunks)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == -signal.SIGINT
        shown += b"".join(chunks)
    assert b"Traceback" not in shown


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    ended = subprocess.run([*COMMAND, "ops"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (141, b"")


@pytest.mark.parametrize("name", ["stdout", "stderr"])
def test_a_redirected_stream_is_not_replaced(examples, tmp_path, name):
    log = tmp_path / "log"
    log.write_text("before\n")
    with log.open("a") as stream:
        argv = ["build", examples / "saxpy.py", "--emit", "llvm", "-o", f"/dev/{name}"]
        subprocess.run([*COMMAND, *argv], check=True, **{name: stream})
    assert log.read_text().startswith("before\n")
    assert "define " in log.read_text()
