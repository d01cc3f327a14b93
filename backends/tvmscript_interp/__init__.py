"""The `interp` backend: a NumPy interpreter of the checked IR that checks every access."""

from tvmscript_interp.target import register

__all__ = ["register"]
