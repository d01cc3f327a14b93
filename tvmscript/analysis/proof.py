"""Showing that what happens in one iteration, at the sample sizes, happens at all sizes."""

from collections.abc import Iterable, Mapping

from tvmscript import ir
from tvmscript.analysis.iterations import Guard, Iteration, Let, Loop, Space, value_of
from tvmscript.arith import Analyzer, Truth
from tvmscript.relations import show

Values = dict[ir.PrimVar, ir.PrimExpr]


class Proof:
    """Takes for granted only that the place is reached, and that sizes are not negative.

    So `A[5]` is no error in a buffer of size `n`, while `A[i + 1]` for `i < n` is one.
    """

    def __init__(self, sizes: Iterable[ir.PrimVar]) -> None:
        self._analyzer = Analyzer()
        self._analyzer.assume_size(*sizes)

    def assume_trips(self, space: Space, loop: Loop, least: int) -> None:
        """Take a loop to run `least` times or more, if only sizes decide how often it does."""
        if not space.loops_behind(loop.trips) and ir.static(loop.trips) is None:
            trips = space.written_out(loop.trips, {})
            self._analyzer.bind(ir.PrimVar("turn"), trips - (least - 1))

    def generalise(self, space: Space, iteration: Iteration) -> Values | None:
        """The variables in terms of the sizes, or None unless that iteration provably runs."""
        for loop in space.loops:
            self.assume_trips(space, loop, 1)
        values: Values = {}
        for step in space.steps:
            if isinstance(step, Guard):
                if space.loops_behind(step.condition) and not self.holds(step.condition, values):
                    return None
            elif isinstance(step, Let):
                if step.var in iteration.values:
                    values[step.var] = self.value(step.value, values)
            elif (turn := self._turn(step, iteration, values)) is not None:
                value = self.value(step.start, values) + turn * step.step
                values[step.var] = ir.cast(self._analyzer.simplify(value), step.var.dtype)
            else:
                return None
        return values

    def value(self, expr: ir.PrimExpr, values: Values) -> ir.PrimExpr:
        return ir.cast(self._analyzer.simplify(ir.substitute(expr, values)), expr.dtype)

    def holds(self, condition: ir.PrimExpr, values: Values) -> bool:
        return self._analyzer.prove(ir.substitute(condition, values)) is Truth.YES

    def _turn(self, loop: Loop, iteration: Iteration, values: Values) -> ir.PrimExpr | None:
        """A loop's turn, counted from whichever of its ends is nearer."""
        trips, done = self.value(loop.trips, values), iteration.turns[loop]
        left = (value_of(loop.trips, iteration.values) or 0) - done
        if not self.holds(trips > min(done, left - 1), {}):
            return None
        return ir.const(done, trips.dtype) if done < left else trips - left


def describe(loops: Iterable[Loop], values: Mapping[ir.PrimVar, ir.PrimExpr]) -> str:
    """Some loops' variables with their values: "i = 7, j = n - 1"."""
    return ", ".join(f"{loop.var.name} = {show(values[loop.var])}" for loop in loops)


def when(space: Space, subject: object, values: Values) -> str:
    """The clause " when i = 7" for the loops on which `subject` depends, if there are any."""
    behind = space.loops_behind(subject)
    iteration = describe((loop for loop in space.loops if loop in behind), values)
    return iteration and f" when {iteration}"
