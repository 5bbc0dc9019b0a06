"""The graph benchmarks on very small shapes."""

import re

import pytest
import torch

from bench import graph_growth, graphs
from bench.cases import Shape
from bench.peers.graph import graph_ctc_losses, pad_graphs
from coco_loss import reference
from tests.helpers.checks import assert_close, evaluate
from tests.helpers.graphs import graph_problem

SHAPE, CPU = Shape(3, 12, 6, 4), torch.device("cpu")


def test_the_peer_agrees_with_the_reference():
    lattices = graphs.make_graphs("lattice", SHAPE)
    problem = graph_problem(lattices, 12, 4, dtype=torch.float64).but(log_weights=None)
    assert_close(
        evaluate(lambda x, _, n: graph_ctc_losses(x, pad_graphs(lattices, CPU), n), problem),
        evaluate(reference.ctc_graph_loss, problem, reduction="none"),
    )


@pytest.mark.parametrize("kind", graphs.KINDS)
def test_growth_prints_a_row(kind, capsys):
    graph_growth.measure(kind, SHAPE, 6, CPU)
    assert re.match(rf"{kind} +3x12x4 +\d+ arcs .* ns an arc and frame", capsys.readouterr().out)
