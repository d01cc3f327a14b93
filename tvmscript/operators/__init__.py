"""The built-in operators, one family a module. The registry imports each on first use.

`define.py` shows how an operator is written, and `registry/families.py` must list it.
"""

__all__: list[str] = []
