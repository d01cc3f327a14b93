"""Questions about checked IR."""

from tvmscript.analysis.equality import structural_equal

__all__ = ["structural_equal"]
