"""`--plugin`: running a user's Python for what it registers."""

import os
import sys
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader

from tvmscript_cli.errors import CommandError


def load_plugin(name: str) -> None:
    """Import a module, or a file if the name looks like a path. Each runs only once."""
    is_file = name.endswith(".py") or os.sep in name
    try:
        if is_file:
            _import_file(os.path.realpath(name))
        else:
            import_module(name)
    except (Exception, SystemExit) as error:
        if sys.flags.dev_mode:
            raise
        advice = "PYTHONDEVMODE=1 shows where it happened"
        if isinstance(error, ModuleNotFoundError) and error.name == name:
            advice = "install it, or give the path of its .py file"
        problem = f"cannot load the plug-in `{name}`: {type(error).__name__}: {error}"
        raise CommandError(problem, help=advice) from None


def _import_file(path: str) -> None:
    # Named by its path, so that a file such as numpy.py takes no module's place.
    name = f"tvmscript-plugin:{path}".replace(".", "-")
    if name in sys.modules:
        return
    loader = SourceFileLoader(name, path)
    spec = spec_from_loader(name, loader)
    assert spec is not None
    sys.modules[name] = module = module_from_spec(spec)
    try:
        loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
