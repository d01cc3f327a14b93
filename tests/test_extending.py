"""A new operator and a new target kind, used from a script without any change to the core."""

from dataclasses import dataclass

import numpy as np
import pytest

import tvmscript
from programs import assert_close, random, tir_text
from tvmscript import compute, ir


@dataclass
class GramAttrs:
    scale: float = 1.0


def gram_relation(types, num_inputs, attrs, reporter):
    x, y, result = types
    if not all(isinstance(t, ir.TensorType) and t.shape is not None for t in (x, y)):
        return False
    reporter.assert_eq(x.shape[1], y.shape[1])
    reporter.assign(result, ir.TensorType((x.shape[0], y.shape[0]), x.dtype))
    return True


def gram_rule(out, attrs, x, y):
    dots = compute.reduce(
        "sum", out.shape, [x.shape[1]], lambda i, k: x[i[0], k[0]] * y[i[1], k[0]]
    )
    return compute.tabulate(out.shape, lambda i, j: dots[i, j] * attrs.scale)


def build_with_python(module, target):
    """A whole backend: it walks the lowered TIR, one element at a time."""
    assert target.attrs["fuel"] == 7

    def value(expr, env):
        match expr:
            case ir.IntImm(number) | ir.FloatImm(number):
                return number
            case ir.BufferLoad(buffer, indices):
                return env[buffer][tuple(value(index, env) for index in indices)]
            case ir.Binary(op, a, b):
                return ir.MEANING[op](value(a, env), value(b, env))
        return env[expr]

    def execute(body, env):
        for statement in body:
            match statement:
                case ir.For(_, extent, var, inner):
                    for index in range(value(extent, env)):
                        execute(inner, env | {var: index})
                case ir.Block(axes=axes, body=inner):
                    execute(inner, env | {axis.var: value(axis.value, env) for axis in axes})
                case ir.AllocBuffer(buffer):
                    env[buffer] = np.empty(
                        [value(size, env) for size in buffer.shape], buffer.dtype
                    )
                case ir.BufferStore(buffer, indices, stored):
                    env[buffer][tuple(value(index, env) for index in indices)] = value(stored, env)
                case ir.Evaluate(ir.PrimCall(callee, args)):
                    functions[callee.name](*(value(arg, env) for arg in args))
                case _:
                    raise NotImplementedError(statement)

    def callable_of(function):
        return lambda *args: execute(function.body, dict(zip(function.params, args, strict=True)))

    functions = {name: callable_of(function) for name, function in module.functions.items()}
    return functions


def same_scalar(types, num_inputs, attrs, reporter):
    reporter.assign(types[1], types[0])
    return True


@pytest.fixture(scope="module", autouse=True)
def extensions():
    (
        tvmscript.register_op("relax.demo.gram")
        .describe("The scaled dot product of each row of x with each row of y.")
        .add_argument("x", "Tensor", "A matrix.")
        .add_argument("y", "Tensor", "A matrix with as many columns.")
        .set_attrs_type(GramAttrs)
        .add_type_rel("Gram", gram_relation)
        .set_attr("compute", gram_rule)
    )
    cube = (
        tvmscript.register_op("tirx.demo_cube").set_num_inputs(1).add_type_rel("Cube", same_scalar)
    )
    cube.set_attr("compute", lambda out, attrs, x: x * x * x)
    tvmscript.register_target_kind("demo-python").add_attr_option("fuel", int, default=7)
    tvmscript.register_global_func("target.build.demo-python", build_with_python)


SCRIPT = """
@R.function
def main(x: R.Tensor(("n", 9), "float32"), y: R.Tensor((20, 9), "float32")):
    z = R.demo.gram(x, y, scale=0.5)
    return z + z
"""


@pytest.mark.parametrize("target", ["demo-python", "llvm"])
def test_a_new_operator_runs_on_a_new_target_and_on_ours(target):
    x, y = random(11, 9), random(20, 9)
    assert_close(tvmscript.compile(tvmscript.parse(SCRIPT), target)["main"](x, y), x @ y.T)


def test_a_new_operator_is_typed_printed_and_tiled():
    module = tvmscript.parse(SCRIPT)
    assert 'z: R.Tensor((n, 20), dtype="float32") = R.demo.gram(x, y, scale=0.5)' in module.script()
    assert "panels" in tvmscript.lower(module).script()
    (error,) = tvmscript.check(SCRIPT.replace("(20, 9)", "(20, 8)"))
    assert (error.line, "9 and 8" in error.message) == (4, True)


def test_a_new_scalar_operator_is_expanded():
    text = tir_text("A: T.Buffer((5,))", "for i in range(5):\n    A[i] = T.demo_cube(A[i])")
    a = random(5)
    tvmscript.compile(tvmscript.parse(text))["main"](a)
    assert_close(a, random(5) ** 3)


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        (None, "E0500"),
        (lambda *_: 1 / 0, "E0503"),
        (lambda *_: 3, "E0503"),
        (lambda o, a, x, y: y, "E0502"),
    ],
    ids=["missing", "raises", "no-tensor", "wrong-shape"],
)
def test_a_faulty_compute_rule_is_an_error_at_the_call(rule, code, request):
    name = f"faulty_{request.node.callspec.id.replace('-', '_')}"
    op = tvmscript.register_op(f"relax.demo.{name}").set_num_inputs(2).set_attrs_type(GramAttrs)
    op.add_type_rel("Gram", gram_relation)
    if rule is not None:
        op.set_attr("compute", rule)
    with pytest.raises(tvmscript.ScriptError) as raised:
        tvmscript.compile(tvmscript.parse(SCRIPT.replace("gram", name)))
    assert [(each.code, each.line) for each in raised.value.diagnostics] == [(code, 4)]


def test_a_target_kind_without_a_backend_says_so():
    tvmscript.register_target_kind("demo-idle")
    with pytest.raises(ValueError, match=r"`target\.build\.demo-idle` is not registered"):
        tvmscript.compile(tvmscript.parse(SCRIPT), "demo-idle")
