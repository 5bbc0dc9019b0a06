"""NMLA against every path of small cases, and against its reference on what models give."""

import pickle
from collections import Counter
from functools import cache, partial
from itertools import groupby, pairwise, product
from math import exp, inf, nan

import pytest
import torch
from torch.nn.functional import one_hot, pad

import coco_loss
from coco_loss import reference
from coco_loss._core import chunks
from tests.helpers.checks import (
    assert_close,
    assert_identical,
    evaluate,
    profiled,
    run,
)
from tests.helpers.problems import (
    FLOAT_DTYPES,
    REDUCTIONS,
    Problem,
    normal,
    problem_with_lengths,
    ragged_problem,
    with_projection,
)

WHERE = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def trained(problem, confidence=4.0, blank=0):
    """Each frame favours a token of the target or the blank, so that F1 is far from 0."""
    frames, _, classes = problem.scores.shape
    progress = torch.arange(frames)[:, None] * problem.target_lengths / problem.input_lengths
    positions = progress.nan_to_num(0, 0).long().clamp(max=problem.targets.shape[1] - 1)
    path = problem.targets.T.gather(0, positions)
    path[(path < 0) | (normal(*path.shape) > 0.7)] = blank
    scores = problem.scores + confidence * one_hot(path, classes)
    return problem.but(scores=scores.to(problem.scores.dtype))


def normalised(problem):
    return problem.but(scores=problem.scores.log_softmax(-1))


def assert_relatively_close(actual, expected, tolerance=None):
    """NMLA's gradient is small, so each result is judged against its own largest value."""
    for got, wanted in zip(actual, expected, strict=True):
        step = max(torch.finfo(wanted.dtype).eps, 1e-5 if wanted.itemsize < 8 else 1e-11)
        largest = wanted.nan_to_num(0, 0, 0).abs().max().item() if wanted.numel() else 0
        floor = torch.finfo(wanted.dtype).smallest_normal * step
        assert_close(got, wanted, (step, (tolerance or min(step, 1e-5)) * largest + floor))


def check(problem, device, tolerance=None, **options):
    actual = run("nmla_loss", problem.to(device), **options)
    assert_relatively_close(actual, evaluate(reference.nmla_loss, problem, **options), tolerance)
    return [result.cpu() for result in actual]


def enumerated(logits, targets, *_, blank):
    """The definition: each path's bigrams, weighted by its probability."""
    frames, classes = logits.shape
    paths = torch.tensor(list(product(range(classes), repeat=frames)))
    weights = logits.softmax(-1)[torch.arange(frames), paths].prod(1)
    outputs = [[label for label, _ in groupby(path) if label != blank] for path in paths.tolist()]
    found = [Counter(pairwise(output)) for output in outputs]
    wanted = Counter(pairwise(targets.tolist()))

    def expectation(counts):
        return weights @ torch.tensor(counts, dtype=weights.dtype)

    matched = sum(
        expectation([each[bigram] for each in found]).clamp(max=count)
        for bigram, count in wanted.items()
    )
    return 1 - 2 * matched / (wanted.total() + expectation([each.total() for each in found]))


@pytest.mark.parametrize(
    ("frames", "target", "blank", "favoured"),
    [
        (1, [1, 2], 0, []),
        (2, [1, 2], 0, []),
        (4, [1, 1], 0, []),
        (5, [1, 2, 1, 2, 2], 0, []),
        (5, [0, 0, 0, 1], 2, []),
        (3, [2, 0, 2, 0, 2, 2, 0], 1, []),
        (6, [1, 2], 0, [1, 2, 1, 2, 1, 2]),
        (6, [1, 1, 2], 0, [1, 0, 1, 0, 1, 2]),
    ],
)
def test_every_path(frames, target, blank, favoured, device):
    logits = normal(frames, 3, seed=frames, dtype=torch.float64)
    logits[range(len(favoured)), favoured] += 4
    problem = Problem(logits, torch.tensor(target))
    expected = evaluate(enumerated, problem, blank=blank)
    for function in (coco_loss.nmla_loss, reference.nmla_loss):
        assert_close(
            evaluate(function, problem.to(device), blank=blank, from_logits=True), expected
        )


@pytest.mark.parametrize("from_logits", [False, True])
@pytest.mark.parametrize("reduction", ["none", "token_mean"])
def test_gradcheck(reduction, from_logits, device):
    problem = trained(ragged_problem(5, 2, 3, 3, dtype=torch.float64), 1)
    scores, *rest = normalised(problem).to(device).arguments()
    loss = partial(
        coco_loss.nmla_loss, reduction=reduction, from_logits=from_logits, ctc_weight=0.1
    )
    assert torch.autograd.gradcheck(
        lambda given: loss(given, *rest), scores.requires_grad_(), fast_mode=True
    )


@pytest.mark.parametrize("ctc_weight", [0, 0.1])
@pytest.mark.parametrize("from_logits", [False, True])
@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_reductions(reduction, from_logits, ctc_weight, device):
    problem = problem_with_lengths([13, 9, 4, 6, 0], [5, 3, 1, 0, 0], blank=2)
    problem = trained(problem, blank=2)
    options = {"reduction": reduction, "from_logits": from_logits, "ctc_weight": ctc_weight}
    check(problem if from_logits else normalised(problem), device, blank=2, **options)


@pytest.mark.parametrize("weight", [0.1, 1])
@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_the_mix_is_the_sum_of_two_calls(reduction, weight, device):
    def two_calls(*arguments, **options):
        ctc = coco_loss.ctc_loss(*arguments, **options)
        return (1 - weight) * coco_loss.nmla_loss(*arguments, **options) + weight * ctc

    problem = trained(ragged_problem()).to(device)
    options = {"reduction": reduction, "from_logits": True}
    assert_relatively_close(
        run("nmla_loss", problem, ctc_weight=weight, **options),
        evaluate(two_calls, problem, **options),
    )


LAYOUTS = {
    "time-major": lambda scores: scores,
    "batch-major": lambda scores: scores.transpose(0, 1).contiguous().transpose(0, 1),
    "class-strided": lambda scores: scores.permute(1, 2, 0).contiguous().permute(2, 0, 1),
    "sliced": lambda scores: pad(scores, (1, 2))[..., 1:-2],
    "broadcast": lambda scores: scores[:, :1].expand_as(scores),
}


@pytest.mark.parametrize("classes", [5, 536])
@pytest.mark.parametrize("dtype", FLOAT_DTYPES, ids=str)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_and_dtypes(layout, dtype, classes, device):
    problem = trained(ragged_problem(19, 2, classes, 6, dtype=dtype), 7)
    options = {"reduction": "none", "from_logits": True}
    on_device = problem.to(device).but(scores=LAYOUTS[layout](problem.scores.to(device)))
    expected = evaluate(reference.nmla_loss, on_device.to("cpu"), **options)
    assert_relatively_close(run("nmla_loss", on_device, **options), expected)


def test_call_forms(device):
    problem = trained(ragged_problem())
    options = {"from_logits": True, "ctc_weight": 0.1, "reduction": "none"}
    expected = check(problem, device, **options)
    for form in (problem.concatenated(), problem.but(target_lengths=None)):
        assert_identical(run("nmla_loss", form.to(device), **options), expected)
    check(problem.but(scores=problem.scores.transpose(0, 1)), device, batch_first=True, **options)
    check(Problem(problem.scores[:, 0], problem.targets[0]), device, **options)
    with torch.no_grad():
        assert_identical(
            coco_loss.nmla_loss(*problem.to(device).arguments(), **options), expected[0]
        )


@pytest.mark.parametrize(
    ("frames", "tokens", "classes"),
    [(8, 4, 2), (32, 9, 3), (33, 70, 40), (65, 31, 64), (200, 90, 5), (7, 3, 2063), (9, 4, 6200)],
)
def test_sizes(frames, tokens, classes, device):
    problem = trained(ragged_problem(frames, 2, classes, tokens), 9)
    check(problem, device, from_logits=True, reduction="none")


@cache
def large_case(dtype):
    """Its gradient is large enough to go past the CPU's caches, in rows of every alignment.

    Nearly all of it is padding, which keeps the reference quick.
    """
    problem = trained(ragged_problem(16, 2, 4099, 5, dtype=dtype), 9)
    padding = (0, 0, 0, 0, 0, 2048 // dtype.itemsize)
    loss, gradient = evaluate(reference.nmla_loss, problem, from_logits=True, ctc_weight=0.1)
    return problem.but(scores=pad(problem.scores, padding)), loss, gradient


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
def test_large_gradients(dtype, backend, device):
    if backend == "shim":
        pytest.skip("CUDA has no path of its own for these, and the shim would take long")
    problem, *expected = large_case(dtype)
    loss, gradient = run("nmla_loss", problem.to(device), from_logits=True, ctc_weight=0.1)
    assert_relatively_close((loss, gradient[:16]), expected)
    assert not gradient[16:].any()


def test_a_long_sequence_stays_accurate(device):
    check(trained(ragged_problem(1500, 1, 30, 200), 8), device, from_logits=True)


@pytest.mark.parametrize("reduction", ["none", "mean", "token_mean"])
@pytest.mark.parametrize("chunk_frames", [1, 2, 4, 13, 100])
def test_neighbours_in_two_chunks(chunk_frames, reduction, device, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", chunk_frames * 4 * 8)
    monkeypatch.setattr(chunks, "_GPU_CHUNK_FACTOR", 1)
    problem = problem_with_lengths([9, 0, 5, 7], [4, 0, 2, 3], classes=4)
    problem = with_projection(problem.but(scores=problem.scores.double()), width=2)
    options = {"reduction": reduction, "ctc_weight": 0.1}
    check(problem, device, **options)
    if reduction == "mean":
        check(problem.but(input_lengths=None), device, **options)


@pytest.mark.parametrize(("reduction", "products"), [("mean", 3), ("token_mean", 4)])
def test_the_mix_shares_a_projections_products(reduction, products, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 24 * 7 * 4)
    problem = with_projection(ragged_problem()).but(input_lengths=None, bias=None)
    events = profiled(lambda: run("nmla_loss", problem, reduction=reduction, ctc_weight=0.1))
    flops = sum(event.flops for event in events if event.name in ("aten::mm", "aten::addmm"))
    # The profiler counts no flops for the weight's gradient, which is added in place.
    assert flops == (products - 1) * 2 * problem.scores.numel() * 7


def spelling(path, target, confidence, classes=2100):
    logits = normal(len(path), classes) + confidence * one_hot(torch.tensor(path), classes)
    return Problem(logits, torch.tensor(target))


@pytest.mark.parametrize("from_logits", [False, True])
@pytest.mark.parametrize("confidence", [16, 22, 28])
def test_a_confident_model_keeps_its_small_loss_and_gradient(confidence, from_logits, device):
    """Float32 rounds its top probabilities to 1, or nearly."""
    path = [0, 0, 5, 5, 5, 2090, 0, 2090, 2090, 700, 0, 0, 5, 2090, 0]
    problem = spelling(path, [5, 2090, 2090, 700, 5, 2090], confidence)
    if not from_logits:
        problem = problem.but(scores=problem.scores.double().log_softmax(-1).float())
    loss, _ = check(problem, device, 1e-4, from_logits=from_logits)
    assert 0 < loss < 1e5 * exp(-confidence)


def test_confident_mistakes(device):
    problem = spelling([9, 9, 0, 5, 3, 3, 0, 5, 3, 0], [5, 3, 4, 5], 14)
    check(problem, device, 1e-3, from_logits=True)


@pytest.mark.parametrize(
    ("path", "target", "f1"),
    [
        ([1, 1, 0, 2, 3], [1, 2, 3], 1),
        ([1, 0, 1, 0, 1], [1, 1, 1], 1),
        ([1, 1, 1, 1, 1], [1, 1], 0),
        ([1, 2, 1, 2, 0], [1, 2], 2 * 1 / (1 + 3)),
        ([1, 2, 0, 0, 0], [1, 2, 1, 2], 2 * 1 / (3 + 1)),
        ([3, 0, 1, 2, 2], [1, 2, 3], 2 * 1 / (2 + 2)),
        ([0, 0, 0, 0, 0], [1, 2], 0),
    ],
)
def test_sure_outputs_tie_in_the_min(path, target, f1, device):
    problem = Problem(torch.eye(4)[path].log(), torch.tensor(target))
    assert check(problem, device)[0] == 1 - f1


def test_a_count_that_is_just_met_keeps_its_gradient(device):
    """With sure frames 1 2, M = C = p p', so F1 = 2 C / (1 + length - 1), and length = p + p'."""
    problem = Problem(torch.eye(3)[[1, 2]].log(), torch.tensor([1, 2]))
    assert_identical(check(problem, device)[1], -0.5 * torch.eye(3)[[1, 2]])


@pytest.mark.parametrize("from_logits", [False, True])
@pytest.mark.parametrize("mask", [-inf, torch.finfo(torch.float32).min, -1e9, -1e4])
def test_masked_classes(mask, from_logits, device):
    problem = normalised(trained(ragged_problem(12, 3, 2600, 5), 9))
    hidden = normal(*problem.scores.shape, seed=3) > 1
    hidden[::4, :, :2100] = True  # a whole block of the CPU's, and tiles of CUDA's
    loss, gradient = check(
        problem.but(scores=problem.scores + torch.where(hidden, mask, 0)),
        device,
        from_logits=from_logits,
    )
    assert loss.isfinite() and gradient.isfinite().all() and not gradient[hidden].any()


@pytest.mark.parametrize("from_logits", [False, True])
def test_frames_of_only_minus_infinity(from_logits, device):
    problem = normalised(trained(problem_with_lengths([9, 3], [4, 2])))
    problem.scores[4, 0] = problem.scores[:, 1] = -inf
    losses, gradient = check(problem, device, from_logits=from_logits, reduction="none")
    assert losses[1] == 1 and gradient.isfinite().all()


@pytest.mark.parametrize("reduction", ["none", "token_mean"])
@pytest.mark.parametrize("from_logits", [False, True])
@pytest.mark.parametrize("bad", [nan, inf])
def test_nan_anywhere_spoils_only_its_sequence(bad, from_logits, reduction, device):
    problem = normalised(trained(ragged_problem(classes=40)))
    problem.targets.clamp_(max=38)
    problem.scores[3, 1, 39] = bad
    options = {"from_logits": from_logits, "reduction": reduction, "zero_infinity": True}
    loss, gradient = check(problem, device, **options)
    assert loss.isnan().sum() == 1
    assert gradient.isnan().all(2).sum(0).tolist() == [0, problem.input_lengths[1], 0, 0]


@pytest.mark.parametrize("projected", [False, True])
def test_padding_is_ignored(projected, device):
    problem = with_projection(ragged_problem()) if projected else trained(ragged_problem())
    padded = problem.padded_frames()
    spoilt = problem.but(scores=problem.scores.masked_fill(padded[..., None], nan))
    actual = run("nmla_loss", spoilt.to(device), from_logits=True)
    assert_identical(actual, run("nmla_loss", problem.to(device), from_logits=True))
    assert not actual[1].cpu()[padded].any()


def test_short_targets_cost_nothing_and_no_frames_cost_one(device):
    problem = problem_with_lengths([5, 5, 0, 0, 1], [0, 1, 0, 3, 4])
    losses, gradient = check(problem, device, from_logits=True, reduction="none")
    assert losses.tolist() == [0, 0, 0, 1, 1] and not gradient[:, :4].any()


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("lengths", [([], []), ([0, 0], [2, 0]), ([3, 2], [0, 0])])
def test_empty_batches(lengths, reduction, device):
    problem = problem_with_lengths(*lengths)
    check(problem, device, reduction=reduction, from_logits=True)
    check(with_projection(problem), device, reduction=reduction)


@pytest.mark.parametrize("reduction", ["none", "token_mean"])
@pytest.mark.parametrize("zero_infinity", [False, True])
def test_a_sequence_too_short_for_the_ctc_term(zero_infinity, reduction, device):
    problem = trained(problem_with_lengths([9, 2, 8], [3, 4, 3]))
    options = {"reduction": reduction, "zero_infinity": zero_infinity, "from_logits": True}
    loss, gradient = check(problem, device, ctc_weight=0.1, **options)
    assert loss.isinf().any() != zero_infinity and not gradient[:, 1].any()
    assert check(problem, device, **options)[1][:, 1].any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"blank": 7}, "blank is 7"),
        ({"blank": 2, "targets": torch.full((4, 5), 2)}, "has the blank"),
        ({"targets": torch.full((4, 5), 7)}, "label 7, outside"),
        ({"input_lengths": [13] * 4}, "input_lengths: sequence 0"),
        ({"ctc_weight": 1.5}, "ctc_weight must be in"),
        ({"ctc_weight": nan}, "ctc_weight must be in"),
        ({"reduction": "average"}, "reduction must be"),
    ],
)
def test_refusals(change, message):
    problem = ragged_problem()
    with pytest.raises(ValueError, match=message):
        coco_loss.nmla_loss(**{"log_probs": problem.scores, "targets": problem.targets, **change})


def test_stretches_of_frames_change_no_bit(set_threads):
    problem = trained(ragged_problem(150, 2, 4200, 40), 9)
    set_threads(1)
    expected = run("nmla_loss", problem, from_logits=True)
    set_threads(5)
    assert_identical(run("nmla_loss", problem, from_logits=True), expected)


@pytest.mark.parametrize("where", WHERE)
@pytest.mark.parametrize(
    ("reduction", "projected"), [("none", False), ("mean", True), ("token_mean", True)]
)
def test_one_graph_serves_all_shapes(reduction, projected, where):
    torch.compiler.reset()
    module = coco_loss.NMLALoss(reduction=reduction, ctc_weight=0.1, from_logits=True)
    compiled = torch.compile(module, backend="aot_eager", fullgraph=True, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for shape in [(12, 4, 7, 5), (31, 3, 9, 8)]:
            problem = ragged_problem(*shape)
            problem = (with_projection(problem) if projected else problem).to(where)
            assert_close(evaluate(compiled, problem), evaluate(module, problem))


def test_the_module_passes_its_options_on_and_survives_pickling():
    options = {"blank": 2, "reduction": "sum", "ctc_weight": 0.3, "zero_infinity": True}
    options |= {"batch_first": True, "from_logits": True}
    module = pickle.loads(pickle.dumps(coco_loss.NMLALoss(**options)))
    problem = problem_with_lengths([9, 2], [3, 4], blank=2)
    problem = problem.but(scores=problem.scores.transpose(0, 1))
    assert_identical(evaluate(module, problem), run("nmla_loss", problem, **options))
