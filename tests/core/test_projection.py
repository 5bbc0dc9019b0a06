"""`Projection` stands for `F.linear`, whatever the chunks."""

from math import inf, nan

import pytest
import torch
from torch.nn import functional

import coco_loss
from coco_loss import Projection, reference
from coco_loss._core import chunks
from tests.helpers.checks import (
    assert_close,
    assert_identical,
    check_against_reference,
    evaluate,
    profiled,
    run,
)
from tests.helpers.problems import (
    CALLS,
    DIFFERENTIABLE,
    REDUCTIONS,
    normal,
    per_sequence,
    problem_with_lengths,
    ragged_problem,
    with_projection,
)

CLASSES = 50
CHUNK_FRAMES = {"one chunk": 1000, "several chunks": 26, "split sequences": 5, "least": 0}


@pytest.fixture(params=CHUNK_FRAMES)
def chunking(request, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", max(1, CHUNK_FRAMES[request.param] * CLASSES * 4))


@pytest.fixture
def problem():
    """Holds an empty target, an infeasible sequence and one without frames."""
    return with_projection(problem_with_lengths([12, 7, 2, 0, 11, 9], [5, 0, 3, 0, 4, 2], CLASSES))


def assert_near(actual, expected, share):
    """Each result is within `share` of its largest entry."""
    for got, wanted in zip(actual, expected, strict=True):
        assert_close(got, wanted, tolerance=(0, share * wanted.abs().max().item()))


@pytest.mark.usefixtures("chunking")
@pytest.mark.parametrize("name", CALLS)
def test_against_the_reference(name, problem, device):
    smoothing = {"label_smoothing": 0.1} if name in DIFFERENTIABLE else {}
    check_against_reference(name, problem, device, **per_sequence(name, **smoothing))


@pytest.mark.sanitizer
@pytest.mark.usefixtures("chunking")
@pytest.mark.parametrize("reduction", REDUCTIONS[1:])
def test_scalar_reductions_and_their_upstream_gradient(reduction, problem, device):
    def scaled(module):
        return lambda *inputs: -3 * module.coco_loss(*inputs, 0, reduction, zero_infinity=True)

    expected = evaluate(scaled(reference), problem)
    host_lengths = problem.map_floats(lambda tensor: tensor.to(device))
    for form in (problem.to(device), host_lengths):
        assert_close(evaluate(scaled(coco_loss), form), expected)


@pytest.mark.usefixtures("chunking")
def test_call_forms(problem, device):
    options = {"zero_infinity": True}
    for form in (
        problem.but(bias=None),
        problem.but(input_lengths=None, target_lengths=None),
        problem.but(weight=problem.weight.T.contiguous().T),
        problem.but(scores=problem.scores[:, 0], targets=problem.targets[0]).but(
            input_lengths=None, target_lengths=None
        ),
        problem.map_floats(torch.Tensor.double),
        problem.concatenated(),
        problem.select([]),
    ):
        check_against_reference("coco_loss", form, device, **options)
    batch_first = problem.but(scores=problem.scores.transpose(0, 1).contiguous())
    check_against_reference("coco_loss", batch_first, device, batch_first=True, **options)


@pytest.mark.usefixtures("chunking")
@pytest.mark.parametrize("reduction", ["none", "sum"])
def test_padded_hidden_states_are_ignored(reduction, problem, device):
    expected = run("coco_loss", problem.to(device), reduction=reduction)
    for junk in (nan, inf):
        hidden = problem.scores.masked_fill(problem.padded_frames()[..., None], junk)
        actual = run("coco_loss", problem.but(scores=hidden).to(device), reduction=reduction)
        assert_identical(actual, expected)


def test_a_masking_bias(problem, device):
    unused = sorted(set(range(1, CLASSES)) - set(problem.targets.flatten().tolist()))
    problem.bias[unused] = -inf
    options = {"zero_infinity": True, "label_smoothing": 0.1}
    results = check_against_reference("coco_loss", problem, device, **options)
    assert all(result.isfinite().all() for result in results)


@pytest.mark.parametrize("reduction", ["none", "sum"])
def test_tied_weights(reduction, problem, device):
    def gradient(module, where):
        embedding = problem.weight.to(where).detach().requires_grad_()
        hidden = embedding[torch.arange(72, device=where).view(12, 6) % CLASSES].tanh()
        rest = problem.to(where).arguments()[1:]
        loss = module.ctc_loss(Projection(hidden, embedding), *rest, 0, reduction, True)
        return torch.autograd.grad(loss.sum(), embedding)

    assert_close(gradient(coco_loss, device), gradient(reference, "cpu"))


@pytest.mark.parametrize("reduction", ["none", "sum"])
@pytest.mark.parametrize("trained", ["scores", "weight", "bias"])
def test_frozen_inputs(trained, reduction, problem, device):
    def gradient(module, placed):
        leaf = getattr(placed, trained).detach().requires_grad_()
        loss = module.coco_loss(*placed.but(**{trained: leaf}).arguments(), 0, reduction, True)
        return torch.autograd.grad(loss.sum(), leaf)

    assert_close(gradient(coco_loss, problem.to(device)), gradient(reference, problem))


def matmuls_over_live_frames(problem, trained, reduction):
    for name in trained:
        getattr(problem, name).requires_grad_()

    def step():
        loss = coco_loss.ctc_loss(*problem.arguments(), reduction=reduction, zero_infinity=True)
        if trained:
            loss.sum().backward()

    flops = sum(event.flops for event in profiled(step) if "mm" in event.name)
    return flops / (2 * problem.input_lengths.sum().item() * problem.weight.numel())


@pytest.mark.parametrize(
    ("trained", "reduction", "matmuls"),
    [
        ((), "mean", 1),
        (("scores",), "mean", 2),
        (("scores", "weight"), "mean", 3),
        (("scores", "weight"), "none", 4),
    ],
)
def test_no_matmul_is_spent_on_padding_or_frozen_inputs(trained, reduction, matmuls, problem):
    assert 1 <= matmuls_over_live_frames(problem, trained, reduction) <= matmuls


def test_the_full_logits_never_exist(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 100_000)
    problem = with_projection(ragged_problem(frames=40, batch=16, classes=2000))
    events = profiled(lambda: run("coco_loss", problem))
    largest = max(event.self_cpu_memory_usage for event in events)
    assert 0 < largest < 40 * 16 * 2000 * 4 / 10


@pytest.mark.usefixtures("chunking")
@pytest.mark.parametrize("reduction", ["none", "sum"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_autocast(dtype, reduction, problem, device):
    def under_autocast(through_linear):
        def loss(projection, *rest):
            with torch.autocast(device.type, dtype):
                parts = (projection.hidden, projection.weight, projection.bias)
                scores = functional.linear(*parts) if through_linear else projection
                return coco_loss.ctc_loss(scores, *rest, 0, reduction, True, from_logits=True)

        return loss

    for hidden in (problem.scores, problem.scores.to(dtype)):
        placed = problem.but(scores=hidden).to(device)
        actual, expected = (evaluate(under_autocast(linear), placed) for linear in (False, True))
        assert_near(actual, expected, share=4 * torch.finfo(dtype).eps)


@pytest.mark.parametrize("reduction", ["none", "sum"])
def test_weight_gradient_accumulates_in_float32(reduction, device, monkeypatch):
    # A bfloat16 sum of equal terms stops growing at about 256 times one of them.
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 1)
    one = with_projection(ragged_problem(1, 1, 5, 1, dtype=torch.bfloat16)).to(device)

    def total(*inputs):
        return coco_loss.ctc_loss(*inputs, reduction=reduction).sum()

    many, single = evaluate(total, one.select([0] * 512)), evaluate(total, one)
    assert_near(many[2:], [512 * gradient for gradient in single[2:]], share=0.02)


def test_float16_gradients_do_not_underflow_before_the_loss_scale(device):
    # With a mean over many tokens, an unscaled float16 gradient of a rare class would be zero.
    problem = with_projection(ragged_problem(60, 8, 3000, 20))

    def scaled(*inputs):
        with torch.autocast(device.type, torch.float16):
            return 4096 * coco_loss.ctc_loss(*inputs)

    exact = evaluate(lambda *inputs: 4096 * coco_loss.ctc_loss(*inputs), problem.to(device))[-1]
    actual = evaluate(scaled, problem.to(device))[-1]
    rare = problem.bias < -2
    assert ((actual / exact).cpu()[rare] - 1).abs().median() < 0.01


@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.parametrize("name", ["dag_loss", "ctc_graph_loss"])
def test_a_solvers_own_input_may_need_no_gradient(name, reduction):
    problem = with_projection(ragged_problem())
    graphs = [coco_loss.TargetGraph.from_alternatives([[1, 2], [3]])] * 4
    rest = (normal(4, 12, 12), problem.targets) if name == "dag_loss" else (graphs,)

    def loss(scores, *_):
        return getattr(coco_loss, name)(scores, *rest, reduction=reduction, from_logits=True)

    def on_logits(scores, *_):
        return loss(functional.linear(scores.hidden, scores.weight, scores.bias))

    assert_close(evaluate(loss, problem), evaluate(on_logits, problem))
