"""`tvmscript build`: the code that a backend generates."""

from argparse import Namespace

import tvmscript
from tvmscript_cli import scripts
from tvmscript_cli.files import Output, read_source
from tvmscript_cli.terminal import Code, working

_LANGUAGES = {"llvm": "llvm", "asm": "gas"}


def execute(options: Namespace) -> int:
    """Write the code of every public function."""
    output = Output(options.output, [options.file, options.params])
    source = read_source(options.file)
    weights = scripts.read_weights(options.params)
    with working(f"Reading {source.filename}") as show:
        script = scripts.parse(source, options.name)
        show(f"Compiling {source.filename}")
        with scripts.refusals(source):
            text = tvmscript.emit(script, options.target, params=weights, format=options.emit)
    output.write_code(Code(text, _LANGUAGES[options.emit]))
    return 0
