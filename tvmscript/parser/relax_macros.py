"""`@R.macro`: statements that are read again at each call, where the call stands."""

from tvmscript.builder import FunctionFrame
from tvmscript.parser.errors import Silenced
from tvmscript.parser.evaluator import Evaluator
from tvmscript.parser.relax_reader import BAD_RETURN, RelaxReader
from tvmscript.parser.values import Closure, Decorator
from tvmscript_grammar import nodes


def relax_macro(cx: Evaluator, node: nodes.FunctionDef, options: Decorator) -> Closure:
    """What calling the macro does: add its bindings, and give the value of its `return`."""
    *statements, last = node.body
    if not isinstance(last, nodes.Return) or last.value is None:
        raise BAD_RETURN.error(
            f"the macro `{node.name}` must end by returning a value", cx.head(node)
        )
    result = last.value

    def expand(caller: Evaluator) -> object:
        caller.builder.nearest(FunctionFrame, "a call of an `R.macro`")
        failures = caller.failures
        _MacroReader(caller).read_body(statements)
        if caller.failures > failures:
            raise Silenced
        return caller.value(result)

    return cx.closure(node, expand, hygienic=options.hygienic)


class _MacroReader(RelaxReader):
    language = "a Relax macro"

    def return_(self, node: nodes.Return) -> None:
        raise BAD_RETURN.error("the `return` of a macro is its last statement")
