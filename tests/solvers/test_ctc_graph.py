"""`ctc_graph_loss` against enumeration, `ctc_loss` and the reference."""

import random
from math import inf, log, nan

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import coco_loss
from coco_loss import TargetGraph, ctc_graph_loss
from tests.helpers.checks import (
    assert_close,
    assert_identical,
    check_against_reference,
    evaluate,
    run,
)
from tests.helpers.graphs import (
    chain,
    confusion_network,
    graph_problem,
    hub,
    lattice,
    loss_by_enumeration,
    mixed_graphs,
    random_graphs,
)
from tests.helpers.problems import (
    FLOAT_DTYPES,
    REDUCTIONS,
    normal,
    problem_with_lengths,
    ragged_problem,
    with_projection,
)

EACH = {"reduction": "none", "from_logits": True}


def check(problem, device, **options):
    return check_against_reference("ctc_graph_loss", problem, device, **EACH | options)


def as_chains(problem):
    rows = zip(problem.targets, problem.target_lengths, strict=True)
    return [chain(row[:length]) for row, length in rows]


@settings(max_examples=40)
@given(graph=random_graphs(most_nodes=5, most_arcs=8), frames=st.integers(1, 4))
def test_it_is_the_sum_over_paths_of_torchs_ctc(device, graph, frames):
    problem = graph_problem([graph], frames, 4, dtype=torch.float64)
    actual = run("ctc_graph_loss", problem.to(device), **EACH)

    def enumerated(scores, graphs, _):
        loss = loss_by_enumeration(scores[:, 0].log_softmax(1), graphs[0])
        nothing = scores[:0].sum() + graphs[0].log_weights[:0].sum()
        return (nothing + (inf if loss is None else loss))[None]

    assert_close(actual, evaluate(enumerated, problem))


@settings(max_examples=25)
@given(
    graphs=st.lists(random_graphs(most_nodes=12, most_arcs=50), min_size=1, max_size=3),
    frames=st.sampled_from([0, 1, 5, 17, 20]),
    scale=st.sampled_from([1.0, 40.0]),
    merge_repeats=st.booleans(),
)
def test_random_graphs_agree_with_the_reference(device, graphs, frames, scale, merge_repeats):
    check(graph_problem(graphs, frames, 4, scale=scale), device, merge_repeats=merge_repeats)


@pytest.mark.parametrize("merge_repeats", [True, False])
def test_gradcheck(device, merge_repeats):
    problem = graph_problem(mixed_graphs(4)[1:5], 9, 4, dtype=torch.float64).to(device)
    batch = TargetGraph.batch(problem.targets)

    def loss(scores, log_weights):
        graphs = batch._replace(log_weights=log_weights)
        options = {"merge_repeats": merge_repeats, "label_smoothing": 0.1}
        return ctc_graph_loss(scores, graphs, problem.input_lengths, **EACH, **options)

    inputs = [tensor.requires_grad_() for tensor in problem.floats().values()]
    assert torch.autograd.gradcheck(loss, inputs, fast_mode=True)


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("merge_repeats", [True, False])
def test_a_chain_equals_ctc_loss(device, reduction, merge_repeats):
    problem = ragged_problem(frames=45, tokens=19, classes=4).to(device)
    options = {"reduction": reduction, "from_logits": True, "merge_repeats": merge_repeats}
    graphs = as_chains(problem)
    actual = evaluate(lambda x, _, n, __: ctc_graph_loss(x, graphs, n, **options), problem)
    assert_close(actual, run("ctc_loss", problem, **options))


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("projected", [False, True])
def test_reductions_smoothing_and_projections(device, reduction, projected):
    problem = graph_problem([*mixed_graphs(), chain([1] * 9)], 11)
    problem = with_projection(problem) if projected else problem
    check(problem, device, reduction=reduction, label_smoothing=0.2, zero_infinity=True)


def test_a_projection_in_several_chunks(device, monkeypatch):
    monkeypatch.setattr("coco_loss._core.chunks.CHUNK_BYTES", 8 * 6 * 4)
    check(with_projection(graph_problem(mixed_graphs(), 11)), device, reduction="mean")


@pytest.mark.parametrize("projected", [False, True])
def test_the_weights_alone_may_need_a_gradient(device, projected):
    problem = graph_problem(mixed_graphs(), 11).to(device)
    problem = with_projection(problem).to(device) if projected else problem
    expected = run("ctc_graph_loss", problem, from_logits=True)
    weights = problem.log_weights.requires_grad_()
    loss = ctc_graph_loss(*problem.arguments(), from_logits=True)
    assert_identical((loss, *torch.autograd.grad(loss, weights)), (expected[0], expected[-1]))


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_dtypes(device, dtype):
    check(graph_problem(mixed_graphs(), 11, dtype=dtype), device)


def test_layouts_and_another_blank(device):
    problem = graph_problem(mixed_graphs(), 11, classes=7)
    strided = problem.but(
        scores=problem.scores.permute(2, 0, 1).contiguous().permute(2, 1, 0),
        log_weights=problem.log_weights.T.contiguous().T,
    )
    check(strided, device, batch_first=True, blank=6, from_logits=False)


def test_one_sequence_needs_no_batch(device):
    scores, weights = normal(9, 6).to(device), normal(15).requires_grad_()
    graph = TargetGraph(lattice(6, 6).arcs, weights)
    batched = ctc_graph_loss(scores[:, None], [graph], **EACH)[0]
    alone = ctc_graph_loss(scores, graph, **EACH)
    assert_identical(
        (alone, *torch.autograd.grad(alone, weights)),
        (batched, *torch.autograd.grad(batched, weights)),
    )


@pytest.mark.parametrize("merge_repeats", [True, False])
def test_wildcards(device, merge_repeats):
    arcs = [(node, node + 1, label) for node in range(20) for label in (1 + node % 5, 9)]
    graph = TargetGraph([*arcs, *((node, node, 9) for node in range(21))])
    problem = graph_problem([graph, chain([1, 2])], 26)
    check(problem, device, wildcard=9, merge_repeats=merge_repeats)


@pytest.mark.parametrize("scale", [1.0, 60.0])
@pytest.mark.parametrize(
    "graph",
    [confusion_network(60, 12), confusion_network(70, 3), hub(150, 12), lattice(20, 12, reach=9)],
    ids=["empty arcs", "equal labels", "hub", "lattice"],
)
def test_large_degrees_and_long_runs_of_empty_arcs(device, graph, scale):
    check(graph_problem([graph], 9, 12, scale=scale), device)


def test_empty_arcs_that_overlap(device):
    arcs = [(n, n + step, -1) for n in range(24) for step in (1, 2)]
    arcs += [(n, n + 1, 1 + n % 5) for n in range(25)] + [(n, 25, -1) for n in range(0, 25, 2)]
    check(graph_problem([TargetGraph(arcs)], 7), device)


def test_arcs_in_any_order(device):
    arcs = lattice(30, 6).arcs
    random.Random(0).shuffle(arcs)
    check(graph_problem([TargetGraph(arcs)], 18), device)


def test_leaving_out_a_dominant_label_does_not_cancel(device):
    """The only way to 1, 1 in two frames is through a label that has probability e^-200."""
    graph = TargetGraph([(0, 1, 1), (0, 1, 2), (1, 2, -1), (2, 3, 1)])
    scores = torch.tensor([[-300.0, 0, -200], [-300, 0, -300]], device=device)
    assert ctc_graph_loss(scores, graph, reduction="sum").item() == pytest.approx(200)


def test_labels_that_two_paths_spell_count_twice(device):
    scores = 50 * torch.eye(3, device=device)[[1, 2]]
    twice = TargetGraph.from_alternatives([[1, 2], [1, 2]])
    assert ctc_graph_loss(scores, twice, **EACH).item() == pytest.approx(-log(2))


def test_masked_classes_and_arcs(device):
    problem = graph_problem([lattice(6, 6, seed=seed) for seed in range(3)], 12)
    problem.scores[::2, :, 1] = torch.tensor([-inf, -1e9, torch.finfo().min])
    problem.scores[3, :, 2] -= 1e4
    problem.log_weights[:, ::4] = torch.tensor([-inf, -1e9, -1e4])[:, None]
    loss, _, weight_gradient = check(problem, device)
    assert loss.isfinite().all()
    assert not weight_gradient[:, ::4].any()


@pytest.mark.parametrize("zero_infinity", [False, True])
def test_infeasible_graphs_have_no_gradient(device, zero_infinity):
    cut, endless = TargetGraph([(0, 1, 1), (2, 3, 1)]), TargetGraph([(0, 1, 1)], finals=[])
    problem = graph_problem([chain([1, 2]), cut, endless, chain([1, 1, 1])], 5)
    loss, gradient, weight_gradient = check(problem, device, zero_infinity=zero_infinity)
    assert loss[1:].tolist() == [0 if zero_infinity else inf] * 3
    assert not gradient[:, 1:].any()
    assert not weight_gradient[1:].any()


@pytest.mark.parametrize("bad", [nan, inf])
def test_a_poisoned_sequence_leaves_the_others_alone(device, bad):
    problem = graph_problem(mixed_graphs()[:3], 11).to(device)
    clean = run("ctc_graph_loss", problem, **EACH)
    problem.scores[2, 0, 5] = problem.scores[-1, 2] = bad  # the second is padding
    loss, gradient, weight_gradient = check(problem, device, zero_infinity=True)
    assert loss[0].isnan()
    assert gradient[:, 0].isnan().all()
    assert weight_gradient[0, :15].isnan().all()
    assert_identical(
        (loss[1:], gradient[:, 1:], weight_gradient[1:]),
        (clean[0][1:], clean[1][:, 1:], clean[2][1:]),
    )


def test_an_empty_batch(device):
    scores = torch.zeros(3, 0, 4, device=device, requires_grad=True)
    loss = ctc_graph_loss(scores, [])
    assert loss.item() == 0
    assert torch.autograd.grad(loss, scores)[0].shape == scores.shape


@pytest.mark.parametrize(("frames", "tokens"), [(1500, 300), (4200, 12)])
def test_long_sequences_keep_the_accuracy_of_ctc_loss(device, backend, frames, tokens):
    """The first needs checkpoints, and the second sweeps in double."""
    if backend == "shim":
        frames, tokens = (200, 40) if tokens > 12 else (4100, 2)
    problem = problem_with_lengths([frames], [tokens], 9, scale=3.0).to(device)
    weights = torch.zeros(tokens, requires_grad=True)
    graphs = [TargetGraph(as_chains(problem)[0].arcs, weights)]
    scores = problem.scores.requires_grad_()
    loss = ctc_graph_loss(scores, graphs, **EACH)
    gradient, weight_gradient = torch.autograd.grad(loss, (scores, weights))
    exact = run("ctc_loss", problem.map_floats(torch.Tensor.double), **EACH)
    assert_close(loss.double(), exact[0], (2e-7, 0))
    assert_close(gradient.double(), exact[1], (0, 3e-6))
    assert_close(weight_gradient, -torch.ones(tokens), (0, 3e-6))


def test_a_loss_beyond_all_accuracy_keeps_a_finite_gradient(device):
    problem = graph_problem([lattice(6, 6)], 60)
    problem.scores[:] = -9e5 + 1e4 * problem.scores.clamp(-3, 3)
    _, gradient, weight_gradient = run("ctc_graph_loss", problem.to(device), reduction="sum")
    assert_close(gradient.sum(2), -torch.ones(60, 1))
    assert weight_gradient.isfinite().all()


def test_weights_that_overflow_poison_their_sequence(device):
    problem = graph_problem([chain([1, 2, 3])] * 2, 6)
    problem.log_weights[0] = 3e38
    loss, _, weight_gradient = run("ctc_graph_loss", problem.to(device), **EACH)
    assert loss.isnan().tolist() == [True, False]
    assert weight_gradient.isnan().tolist() == [[True] * 3, [False] * 3]


def test_the_module_passes_its_options(device):
    problem = graph_problem(mixed_graphs(), 11).to(device)
    options = {"from_logits": True, "reduction": "token_mean", "merge_repeats": False}
    assert_identical(
        evaluate(coco_loss.CTCGraphLoss(**options), problem),
        run("ctc_graph_loss", problem, **options),
    )
