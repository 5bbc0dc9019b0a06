"""`ctc_graph_align` against enumeration, `ctc_align` and the reference."""

from math import inf, nan

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from coco_loss import TargetGraph, ctc_align, ctc_graph_align, reference
from coco_loss._core.native import native
from tests.helpers.checks import assert_close, assert_identical, check_against_reference
from tests.helpers.graphs import (
    chain,
    confusion_network,
    graph_problem,
    hub,
    lattice,
    random_graphs,
    spellings,
)
from tests.helpers.problems import problem_with_lengths, with_projection, with_ties


@given(graph=random_graphs(most_nodes=5, most_arcs=8), merge_repeats=st.booleans())
def test_it_finds_the_best_alignment_of_the_best_path(device, graph, merge_repeats):
    problem = graph_problem([graph], 4, 4, dtype=torch.float64)
    graph, scores, options = (
        problem.graphs()[0],
        problem.scores[:, 0],
        {"merge_repeats": merge_repeats},
    )
    best = -inf
    for labels, weights in spellings(graph, 4).items():
        score = reference.ctc_align(scores, torch.tensor(labels).long(), **options).score
        best = max(best, (score + weights.max()).item())
    labels, arcs, score = ctc_graph_align(scores.to(device), graph, **options)
    assert score.item() == pytest.approx(best)
    unaligned = 0 if best > -inf else -1
    assert labels.tolist() == [graph.arcs[a][2] if a >= 0 else unaligned for a in arcs.tolist()]


@pytest.mark.parametrize("merge_repeats", [True, False])
@pytest.mark.parametrize("projected", [False, True])
def test_it_agrees_with_the_reference(device, merge_repeats, projected):
    graphs = [lattice(9, 40), confusion_network(30, 40), hub(39, 40), TargetGraph([])]
    problem = graph_problem(graphs, 19, 40, scale=5.0)
    problem = with_projection(problem) if projected else problem
    check_against_reference(
        "ctc_graph_align", problem, device, from_logits=True, merge_repeats=merge_repeats
    )


@pytest.mark.parametrize(("frames", "tokens"), [(40, 17), (900, 350)])
def test_a_chain_has_the_ties_of_ctc_align(device, backend, frames, tokens):
    """The longer one is traced through checkpoints."""
    if backend == "shim":
        frames, tokens = min(frames, 150), min(tokens, 60)
    problem = problem_with_lengths([frames, frames - 5], [tokens, tokens - 3], 4)
    problem = with_ties(problem).to(device)
    graphs = [chain(row[row >= 0]) for row in problem.targets]
    assert_identical(
        ctc_graph_align(problem.scores, graphs, problem.input_lengths),
        ctc_align(*problem.arguments()),
    )


def test_ties_fall_the_same_way_on_every_back_end(device, use_kernels):
    problem = with_ties(graph_problem([lattice(9, 4), confusion_network(20, 4), hub(9, 4)], 20, 4))
    problem = problem.but(log_weights=problem.log_weights.round())
    actual = ctc_graph_align(*problem.to(device).arguments())
    use_kernels(native.CPU_TARGETS[0])
    assert_identical(actual, ctc_graph_align(*problem.arguments()))
    assert_close(actual.score, reference.ctc_graph_align(*problem.arguments()).score)


def test_a_wildcard_keeps_its_label(device):
    scores = 9 * torch.eye(4, device=device)[[1, 3, 3, 2]]
    graph = TargetGraph([(0, 1, 1), (1, 1, 7), (1, 2, 2)], [0, -1, 0])
    labels, arcs, _ = ctc_graph_align(scores - 9, graph, wildcard=7)
    assert (labels.tolist(), arcs.tolist()) == ([1, 7, 7, 2], [0, 1, 1, 2])


def test_sequences_without_an_alignment(device):
    problem = graph_problem([chain([1]), TargetGraph([(1, 2, 1)]), chain([1] * 3), chain([2])], 4)
    problem.scores[0, 3, 2] = nan
    labels, arcs, score = check_against_reference("ctc_graph_align", problem, device)
    assert (labels[1:] == -1).all()
    assert (arcs[1:] == -1).all()
    assert_identical(score[1:], torch.tensor([-inf, -inf, nan]))
