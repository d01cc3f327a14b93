"""Walking, rewriting and fingerprints."""

import dataclasses

import pytest

from tvmscript import ir
from tvmscript.diagnostics import Source, Span

m, n, i = map(ir.PrimVar, "mni")
A = ir.Buffer("A", (m,))
LOOP = ir.For(ir.scalar(0), n, i, (ir.BufferStore(A, (i,), A[i] * 2),))


def test_nodes_are_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        LOOP.extent = m


def test_symbols_come_once_in_source_order_and_are_leaves():
    assert ir.find(LOOP, ir.Symbol) == [n, i, A]
    assert ir.uses(LOOP, [n])
    assert not ir.uses(LOOP, [m])


def test_attributes_are_walked():
    assert ir.find(ir.Block("b", attrs={"sizes": (1, {"inner": m})}), ir.PrimVar) == [m]


def test_a_deep_tree_is_walked_without_recursion():
    assert len(ir.find(sum([n] * 5000, m), ir.Binary)) == 5000


def test_rewriting_reuses_what_did_not_change():
    assert ir.rewrite(LOOP, lambda node: None) is LOOP
    changed = ir.substitute(LOOP, {n: m})
    assert changed.extent is m
    assert changed.body is LOOP.body


def test_substitution_is_simultaneous_and_keeps_spans():
    span = Span(Source("m - n", "a.py"), 0, 5)
    swapped = ir.substitute(ir.binary(ir.BinaryOp.SUB, m, n, span), {m: n, n: m})
    assert (swapped.a, swapped.b, swapped.span) == (n, m, span)


def test_fingerprints_go_by_structure_and_by_the_identity_of_symbols():
    assert ir.fingerprint(A[i] + 1) == ir.fingerprint(A[i] + 1)
    zeros = (ir.FloatImm(0.0), ir.FloatImm(-0.0), ir.IntImm(0), ir.IntImm(0, "int32"))
    distinct = (n + 1, n - 1, 1 + n, ir.PrimVar("n") + 1, *zeros)
    assert len(set(map(ir.fingerprint, distinct))) == len(distinct)
