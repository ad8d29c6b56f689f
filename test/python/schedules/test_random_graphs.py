"""A quick run of random_search.py, and checks that it would notice a fault."""

import pytest

import trt
from random_graphs import generate
from random_search import UNDECIDED, describe, find_fault, shrink
from support import skip_unless_runnable


@pytest.mark.parametrize("seed", range(12))
def test_random_graph(target, seed):
    graph = generate(seed)
    fault = find_fault(graph, target)
    assert not fault, describe(*shrink(graph, fault, lambda smaller: find_fault(smaller, target)))
    skip_unless_runnable(target)


def test_finds_and_shrinks_a_planted_fault(monkeypatch):
    def compile_wrongly(model, *arguments, real=trt.compile, **options):
        for node in model.graph.node:
            node.op_type = node.op_type.replace("Erf", "Tanh")
        return real(model, *arguments, **options)

    monkeypatch.setattr(trt, "compile", compile_wrongly)
    # Later steps may hide the difference, so one graph in a few has to show it.
    graphs = [g for g in map(generate, range(100)) if "Erf" in g.text() and len(g.steps) > 4]
    faults = ((g, find_fault(g, "host")) for g in graphs)
    graph, fault = next((g, fault) for g, fault in faults if fault not in (None, UNDECIDED))
    assert fault.startswith("wrong values")
    small, _ = shrink(graph, fault, lambda smaller: find_fault(smaller, "host"))
    assert len(small.steps) == 1
    assert "Erf" in small.text()
