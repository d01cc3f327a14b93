"""Questions about checked IR: whether two are equal, and what is provably wrong with one."""

from tvmscript.analysis.annotations import contradiction
from tvmscript.analysis.equality import structural_equal
from tvmscript.analysis.findings import analyse, analyse_function
from tvmscript.analysis.implied import infer_regions
from tvmscript.analysis.stores import lossy_constant

__all__ = [
    "analyse",
    "analyse_function",
    "contradiction",
    "infer_regions",
    "lossy_constant",
    "structural_equal",
]
