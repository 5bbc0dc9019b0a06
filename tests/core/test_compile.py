"""torch.compile and torch.export."""

from functools import partial

import pytest
import torch

import coco_loss
from tests.helpers.checks import assert_close, evaluate
from tests.helpers.problems import (
    CALLS,
    Problem,
    per_sequence,
    ragged_problem,
    with_projection,
    with_wildcards,
)

# Tracing does not depend on the SIMD target, so these tests run once for each kind of device.
pytestmark = pytest.mark.parametrize("where", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


@pytest.fixture(autouse=True)
def compile_only_once():
    torch.compiler.reset()
    with torch._dynamo.config.patch(error_on_recompile=True):
        yield


def problems_of_many_shapes(where):
    # No two sizes of the first are equal, or the compiler would assume that they always are.
    shapes = [(12, 4, 7, 5), (12, 4, 7, 5), (31, 3, 9, 8), (5, 5, 5, 2)]
    problems = [ragged_problem(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    problems[1].input_lengths.sub_(2), problems[1].target_lengths.sub_(1)
    return [problem.to(where) for problem in problems]


def check_compiled(function, problems, compiler="aot_eager"):
    compiled = torch.compile(
        lambda *arguments: function(*arguments), backend=compiler, fullgraph=True, dynamic=True
    )
    for problem in problems:
        assert_close(evaluate(compiled, problem), evaluate(function, problem))


@pytest.mark.parametrize("name", CALLS)
def test_one_graph_serves_all_shapes_and_lengths(name, where):
    function = partial(getattr(coco_loss, name), **per_sequence(name, from_logits=True))
    check_compiled(function, problems_of_many_shapes(where))


@pytest.mark.parametrize("reduction", ["none", "token_mean"])
def test_projection(reduction, where):
    problems = [with_projection(problem).to(where) for problem in problems_of_many_shapes("cpu")]
    check_compiled(coco_loss.CoCOLoss(reduction=reduction, label_smoothing=0.1), problems)


@pytest.mark.parametrize("name", ["ctc_loss", "ctc_align", "ctc_token_spans"])
def test_ctc_options(name, where):
    problems = [with_wildcards(problem, 99).to(where) for problem in problems_of_many_shapes("cpu")]
    options = per_sequence(name, merge_repeats=False, wildcard=99, from_logits=True)
    check_compiled(partial(getattr(coco_loss, name), **options), problems)


def test_a_wildcard_that_follows_the_number_of_classes(where):
    def loss(scores, *rest):
        return coco_loss.ctc_loss(scores, *rest, wildcard=scores.shape[-1], from_logits=True)

    problems = [with_wildcards(p, p.scores.shape[-1]) for p in problems_of_many_shapes("cpu")]
    check_compiled(loss, [problem.to(where) for problem in problems[:2]])  # each V compiles again


def test_lengths_as_lists_or_left_out(where):
    problems = [
        problem.but(input_lengths=problem.input_lengths.tolist(), target_lengths=None)
        for problem in problems_of_many_shapes(where)[:2]
    ]
    check_compiled(coco_loss.CTCLoss(), problems)


@pytest.mark.parametrize("name", ["ctc_loss", "coco_terms", "ctc_align", "ctc_token_spans"])
def test_concatenated_targets_need_one_graph_too(name, where):
    problems = [problem.concatenated().to(where) for problem in problems_of_many_shapes("cpu")]
    problems.pop(1)  # its lengths no longer add up
    check_compiled(partial(getattr(coco_loss, name), from_logits=True), problems)


def test_one_sequence_without_a_batch(where):
    problems = [
        Problem(problem.scores[:, 0], problem.targets[0])
        for problem in problems_of_many_shapes(where)
    ]
    for function in (coco_loss.coco_terms, coco_loss.oaxe_align, coco_loss.gather_log_probs):
        torch.compiler.reset()
        check_compiled(lambda *arguments, call=function: call(*arguments[:2]), problems)


@pytest.mark.parametrize("projected", [False, True], ids=["logits", "projection"])
def test_gather_log_probs(projected, where):
    problems = problems_of_many_shapes("cpu")
    problems = [(with_projection(p) if projected else p).to(where) for p in problems]
    check_compiled(
        lambda *arguments: coco_loss.gather_log_probs(*arguments[:3], from_logits=True), problems
    )


def test_decoding_assignment_and_glancing(where):
    def function(scores, targets, input_lengths, target_lengths):
        alignment = coco_loss.oaxe_align(scores, targets, input_lengths, target_lengths)
        return (
            *coco_loss.ctc_greedy_decode(scores, input_lengths),
            coco_loss.linear_assignment(scores, check=False),
            coco_loss.linear_assignment(scores[0], maximize=True),
            coco_loss.glance_mask(alignment.labels + 1, alignment, 1.0),
        )

    check_compiled(function, problems_of_many_shapes(where))


def test_an_annealed_glancing_ratio_does_not_recompile(where):
    labels = torch.arange(40, device=where).view(2, 20)
    compiled = torch.compile(
        lambda ratio: coco_loss.glance_mask(labels + 1, labels, ratio).sum(1),
        backend="aot_eager",
        fullgraph=True,
        dynamic=True,
    )
    assert [compiled(ratio).tolist() for ratio in (0.5, 0.4, 0.3)] == [[10, 10], [8, 8], [6, 6]]


def test_inductor(where, monkeypatch, tmp_path):
    # Its cache would hold the buffer shapes of an earlier build.
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))

    def step(scores, *rest):
        return coco_loss.coco_loss(
            scores.transpose(0, 1), *rest, batch_first=True, from_logits=True
        )

    check_compiled(step, problems_of_many_shapes(where), compiler="inductor")


class Head(torch.nn.Module):
    def __init__(self, problem, criterion, projected):
        super().__init__()
        self.weight = torch.nn.Parameter(problem.weight)
        self.criterion, self.projected = criterion, projected

    def forward(self, hidden, targets, input_lengths, target_lengths):
        weight = self.weight
        scores = coco_loss.Projection(hidden, weight) if self.projected else hidden @ weight.T
        return self.criterion(scores, targets, input_lengths, target_lengths)


@pytest.mark.parametrize("traced_with_gradients", [False, True])
@pytest.mark.parametrize("projected", [False, True], ids=["logits", "projection"])
def test_exported_program_has_eager_gradients(projected, traced_with_gradients, where):
    example, problem = (with_projection(p).to(where) for p in problems_of_many_shapes("cpu")[:2])
    head = Head(example, coco_loss.CoCOLoss(from_logits=True), projected)
    example, problem = (p.but(weight=None, bias=None) for p in (example, problem))
    with torch.set_grad_enabled(traced_with_gradients):
        exported = torch.export.export(head, example.arguments()).module()

    def outcome(module):
        (weight_gradient,) = torch.autograd.grad(module(*problem.arguments()), module.weight)
        assert weight_gradient.any()
        return (*evaluate(module, problem), weight_gradient)

    assert_close(outcome(exported), outcome(head))
