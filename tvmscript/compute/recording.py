"""Collecting the steps that a compute rule takes."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

from tvmscript import ir
from tvmscript.compute.nest import Nest

Result = TypeVar("Result")


class Procedure(NamedTuple):
    """A TIR function, called with its own parameters, that fills `results`."""

    function: ir.PrimFunc
    results: tuple[ir.Buffer, ...]


class Measurement(NamedTuple):
    """A size that is known only once `element` has been computed."""

    size: ir.PrimVar
    element: ir.BufferLoad


RuleStep = Nest | Procedure | Measurement

_steps: ContextVar[list[RuleStep]] = ContextVar("steps")


def record(rule: Callable[[], Result]) -> tuple[Result, list[RuleStep]]:
    """Run a compute rule, and collect its steps in order."""
    steps: list[RuleStep] = []
    token = _steps.set(steps)
    try:
        return rule(), steps
    finally:
        _steps.reset(token)


def add_step(step: RuleStep) -> None:
    steps = _steps.get(None)
    if steps is None:
        raise RuntimeError("tensors can be computed only inside an operator's compute rule")
    steps.append(step)
