"""Keeping object code in the on-disk cache."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import llvmlite

from tvmscript import cache

from .machine import Machine

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_is_reusing = ContextVar("is_reusing", default=False)


class ObjectCode(NamedTuple):
    """An object file, and the functions outside it that it calls."""

    data: bytes
    calls: list[str]


def code_key(subject: str, machine: Machine) -> str:
    """The key of the code that this version of the backend makes of something."""
    return cache.digest(subject, machine, cache.sources_key(_PACKAGE), llvmlite.__version__)


@contextmanager
def reusing_support() -> Iterator[None]:
    """Within this, the libraries that a process loads once go through the cache."""
    token = _is_reusing.set(True)
    try:
        yield
    finally:
        _is_reusing.reset(token)


def support_object(
    ir: str, machine: Machine, compile: Callable[[str, Machine], ObjectCode]
) -> ObjectCode:
    """The object code of such a library."""
    if not _is_reusing.get():
        return compile(ir, machine)
    if parts := cache.read(key := code_key(ir, machine)):
        return ObjectCode(parts[0], json.loads(parts[1]))
    code = compile(ir, machine)
    cache.write(key, [code.data, json.dumps(code.calls).encode()])
    return code
