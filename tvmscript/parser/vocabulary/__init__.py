"""The names that a script finds under `T`, `R` and `I`, and Python's builtins.

Each module declares its words with `table.word`. Operators come from the operator registry.
"""

from tvmscript.parser.vocabulary import definitions, relax, scalars, shorthands, tir
from tvmscript.parser.vocabulary.python import BUILTINS, iterate
from tvmscript.parser.vocabulary.table import find
from tvmscript.parser.vocabulary.types import as_type

__all__ = [
    "BUILTINS",
    "as_type",
    "definitions",
    "find",
    "iterate",
    "relax",
    "scalars",
    "shorthands",
    "tir",
]
