"""The relation protocol, as a plug-in's operators use it."""

import re
from dataclasses import dataclass

import pytest

from tvmscript import ir
from tvmscript.diagnostics import ScriptError, Source, Span
from tvmscript.registry import register_op
from tvmscript.relations import Solver, bind_call, infer_call, scalar_call, show

n, m = ir.PrimVar("n"), ir.PrimVar("m")


def T(*shape):
    return ir.TensorType(shape, "float32")


def infer(name, *types, **options):
    return infer_call(name, [ir.Var("x", ty) for ty in types], {}, **options)


def all_the_same(types, num_inputs, attrs, reporter):
    for ty in types[:num_inputs]:
        reporter.assign(ty, types[num_inputs])
    return True


def dot(types, num_inputs, attrs, reporter):
    a, b, result = types
    if not all(isinstance(ty, ir.TensorType) and ty.shape for ty in (a, b)):
        return False
    reporter.assign(result, ir.TensorType((), a.dtype))
    return reporter.assert_eq(a.shape[0], b.shape[0])


@dataclass
class Scale:
    factor: "float"
    axes: tuple = (0,)
    exact: bool = False


register_op("test.same").add_type_rel("Same", all_the_same)
register_op("test.dot").set_num_inputs(2).add_type_rel("Dot", dot)
register_op("test.scale").add_argument("x", "Tensor", "").set_attrs_type(Scale)
register_op("test.shrug").add_type_rel("Shrug", lambda *_: False)
register_op("test.crash").add_type_rel("Crash", lambda *_: 1 / 0)
register_op("tirx.test_blend").set_num_inputs(2).add_type_rel("Same", all_the_same)


def test_partly_known_types_merge():
    parts = ir.TensorType(ndim=2), ir.TensorType(dtype="int8"), ir.TensorType((n, 4))
    assert show(infer("test.same", *parts).ty) == 'R.Tensor((n, 4), dtype="int8")'


def test_facts_flow_back_along_a_chain_and_wake_waiting_relations():
    solver, x = Solver(), ir.IncompleteType()
    product, end = solver.add_call("test.dot", [x, T(m)], {}), x
    for _ in range(500):
        end = solver.add_call("test.same", [end], {})
    assert not solver.solve()
    solver.unify(ir.TupleType((end,)), ir.TupleType((T(n),)))
    assert solver.solve()
    assert (solver.resolve(x).shape, solver.resolve(product).shape) == ((n,), ())
    assert [show(condition.test) for condition in solver.conditions] == ["n == m"]


def test_only_what_is_undecided_becomes_a_condition():
    assert infer("test.dot", T(n * 2), T(n + n)).conditions == ()
    (condition,) = infer("test.dot", T(n), T(4)).conditions
    assert condition.message == "the sizes, n and 4, must be equal"


def test_an_error_labels_the_operands():
    source = Source("dot(a, b)", "f.py")
    call, a, b = Span(source, 0, 9), Span(source, 4, 5), Span(source, 7, 8)
    with pytest.raises(ScriptError) as caught:
        infer("test.dot", T(3), T(4), span=call, operand_spans=[a, b])
    (error,) = caught.value.diagnostics
    assert (error.span, error.message) == (
        call,
        "test.dot: the sizes are 3 and 4, but must be equal",
    )
    assert error.labels == ((a, show(T(3))), (b, show(T(4))))


@pytest.mark.parametrize(
    ("name", "types", "message"),
    [
        ("test.same", [T(2), T(2, 2)], "the ranks are 2 and 1"),
        ("test.same", [T(2), ir.TensorType(dtype="int8")], "the dtypes are int8 and float32"),
        ("test.same", [T(2), ir.ShapeType((2,))], "the types are R.Shape"),
        ("test.dot", [T(2)], "takes 2 operands, not 1"),
        ("test.dott", [], "did you mean `test.dot`"),
        ("test.scale", [T(2)], "has no type relation"),
        ("test.shrug", [T(2)], "cannot be found from R.Tensor"),
        ("test.crash", [], "test.crash: its type relation raised ZeroDivisionError"),
    ],
)
def test_errors(name, types, message):
    with pytest.raises(ScriptError, match=re.escape(message)):
        infer(name, *types)


def test_an_earlier_error_silences_the_call():
    assert isinstance(infer("test.crash", ir.TupleType((ir.ErrorType(),))).ty, ir.ErrorType)


def test_too_little_knowledge_is_an_error_only_if_exact():
    assert isinstance(infer("test.dot", T(2), ir.TensorType()).ty, ir.AnyType)
    with pytest.raises(ScriptError, match="cannot be found"):
        infer("test.dot", T(2), ir.TensorType(), exact=True)


def test_a_type_cannot_contain_itself():
    x = ir.IncompleteType()
    with pytest.raises(ScriptError, match="contain itself"):
        Solver().unify(x, ir.TupleType((x,)))


def test_arguments_become_canonical():
    x = ir.Var("x", T(2))
    operands, attrs, _ = bind_call("test.scale", [], {"axes": [ir.scalar(1)], "x": x, "factor": 2})
    assert operands == (x,)
    assert repr(attrs) == "{'factor': 2.0, 'axes': (1,), 'exact': False}"


@pytest.mark.parametrize(
    ("name", "args", "kwargs", "message"),
    [
        ("test.scale", [1], {}, "is missing `factor`"),
        ("test.scale", [1, 2], {"factor": 2}, "`factor` twice"),
        ("test.scale", [1], {"facter": 2}, "did you mean `factor`"),
        ("test.scale", [1, 2, 3, 4, 5], {}, "at most 4 arguments, not 5"),
        ("test.scale", [1, "2"], {}, "`factor` must be a number, not '2'"),
        ("test.scale", [1, 2], {"exact": 2}, "True or False"),
        ("test.scale", [None, 2], {}, "`x` must be a value"),
        ("test.dot", [1, 2], {"axis": 0}, "no parameter `axis`"),
    ],
)
def test_wrong_arguments(name, args, kwargs, message):
    with pytest.raises(ScriptError, match=re.escape(message)):
        bind_call(name, args, kwargs)


def test_a_scalar_operator_adapts_numbers_to_its_other_operand():
    call = scalar_call("tirx.test_blend", [2, ir.PrimVar("h", "float16")])
    assert (call.op, call.dtype, call.args[0].dtype) == ("tirx.test_blend", "float16", "float16")
