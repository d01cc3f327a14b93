"""The three outcomes of a proof."""

from enum import Enum
from typing import NoReturn


class Truth(Enum):
    """Whether something holds for all values, for none, or neither is known. Compare with `is`."""

    YES = "yes"
    NO = "no"
    UNKNOWN = "unknown"

    def __bool__(self) -> NoReturn:
        raise TypeError("a Truth may be unknown: compare it with `is`")

    def __invert__(self) -> "Truth":
        return {Truth.YES: Truth.NO, Truth.NO: Truth.YES}.get(self, self)
