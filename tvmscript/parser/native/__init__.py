"""The words of native GPU TIRx. This is imported only once a script uses one."""

from tvmscript.parser.native import scopes  # noqa: F401 (importing declares its words)
from tvmscript.parser.native.layouts import placed
from tvmscript.parser.native.operators import find
from tvmscript.parser.native.views import at_address, buffer_member

__all__ = ["at_address", "buffer_member", "find", "placed"]
