"""The DAG loss: its values, its two gradients, and their accuracy."""

from itertools import combinations, pairwise
from math import inf, nan

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import coco_loss
from coco_loss import reference
from tests.helpers.checks import (
    assert_close,
    assert_identical,
    check_against_reference,
    evaluate,
    run,
)
from tests.helpers.dags import dag_problem
from tests.helpers.problems import FLOAT_DTYPES, REDUCTIONS, normal, seeded, with_projection
from tests.helpers.strategies import seeds

EACH = {"reduction": "none", "from_logits": True}


def small():
    return dag_problem([21, 17, 5], [6, 3, 4])


def enumerated(log_probs, links, targets, input_lengths, target_lengths):
    losses = []
    for b, (frames, tokens) in enumerate(zip(input_lengths, target_lengths, strict=True)):
        scores = []
        for middle in combinations(range(1, frames - 1), tokens - 2):
            path = [0, *middle, frames - 1]
            emitted = log_probs[path, b, targets[b, :tokens]].sum()
            scores.append(emitted + sum(links[b, k, j] for k, j in pairwise(path)))
        losses.append(-torch.stack(scores).logsumexp(0))
    return torch.stack(losses)


def test_loss_and_reference_sum_every_path(device):
    problem = dag_problem([7, 6, 5, 19, 2], [4, 2, 5, 3, 2], 3).map_floats(torch.Tensor.double)
    expected = evaluate(enumerated, problem)
    assert_close(evaluate(reference.dag_loss, problem, reduction="none"), expected)
    assert_close(run("dag_loss", problem.to(device), reduction="none"), expected)


@pytest.mark.parametrize("from_logits", [False, True])
def test_gradcheck(device, from_logits):
    problem = dag_problem([18, 4], [4, 3], 3).map_floats(torch.Tensor.double).to(device)
    scores, links, *labels = problem.arguments()

    def loss(*inputs):
        return coco_loss.dag_loss(
            *inputs, *labels, reduction="none", from_logits=from_logits, label_smoothing=0.1
        )

    inputs = scores.requires_grad_(), links.requires_grad_()
    assert torch.autograd.gradcheck(loss, inputs, fast_mode=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("frames", "tokens", "classes"),
    [
        ([16, 17, 15, 32, 33], [16, 17, 2, 9, 20], 5),
        ([100, 81], [35, 70], 90),
        ([165], [7], 4),
        ([9, 8, 70, 7, 6, 40], [3, 4, 65, 5, 2, 34], 4),  # more than the shim holds at once
        ([0, 0, 1, 1, 1, 2, 3, 3], [0, 1, 0, 1, 2, 1, 4, 3], 3),
        ([0], [0], 3),
        ([], [], 3),
    ],
)
def test_sizes(device, frames, tokens, classes, dtype):
    problem = dag_problem(frames, tokens, classes, scale=2).map_floats(lambda x: x.to(dtype))
    check_against_reference("dag_loss", problem, device, **EACH)


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_options(device, reduction, smoothing):
    problem = dag_problem([9, 3, 6], [4, 5, 2])
    options = {"reduction": reduction, "label_smoothing": smoothing, "zero_infinity": True}
    check_against_reference("dag_loss", problem, device, from_logits=smoothing > 0, **options)


@pytest.mark.parametrize("scores_dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("links_dtype", FLOAT_DTYPES)
def test_any_two_dtypes(device, scores_dtype, links_dtype):
    problem = dag_problem([18, 5], [4, 3])
    problem = problem.but(
        scores=problem.scores.to(scores_dtype), links=problem.links.to(links_dtype)
    )
    loss, scores, links = run("dag_loss", problem.to(device), **EACH)
    expected = evaluate(reference.dag_loss, problem, **EACH)
    assert_close((loss, scores), expected[:2])
    # They are computed in the scores' precision.
    assert_close(links, expected[2], (1e-5, 1e-6) if links_dtype is torch.float64 else None)


def test_layouts_and_call_forms(device):
    problem = small().to(device)
    expected = run("dag_loss", problem, **EACH)
    shifted = torch.zeros(3, 22, 25, device=device)[:, 1:, 1:22].copy_(problem.links)
    for changed in (
        problem.but(links=problem.links.mT.contiguous().mT),
        problem.but(links=shifted),
        problem.but(target_lengths=None),
        problem.but(links=problem.links.cpu()),
        problem.concatenated(),
    ):
        assert_identical(run("dag_loss", changed, **EACH), expected)

    flipped = problem.but(scores=problem.scores.transpose(0, 1))
    loss, scores, links = evaluate(coco_loss.DAGLoss(batch_first=True, **EACH), flipped)
    assert_identical((loss, scores.transpose(0, 1), links), expected)

    alone = coco_loss.dag_loss(problem.scores[:, 0], problem.links[0], problem.targets[0], **EACH)
    assert_close(alone, expected[0][0])


def test_one_set_of_links_can_serve_the_batch(device):
    def shared(function):
        return lambda scores, links, *labels: function(scores, links.expand(3, -1, -1), *labels)

    problem = small().but(links=small().links[0])
    actual = evaluate(shared(coco_loss.dag_loss), problem.to(device))
    assert_close(actual, evaluate(shared(reference.dag_loss), problem))


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_projection(device, monkeypatch, reduction):
    monkeypatch.setattr("coco_loss._core.chunks.CHUNK_BYTES", 200)
    check_against_reference("dag_loss", with_projection(small()), device, reduction=reduction)


@pytest.mark.parametrize("wanted", [(), (0,), (1,)])
def test_either_gradient_alone_and_inputs_are_kept(device, wanted):
    problem = small().to(device)
    loss, *expected = run("dag_loss", problem, from_logits=True)
    inputs = [
        x.clone().requires_grad_(at in wanted) for at, x in enumerate(problem.arguments()[:2])
    ]
    actual = coco_loss.dag_loss(*inputs, *problem.arguments()[2:], from_logits=True)
    assert_identical(actual.detach(), loss)
    for at in wanted:
        assert_identical(torch.autograd.grad(actual, inputs[at]), expected[at])
    assert_identical([x.detach() for x in inputs], problem.arguments()[:2])


def confident(frames, tokens, noise, peak, right_share):
    """A model that is sure of one path, and of the target's tokens on only part of it."""
    problem = dag_problem([frames], [tokens], 30, scale=noise)
    middle = torch.randperm(frames - 2, generator=seeded(2))[: tokens - 2].sort().values + 1
    path = torch.tensor([0, *middle, frames - 1])
    is_right = torch.rand(tokens, generator=seeded(3)) < right_share
    problem.scores[path, 0, problem.targets[0].where(is_right, 0)] += peak
    problem.links[0, path[:-1], path[1:]] += peak
    return problem.normalised()


@pytest.mark.parametrize(
    ("noise", "peak", "right_share"),
    [(0, 0, 0), (0.02, 0, 0), (3, 15, 0.8), (1, 100, 0.5), (10, 60, 0.9), (1, 400, 0), (80, 0, 0)],
)
def test_float32_gradients_are_within_1e_5_of_float64(device, noise, peak, right_share):
    problem = confident(150, 40, noise, peak, right_share)
    loss, *gradients = run("dag_loss", problem.to(device), **EACH)
    exact, *expected = evaluate(reference.dag_loss, problem.map_floats(torch.Tensor.double), **EACH)
    assert_close(loss.double(), exact, (1e-6, 1e-5))
    assert_close([gradient.double() for gradient in gradients], expected, (0, 1e-5))


@pytest.mark.parametrize("gap", [60, 102, 104, 180])
def test_the_only_path_is_far_below_its_tiles_best(device, gap):
    """Links and states that lead nowhere are far larger than those on the path."""
    problem = dag_problem([64], [4], 5).but(targets=torch.tensor([[1, 2, 3, 4]]))
    problem.links.fill_(-gap)
    problem.links[0, ::16, 15::16] = 0
    problem.scores[..., 2:4] -= 1000
    problem.scores[[20, 40], 0, [2, 3]] = 0
    problem.scores[[31, 62], 0, 2] = torch.tensor([-gap - 1.0, 50])
    check_against_reference("dag_loss", problem, device, reduction="none")


@given(frames=st.integers(17, 70), tokens=st.integers(2, 17), seed=seeds)
def test_tiles_of_every_kind_side_by_side(device, frames, tokens, seed):
    """Each tile of links has its own level and range, and a few are masked in part or whole."""
    problem = dag_problem([frames], [tokens], 9, seed=seed, scale=10 ** (seed % 3))

    def by_tile(*choices, salt):
        picks = torch.randint(len(choices), (5, 5), generator=seeded(seed + salt))
        return torch.tensor(choices)[picks].kron(torch.ones(16, 16))[:frames, :frames]

    uniform = torch.rand(2, frames, frames, generator=seeded(seed))
    links = by_tile(0, 0, -40, -150, salt=1) - uniform[0] * by_tile(1, 30, 103, 200, salt=2)
    links[uniform[1] < by_tile(0, 0, 0, 0, 0.3, 1, salt=3)] = -inf
    check_against_reference("dag_loss", problem.but(links=links[None]), device, **EACH)


@pytest.mark.parametrize("mask", [-inf, torch.finfo(torch.float32).min, -1e9, -1e4])
def test_masks_in_links_and_scores(device, mask):
    problem = dag_problem([70, 50, 70], [12, 9, 4], 6)
    frames = torch.arange(70)
    is_masked = (frames - frames[:, None] > 20).repeat(3, 1, 1)  # so the third has no path
    is_masked[1] = normal(70, 70) > 0
    scores = problem.scores.clone()
    scores[1:-1] += torch.where(normal(68, 3, 6, seed=5) > 1, mask, 0)
    scores[49, 1] = problem.scores[49, 1]
    problem = problem.but(scores=scores, links=problem.links + torch.where(is_masked, mask, 0))
    loss, _, links = check_against_reference("dag_loss", problem, device, **EACH)
    assert loss[:2].max() < 100
    assert not links[:2][is_masked[:2]].any()
    assert loss[2] == inf or (mask == -1e4 and 1e4 < loss[2] < 2e4)


@pytest.mark.parametrize("garbage", [nan, inf, 1e30])
def test_what_is_not_read_may_be_anything(device, garbage):
    problem = small()
    spoiled = problem.but(
        scores=problem.scores.masked_fill(problem.padded_frames()[..., None], garbage),
        links=problem.links.masked_fill(~problem.read_links(), garbage),
    )
    results = run("dag_loss", spoiled.to(device), **EACH)
    assert_identical(results, run("dag_loss", problem.to(device), **EACH))
    assert not results[2].cpu()[~problem.read_links()].any()


@pytest.mark.parametrize("value", [nan, inf])
@pytest.mark.parametrize("place", [(0, 1), (0, 59), (58, 59), None])
def test_nan_spoils_only_its_sequence(device, value, place):
    """No path of 58 tokens takes the link from the first frame to the last."""
    problem = dag_problem([60, 5], [58, 3])
    if place:
        problem.links[0][place] = value
    else:
        problem.scores[7, 0, 0] = value
    loss, _, links = check_against_reference(
        "dag_loss", problem, device, zero_infinity=True, **EACH
    )
    assert loss.isnan().tolist() == [True, False]
    assert links[0].isnan().equal(problem.read_links()[0])


def test_links_are_used_as_given(device):
    problem = small()
    raised = check_against_reference(
        "dag_loss", problem.but(links=problem.links + 300), device, **EACH
    )
    plain = run("dag_loss", problem, **EACH)
    assert_close(raised[0], plain[0] - 300 * (problem.target_lengths - 1))


def test_an_enormous_loss_has_a_finite_gradient(device):
    problem = dag_problem([90], [60])
    problem = problem.but(links=problem.links * 10 - 9e5)
    loss, scores, links = run("dag_loss", problem.to(device), **EACH)
    assert_close(loss, evaluate(reference.dag_loss, problem, **EACH)[0])
    assert scores.isfinite().all()
    assert links.abs().max() <= 1


@pytest.mark.parametrize("name", ["dag_loss", "dag_align", "dag_decode"])
def test_bad_links_are_refused(name):
    function, problem = getattr(coco_loss, name), small()
    rest = () if name == "dag_decode" else (problem.targets,)
    with pytest.raises(ValueError, match=r"links must be \(3, 21, 21\) .* not \(3, 21, 20\)"):
        function(problem.scores, problem.links[..., 1:], *rest)
    with pytest.raises(TypeError, match=r"links must be float16.* not torch\.int64"):
        function(problem.scores, problem.links.long(), *rest)
    with pytest.raises(TypeError, match="links must be a tensor, not list"):
        function(problem.scores, problem.links.tolist(), *rest)
    with pytest.raises(ValueError, match="the limit with links is 65536 frames"):
        function(torch.zeros(()).expand(70_000, 3, 7), problem.links, *rest)


@pytest.mark.parametrize("where", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_one_compiled_graph_serves_all_shapes(where):
    def step(scores, links, targets, *lengths):
        alignment = coco_loss.dag_align(scores, links, targets, *lengths)
        decoded = coco_loss.dag_decode(scores, links, lengths[0], method="viterbi")
        loss = coco_loss.dag_loss(scores, links, targets, *lengths, from_logits=True)
        return loss + alignment.score.sum() + decoded[1].sum()

    torch.compiler.reset()
    compiled = torch.compile(step, backend="aot_eager", fullgraph=True, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for problem in (small(), dag_problem([9, 33], [2, 11], 5)):
            assert_close(evaluate(compiled, problem.to(where)), evaluate(step, problem.to(where)))
