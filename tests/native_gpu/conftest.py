import textwrap

import pytest


@pytest.fixture
def kernel():
    """Make the text of a kernel from its statements, which start on line 5."""

    def make(*lines):
        head = (
            "@T.prim_func\n"
            'def main(A: T.Buffer((8, 16), "float32"), W: T.Buffer((8,), "uint32")):\n'
            "    T.device_entry()\n"
            '    S = T.alloc_shared((8, 16), "float32")\n'
        )
        return head + textwrap.indent("\n".join(lines), "    ") + "\n"

    return make
