"""The words of native GPU TIRx. This is imported only once a script uses one."""

from tvmscript.parser.native import scopes  # noqa: F401 (importing declares its words)
from tvmscript.parser.native.layouts import stated_layout
from tvmscript.parser.native.operators import find
from tvmscript.parser.native.views import BUFFER_ATTRIBUTES

__all__ = ["BUFFER_ATTRIBUTES", "find", "stated_layout"]
