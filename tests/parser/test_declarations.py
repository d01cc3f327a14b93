"""What a function's decorator and signature say, before its body is read and after a print."""

import pytest

from tvmscript import check, parse, structural_equal

RECURSIVE = """
@I.ir_module
class Module:
    @T.prim_func
    def even(n: T.int32) -> T.int32:
        if n == 0:
            return 1
        return Module.odd(n - 1)

    @T.prim_func
    def odd(n: T.int32) -> {}:
        if n > 2:
            return Module.odd(n - 2) + 0
        return 1 - Module.even(n)
"""


def test_tir_functions_call_themselves_and_each_other_for_their_values():
    text = RECURSIVE.format("T.int32")
    assert check(text) == []
    assert structural_equal(parse(parse(text).script()), parse(text))


def test_a_wrong_result_type_is_one_error_though_the_function_is_called():
    assert [each.code for each in check(RECURSIVE.format("T.int33"))] == ["E0114"]


@pytest.mark.parametrize(
    "text",
    [
        "@T.prim_func(check_well_formed=False)\n"
        "def f(A: T.Buffer((4,))):\n    n = T.int32()\n    A[n] = 0",
        "@R.function(check_well_formed=False)\ndef f(x: R.Tensor):\n    R.print(x)\n    return x",
        "@I.ir_module(check_well_formed=False)\nclass Module:\n"
        "    @R.function\n    def f(x: R.Tensor):\n        R.print(x)\n        return x",
    ],
)
def test_an_unchecked_function_prints_as_one(text):
    printed = parse(text).script()
    assert structural_equal(parse(printed), parse(text))
    assert parse(printed).script() == printed


def test_being_unchecked_is_no_part_of_a_function_s_meaning():
    text = "@R.function(check_well_formed={})\ndef f(x: R.Tensor):\n    return x"
    assert structural_equal(parse(text.format(True)), parse(text.format(False)))
