"""Reading TVMScript into IR, without running it, and reporting every error in one go."""

from tvmscript.parser.api import check, parse

__all__ = ["check", "parse"]
