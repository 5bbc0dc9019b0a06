"""A vocabulary in shards gives what the whole one does. tests/core has real processes."""

from math import inf, nan

import pytest
import torch

from tests.helpers.checks import assert_close, run
from tests.helpers.problems import (
    CALLS,
    DIFFERENTIABLE,
    FLOAT_DTYPES,
    per_sequence,
    ragged_problem,
    with_wildcards,
)
from tests.helpers.shards import run_on_shards

CLASSES, SHARDS = 11, 3
LOGITS = {"from_logits": True, "reduction": "none"}


def problem_of(classes=CLASSES, **options):
    return ragged_problem(frames=9, batch=3, classes=classes, tokens=3, **options)


def check(name, problem, device, tolerance=None, **options):
    actual = run_on_shards(name, problem.to(device), SHARDS, **options)
    assert_close(actual, run(name, problem.to(device), **options), tolerance)
    return actual


@pytest.mark.parametrize("from_logits", [False, True])
@pytest.mark.parametrize("name", [*CALLS, "ctc_token_spans"])
def test_every_call(name, from_logits, device):
    smoothing = {"label_smoothing": 0.1} if name in DIFFERENTIABLE else {}
    check(name, problem_of(), device, **per_sequence(name, from_logits=from_logits, **smoothing))


@pytest.mark.parametrize("name", ["coco_loss", "nmla_loss"])
@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_long_rows(name, dtype, device):
    check(name, problem_of(1001, dtype=dtype, scale=4), device, ctc_weight=0.3, **LOGITS)


def test_nmla_on_log_probabilities(device):
    problem = problem_of()
    check("nmla_loss", problem.but(scores=problem.scores.log_softmax(2)), device)


@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_wildcard(smoothing, device):
    problem = with_wildcards(problem_of(), CLASSES, 0.5)
    check("ctc_loss", problem, device, wildcard=CLASSES, label_smoothing=smoothing, **LOGITS)


def test_a_confident_model_keeps_its_tiny_loss(device):
    problem = problem_of().but(input_lengths=torch.tensor([3, 2, 2]))
    for sequence, target in enumerate(problem.targets):
        problem.scores[[0, 1, 2], sequence, target.clamp_min(0)] += 25
    loss = run_on_shards("oaxe_loss", problem.to(device), SHARDS, **LOGITS)[0]
    assert loss.min() > 0 and loss.max() < 1e-6
    assert_close(loss, run("oaxe_loss", problem, **LOGITS)[0], (1e-5, 0))


@pytest.mark.parametrize("from_logits", [False, True])
@pytest.mark.parametrize(
    "mask", [[-1e4] * 3, [-inf] * 3, [-1e9, -inf, -1e4], [-4000, -6000, -8000]]
)
def test_smoothing_with_a_shard_that_is_masked(mask, from_logits, device):
    """Against their own top score, its classes would not look masked."""
    problem = problem_of(8)
    scores = torch.cat([problem.scores, problem.scores[..., :3] + torch.tensor(mask)], 2)
    options = {"from_logits": from_logits, "label_smoothing": 0.1}
    assert check("ctc_loss", problem.but(scores=scores), device, **options)[0].isfinite()


@pytest.mark.parametrize("bad", [nan, inf])
@pytest.mark.parametrize(
    ("name", "from_logits"), [("ctc_loss", False), ("ctc_loss", True), ("nmla_loss", True)]
)
def test_a_bad_score_in_one_shard_poisons_its_sequence_in_all(name, from_logits, bad, device):
    problem = problem_of()
    problem.scores[2, 1, 0] = bad
    loss, _ = check(name, problem, device, reduction="none", from_logits=from_logits)
    assert loss.isnan().tolist() == [False, True, False]


def test_a_frame_with_no_class_is_infeasible(device):
    problem = problem_of()
    problem.scores[2, 1] = -inf
    assert check("ctc_loss", problem, device, **LOGITS)[0].isinf().tolist() == [False, True, False]
