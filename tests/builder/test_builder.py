"""The frames build the same IR as scripts do, and refuse what is misplaced or incomplete."""

from pathlib import Path

import pytest

from tvmscript import ir
from tvmscript.analysis import structural_equal
from tvmscript.builder import IRBuilder, region
from tvmscript.diagnostics import ScriptError, Source, Span
from tvmscript.parser import parse

VECTOR = ir.TensorType((4,), "float32")
FLAG = ir.TensorType((), "bool")

SCRIPT = """
@I.ir_module
class Module:
    @T.prim_func(private=True, s_tir=True)
    def row_sums[n](A: T.Buffer((n, 4)), S: T.Buffer((n,))):
        for i, k in T.grid(n, 4):
            with T.sblock("sum"):
                vi, vk = T.axis.remap("SR", [i, k])
                T.reads(A[vi, 0:4])
                with T.init():
                    S[vi] = 0
                S[vi] += A[vi, vk]

    @R.function
    def main[n](x: R.Tensor((n, 4), "float32"), c: R.Tensor((), "bool")):
        with R.dataflow():
            y = R.nn.softmax(x + x, axis=0)
            s = R.call_tir(Module.row_sums, (y,), out_ty=R.Tensor((n,), "float32"))
            R.output(s)
        if c:
            r = R.exp(s)
        else:
            r = s
        return r
"""


def test_a_module_equals_its_script():
    b, n = IRBuilder(), ir.PrimVar("n")
    with b.module() as module:
        with b.prim_func("row_sums", is_private=True) as kernel:
            A, S = kernel.param("A", (n, 4)), kernel.param("S", (n,))
            with b.grid(n, 4) as loops, b.block("sum") as block:
                vi, vk = block.remap("SR", loops.vars)
                block.reads(region(A, [vi, slice(0, 4)]))
                with block.init():
                    b.store(S, [vi], 0)
                b.store(S, [vi], S[vi] + A[vi, vk])
        with b.function("main") as main:
            x, c = main.param("x", ir.TensorType((n, 4), "float32")), main.param("c", FLAG)
            with b.dataflow():
                y = b.emit(b.call("relax.nn.softmax", b.call("relax.add", x, x), axis=0))
                out = ir.TensorType((n,), "float32")
                s = b.emit(b.call("relax.call_tir", kernel.global_var, (y,), out), output=True)
            with b.if_expr(c) as choice:
                with choice.then() as branch:
                    branch.output = b.call("relax.exp", s)
                with choice.else_() as branch:
                    branch.output = s
            main.output = choice.var
    assert structural_equal(module.module, parse(SCRIPT))
    assert module.module["main"] is main.function
    assert [block.is_dataflow for block in main.binding_blocks] == [True, False]


def test_control_flow_equals_its_script():
    b = IRBuilder()
    with b.prim_func("f") as f:
        N = f.param("N", (8,), "int32")
        with b.loop(1, 8, 2, kind=ir.LoopKind.UNROLLED) as loop:
            k = b.let("k", loop.var * 2)
            b.assert_(k > 0, "positive")
            with b.while_loop(N[loop.var] < k), b.if_stmt(k < 4) as choice:
                with choice.then():
                    b.store(N, [loop.var], k)
                with choice.else_():
                    b.store(b.view(b.buffer("V", (1,), "int32"), N, 3), [0], 99)
    script = """
@T.prim_func(s_tir=True)
def f(N: T.Buffer((8,), "int32")):
    for i in T.unroll(1, 8, step=2):
        k: T.let = i * 2
        assert k > 0, "positive"
        while N[i] < k:
            if k < 4:
                N[i] = k
            else:
                V = T.decl_buffer((1,), "int32", data=N.data, elem_offset=3)
                V[0] = 99
"""
    assert structural_equal(f.function, parse(script))


@pytest.mark.parametrize(
    ("written", "body", "expected"),
    [
        (None, VECTOR, VECTOR),
        (ir.TensorType(ndim=1), VECTOR, VECTOR),
        (VECTOR, ir.TensorType(), VECTOR),
        (FLAG, VECTOR, FLAG),
    ],
)
def test_the_return_type_rule(written, body, expected):
    with IRBuilder().function("f", ret_ty=written) as f:
        f.output = f.param("x", body)
    assert structural_equal(f.function.ret_ty, expected)


def test_a_declaration_allows_a_call_before_the_definition():
    b = IRBuilder()
    with b.module() as module:
        with b.function("f", ret_ty=VECTOR, declaration=True) as declared:
            declared.param("x", VECTOR)
        assert not module.functions
        with b.function("f") as f:
            f.output = b.call(declared.global_var, f.param("x", VECTOR))
    assert structural_equal(module.module["f"].ret_ty, VECTOR)


def test_a_local_function_is_bound_in_the_outer_one():
    b = IRBuilder()
    with b.function("outer") as outer:
        x = outer.param("x", VECTOR)
        with b.function("inner", local=True) as inner:
            inner.output = b.call("relax.exp", x)
        outer.output = b.call(inner.local_var)
    first, _ = outer.function.body.blocks[0].bindings
    assert (first.var, first.value) == (inner.local_var, inner.function)


def test_frames_without_with_and_their_callbacks():
    b, seen = IRBuilder(), []
    b.loc = Span(Source("text", "file.py"), 0, 4)
    f = b.function()
    f.add_callback(lambda: seen.append(f.function.name))
    f.add_callback(lambda: seen.append("added last"))
    f.enter_with_scope()
    f.name, f.is_private, f.is_pure, f.attrs["note"], f.output = "late", True, False, 1, ()
    assert (seen, b.frames) == ([], [f])
    f.exit_with_scope()
    assert (seen, b.frames) == (["added last", "late"], [])
    built = f.function
    assert (built.is_private, built.is_pure, built.attrs) == (True, False, {"note": 1})
    assert built.span == f.loc == b.loc


def test_an_exception_drops_the_frames():
    b = IRBuilder()
    with pytest.raises(KeyError), b.module(), b.function("f"), b.dataflow():
        raise KeyError
    assert b.frames == []


def nameless(b):
    with b.function() as f:
        f.output = ()


def resultless(b):
    with b.function("f"):
        pass


def escaping(b):
    with b.function("f") as f, b.dataflow():
        f.output = b.emit(())


def store_in_relax(b):
    with b.function("f"):
        b.store(b.buffer("A", (1,)), [0], 0)


def defined_twice(b):
    with b.module():
        for _ in range(2):
            with b.prim_func("f"):
                pass


def out_of_order(b):
    with b.prim_func("f") as f, b.loop(4):
        f.exit_with_scope()


@pytest.mark.parametrize(
    ("build", "code"),
    [
        (nameless, "E0201"),
        (resultless, "E0201"),
        (escaping, "E0210"),
        (store_in_relax, "E0200"),
        (defined_twice, "E0202"),
        (out_of_order, "E0200"),
        (lambda b: b.function("f").function, "E0201"),
    ],
)
def test_misuse(build, code):
    with pytest.raises(ScriptError) as raised:
        build(IRBuilder())
    assert [each.code for each in raised.value.diagnostics] == [code]


def test_the_example_in_the_docs_builds_a_script_that_parses(capsys):
    page = Path(__file__).parents[2] / "docs" / "builder.md"
    exec(page.read_text().split("```python\n")[1].split("```")[0], {})
    assert list(parse(capsys.readouterr().out).functions) == ["double", "main"]
