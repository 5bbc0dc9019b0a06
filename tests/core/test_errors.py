"""A bad argument raises an error that says what is wrong.

Targets and lengths stay on the host here: on a GPU a bad value would end the CUDA context.
"""

import re
from math import inf, nan

import pytest
import torch

import coco_loss
from tests.helpers.checks import assert_identical, run
from tests.helpers.problems import (
    CALLS,
    DIFFERENTIABLE,
    WITH_BLANK,
    ragged_problem,
    with_projection,
)

REFUSALS = (ValueError, TypeError)


def assert_refused(words, function, *arguments, **options):
    with pytest.raises(REFUSALS) as caught:
        function(*arguments, **options)
    for word in words:
        assert re.search(rf"(?<![\w-]){word}(?!\d)", str(caught.value)), (word, caught.value)


@pytest.fixture
def problem(device):
    problem = ragged_problem(frames=20, batch=6, classes=11, tokens=7)
    return problem.but(scores=problem.scores.to(device))


@pytest.mark.parametrize("label", [11, -5, 2**32 + 1])
@pytest.mark.parametrize("name", CALLS)
def test_label_out_of_range(name, label, problem):
    problem.targets[4, 1] = label
    for form in (problem, problem.concatenated()):
        assert_refused(["targets", 4, label], run, name, form)


@pytest.mark.parametrize("name", CALLS)
def test_blank_in_a_target(name, problem):
    problem.targets[4, 1] = 0
    if name in WITH_BLANK:
        assert_refused(["targets", 4, "blank", "target_lengths", -100], run, name, problem)
    else:
        assert run(name, problem)[0].isfinite().all()


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize(
    ("function", "batch", "arguments"),
    [
        (coco_loss.ctc_align, 1, [[1, 2]]),
        (coco_loss.ctc_loss, 1, [[[1, 2]]]),
        (coco_loss.ctc_loss, 1, [[1, 2], 9, 2]),
        (coco_loss.oaxe_loss, 2, [[1, 2, 3], [9, 9], [2, 1]]),
        (coco_loss.gather_log_probs, 2, [[[1], [2]]]),
        (coco_loss.ctc_greedy_decode, 2, [[9, 7]]),
        (coco_loss.ctc_beam_decode, 2, [[9, 7]]),
    ],
)
def test_the_wrong_layout_is_named(function, batch, arguments, batch_first):
    scores = torch.zeros((9, batch, 5) if batch_first else (batch, 9, 5))
    advice = [f"pass batch_first={not batch_first}"]
    assert_refused(advice, function, scores, *arguments, batch_first=batch_first)
    function(scores, *arguments, batch_first=not batch_first)


def test_label_after_padding(problem):
    problem.targets[4, 1] = -100
    assert_refused(["targets", 4], run, "ctc_loss", problem.but(target_lengths=None))


@pytest.mark.parametrize("value", [-3, 21, 2**32 + 2])
@pytest.mark.parametrize("argument", ["input_lengths", "target_lengths"])
def test_length_out_of_range(argument, value, problem):
    lengths = getattr(problem, argument)
    lengths[4] = value
    for form in (problem, problem.but(**{argument: lengths.tolist()})):
        for name in ("coco_loss", "oaxe_align"):
            assert_refused([argument, 4, value], run, name, form)


def test_errors_in_a_later_chunk_name_the_sequence_of_the_batch(device, monkeypatch):
    monkeypatch.setattr(coco_loss._core.chunks, "CHUNK_BYTES", 1)
    problem = with_projection(ragged_problem(batch=6)).map_floats(lambda x: x.to(device))
    problem.targets[4, 1] = 77
    assert_refused(["targets", 4, 77], run, "ctc_loss", problem)
    problem.targets[4, 1], problem.input_lengths[5] = 1, 99
    assert_refused(["input_lengths", 5, 99], run, "ctc_loss", problem)


def test_decoding_checks_its_lengths_and_blank(problem):
    problem.input_lengths[4] = 21
    decode = coco_loss.ctc_greedy_decode
    assert_refused(["input_lengths", 4, 21], decode, problem.scores, problem.input_lengths)
    assert_refused(["blank", 11], decode, problem.scores, blank=11)


MALFORMED = {
    "integer scores": ("log_probs", lambda p: p.but(scores=p.scores.long())),
    "complex scores": ("log_probs", lambda p: p.but(scores=p.scores.cfloat())),
    "4-D scores": ("log_probs", lambda p: p.but(scores=p.scores[None])),
    "1-D scores": ("log_probs", lambda p: p.but(scores=p.scores[0, 0])),
    "array scores": ("log_probs", lambda p: p.but(scores=p.scores.cpu().numpy())),
    "float targets": ("targets", lambda p: p.but(targets=p.targets.float())),
    "bool targets": ("targets", lambda p: p.but(targets=p.targets > 0)),
    "3-D targets": ("targets", lambda p: p.but(targets=p.targets[..., None])),
    "words": ("targets", lambda p: p.but(targets=[["a", "cat"]] * 6)),
    "listed floats": ("targets", lambda p: p.but(targets=[[1.5], [2, 3]] * 3)),
    "float rows": ("targets", lambda p: p.but(targets=list(p.targets.float()))),
    "rows and labels": ("targets", lambda p: p.but(targets=[[1], 2] * 3)),
    "no targets": ("targets", lambda p: p.but(targets=None)),
    "too few rows": ("targets", lambda p: p.but(targets=p.targets[1:])),
    "too few labels": ("targets", lambda p: p.but(targets=p.concatenated().targets[1:])),
    "too many labels": ("targets", lambda p: p.but(targets=p.concatenated().targets.repeat(2))),
    "no way to split": ("target_lengths", lambda p: p.concatenated().but(target_lengths=None)),
    "float lengths": ("input_lengths", lambda p: p.but(input_lengths=p.input_lengths.float())),
    "float list": ("input_lengths", lambda p: p.but(input_lengths=[9.5] * 6)),
    "too few lengths": ("input_lengths", lambda p: p.but(input_lengths=p.input_lengths[1:])),
    "too many lengths": ("target_lengths", lambda p: p.but(target_lengths=[1] * 7)),
}


@pytest.mark.parametrize("case", MALFORMED)
def test_wrong_shape_or_type(case, problem):
    argument, spoil = MALFORMED[case]
    for function in (coco_loss.ctc_loss, coco_loss.oaxe_align):
        assert_refused([argument], function, *spoil(problem).arguments())


@pytest.mark.parametrize(
    ("name", "option", "values"),
    [
        ("ctc_loss", "blank", [-1, 11, 2**40]),
        ("ctc_align", "blank", [-1, 11]),
        ("ctc_loss", "reduction", ["average", None]),
        ("ctc_loss", "label_smoothing", [-0.1, 1.5, nan, None, "0.1"]),
        ("coco_terms", "label_smoothing", [-0.1]),
        ("coco_loss", "ctc_weight", [-0.1, 1.5, nan]),
        ("axe_loss", "delta", [-1.0, inf, nan]),
        ("oaxe_loss", "min_prob", [-0.1, 1.5, nan]),
    ],
)
def test_option_out_of_range(name, option, values, problem):
    for value in values:
        assert_refused([option], run, name, problem, **{option: value})


def test_a_tensor_option_is_read_afresh_and_gets_no_gradient():
    problem, schedule = ragged_problem(), torch.zeros(())
    for weight in (0.0, 0.5):
        actual = run("coco_loss", problem, ctc_weight=schedule.fill_(weight))
        assert_identical(actual, run("coco_loss", problem, ctc_weight=weight))
    assert_refused(["ctc_weight"], run, "coco_loss", problem, ctc_weight=schedule.requires_grad_())


def test_meta_arguments_beside_real_scores():
    problem = ragged_problem()
    for argument in ("targets", "input_lengths", "target_lengths"):
        mixed = problem.but(**{argument: getattr(problem, argument).to("meta")})
        for name in ("ctc_loss", "oaxe_align"):
            assert_refused([argument], run, name, mixed)
    lengths = torch.ones(2, dtype=torch.int64, device="meta")
    assert_refused(["row_lengths"], coco_loss.linear_assignment, torch.zeros(2, 3, 3), lengths)


@pytest.mark.parametrize(
    "mask",
    [torch.ones(2, 5), torch.ones(2, 4, dtype=torch.bool), torch.ones(5, dtype=torch.bool)],
    ids=["float", "narrow", "1-D"],
)
def test_malformed_mask(mask, device):
    problem = ragged_problem(frames=5, batch=2, tokens=5).to(device)
    assert_refused(["mask"], run, "oaxe_loss", problem, mask=mask.to(device))


def test_mask_needs_as_many_frames_as_tokens(problem):
    assert_refused(["mask"], run, "oaxe_loss", problem, mask=problem.targets > 0)


@pytest.mark.parametrize(
    ("argument", "spoil"),
    [
        ("weight", lambda weight: weight[:, 1:]),
        ("weight", lambda weight: weight[0]),
        ("weight", lambda weight: weight.double()),
        ("bias", lambda bias: bias[1:]),
    ],
)
def test_malformed_projection(argument, spoil, device):
    problem = with_projection(ragged_problem()).to(device)
    spoilt = problem.but(**{argument: spoil(getattr(problem, argument))})
    assert_refused([argument], run, "ctc_loss", spoilt)


@pytest.mark.parametrize("projected", [False, True], ids=["logits", "projection"])
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_double_backward_is_refused(name, projected, device):
    problem = with_projection(ragged_problem()) if projected else ragged_problem()
    problem = problem.to(device)
    scores = problem.scores.requires_grad_()
    loss = getattr(coco_loss, name)(*problem.arguments(), from_logits=True)
    total = sum(loss).sum() if name == "coco_terms" else loss
    with pytest.raises(RuntimeError, match=r"(?i)double backward|second|twice"):
        (gradient,) = torch.autograd.grad(total, scores, create_graph=True)
        (gradient.square().sum() + scores.sum()).backward()
