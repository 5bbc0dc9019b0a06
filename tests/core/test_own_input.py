"""A solver's own input, here a graph's weights, through the rest of torch."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

from coco_loss import Projection, TargetGraph, ctc_graph_align, ctc_graph_loss
from tests.helpers.checks import assert_close, assert_identical, evaluate, run
from tests.helpers.graphs import graph_problem, lattice, mixed_graphs
from tests.helpers.problems import normal, with_projection
from tests.helpers.processes import start

everywhere = pytest.mark.parametrize("where", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def batched(function):
    return lambda scores, graphs, lengths: function(
        scores, TargetGraph.batch(graphs).to(lengths.device), lengths
    )


@everywhere
@pytest.mark.parametrize("kind", ["mean", "none", "projected", "align"])
def test_one_compiled_graph_serves_all_batches(kind, where):
    def call(*arguments):
        if kind == "align":
            return ctc_graph_align(*arguments, wildcard=99)
        reduction = "none" if kind == "none" else "mean"
        return ctc_graph_loss(*arguments, 0, reduction, from_logits=True, label_smoothing=0.1)

    compiled = torch.compile(call, backend="aot_eager", fullgraph=True, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for graphs, frames in ((mixed_graphs()[:5], 11), (mixed_graphs()[2:], 14)):
            problem = graph_problem(graphs, frames, 7)
            problem = (with_projection(problem) if kind == "projected" else problem).to(where)
            assert_close(evaluate(batched(compiled), problem), evaluate(batched(call), problem))


def test_a_list_of_graphs_compiles_too():
    weights = torch.tensor([-1.0, -2.0], requires_grad=True)
    graphs = [lattice(3, 6), TargetGraph.from_alternatives([[1, 2], [3]], weights)]
    compiled = torch.compile(
        lambda *given: ctc_graph_loss(*given), backend="aot_eager", fullgraph=True
    )
    losses = [call(normal(7, 2, 6), graphs) for call in (compiled, ctc_graph_loss)]
    assert_close(*[(loss, *torch.autograd.grad(loss, weights)) for loss in losses])


@pytest.mark.parametrize("projected", [False, True])
@pytest.mark.parametrize("traced_with", [(False, False), (True, False), (False, True)])
def test_an_exported_program_gives_gradients_that_it_was_not_traced_with(projected, traced_with):
    batch, head = TargetGraph.batch(mixed_graphs()), normal(6, 6)

    class Criterion(torch.nn.Module):
        def forward(self, scores, weights):
            scores = Projection(scores, head) if projected else scores
            return ctc_graph_loss(scores, batch._replace(log_weights=weights), from_logits=True)

    def inputs(flags):
        given = normal(11, 6, 6), normal(*batch.labels.shape)
        return tuple(x.requires_grad_(flag) for x, flag in zip(given, flags, strict=True))

    program = torch.export.export(Criterion(), inputs(traced_with)).module()
    both = inputs((True, True))
    assert_close(*[torch.autograd.grad(call(*both), both) for call in (program, Criterion())])


def test_checkpointing_and_a_second_backward_pass():
    problem = graph_problem(mixed_graphs(), 11)
    expected = run("ctc_graph_loss", problem)
    assert_identical(
        evaluate(lambda *given: checkpoint(ctc_graph_loss, *given, use_reentrant=False), problem),
        expected,
    )
    weights = problem.log_weights.requires_grad_()
    loss = ctc_graph_loss(*problem.arguments())
    for _ in range(2):
        assert_identical(torch.autograd.grad(loss, weights, retain_graph=True), expected[-1])


def test_weights_that_need_no_gradient_are_not_kept_for_backward():
    batch, hidden = TargetGraph.batch([lattice(3, 6)]), normal(7, 1, 4).requires_grad_()
    first, second = [ctc_graph_loss(Projection(hidden, normal(6, 4)), batch) for _ in range(2)]
    expected = torch.autograd.grad(first, hidden)
    batch.log_weights.add_(1)
    assert_identical(torch.autograd.grad(second, hidden), expected)


def test_other_derivatives_are_refused():
    batch, scores = TargetGraph.batch([lattice(3, 6)]), normal(7, 1, 6)
    weights = batch.log_weights.requires_grad_()
    loss = ctc_graph_loss(scores, batch) ** 2
    (gradient,) = torch.autograd.grad(loss, weights, create_graph=True)
    with pytest.raises(RuntimeError, match="double backward"):
        gradient.sum().backward()
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(weights.detach(), torch.ones_like(weights))
        with pytest.raises(NotImplementedError, match="forward-mode"):
            ctc_graph_loss(scores, batch._replace(log_weights=dual))


@pytest.mark.gpu
def test_each_part_may_be_on_either_device():
    problem = graph_problem(mixed_graphs(), 11)
    expected = run("ctc_graph_loss", problem)
    for moved in ("scores", "log_weights"):
        assert_close(
            run("ctc_graph_loss", problem.but(**{moved: getattr(problem, moved).cuda()})), expected
        )
    pinned = TargetGraph.batch(problem.graphs()).pin_memory()
    assert all(part.is_pinned() for part in pinned)
    graphs = pinned.to("cuda", non_blocking=True)
    assert_close(ctc_graph_loss(problem.scores.cuda(), graphs, problem.input_lengths), expected[0])


def call_with_a_bad_arc():
    graphs = TargetGraph.batch([TargetGraph([]), TargetGraph([(0, 1, 1), (1, 2, 777)])])
    ctc_graph_loss(torch.zeros(4, 2, 5, device="cuda"), graphs.to("cuda")).item()


@pytest.mark.gpu
def test_a_bad_arc_on_the_gpu_trips_a_device_assertion():
    assert "graph 1 has label 777 on arc 1" in start(call_with_a_bad_arc).communicate()[0]
