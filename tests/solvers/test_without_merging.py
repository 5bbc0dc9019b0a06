"""CTC with merge_repeats=False: each token takes exactly one frame."""

from functools import lru_cache
from itertools import combinations
from math import comb, inf, log, nan

import numpy as np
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
from tests.helpers.problems import (
    FLOAT_DTYPES,
    Problem,
    per_sequence,
    problem_with_lengths,
    ragged_problem,
    with_projection,
    with_ties,
    with_wildcards,
)
from tests.helpers.strategies import options_of, problems

NAMES = ("ctc_loss", "ctc_align", "ctc_token_spans")
UNMERGED = {"merge_repeats": False}


def check(name, problem, device, **options):
    return check_against_reference(name, problem, device, **UNMERGED, **options)


def every_path(log_probs, target):
    """The log-probability of each way to give the tokens a frame each, in order."""
    frames = range(len(log_probs))
    paths = torch.zeros(comb(len(frames), len(target)), len(frames), dtype=torch.int64)
    for path, chosen in zip(paths, combinations(frames, len(target)), strict=True):
        path[list(chosen)] = target
    return log_probs[frames, paths].sum(1)


def token_by_token(log_probs, target):
    """The loss, a token at a time: relative to the all-blank path, a step is a running sum."""
    gains = log_probs[:, target] - log_probs[:, :1]
    before = log_probs.new_zeros(len(log_probs) + 1)
    for gain in gains.unbind(1):
        before = (before[:-1] + gain[len(gain) + 1 - len(before) :]).logcumsumexp(0)
    return -before[-1] - log_probs[:, 0].sum()


def plain_viterbi(scores, target):
    """Each frame's target position. From the end, a tie goes to the blank."""
    best = np.full(len(target) + 1, -inf)
    best[0] = 0
    steps = np.zeros((len(scores), len(best)), dtype=bool)
    for t, frame in enumerate(scores):
        step, best = best[:-1] + frame[target], best + frame[0]
        steps[t, 1:] = step > best[1:]
        best[1:] = np.maximum(best[1:], step)
    state, positions = len(target), []
    for step in steps[::-1]:
        positions.append(state - 1 if step[state] else -1)
        state -= int(step[state])
    return torch.tensor(positions[::-1])


@pytest.mark.parametrize("module", [coco_loss, reference], ids=["kernels", "reference"])
@pytest.mark.parametrize(("frames", "tokens"), [(1, 1), (4, 0), (5, 5), (7, 3), (9, 6)])
def test_against_enumeration(module, frames, tokens, device):
    whole = ragged_problem(frames, 1, 3, tokens, dtype=torch.float64)
    problem = Problem(whole.scores[:, 0], whole.targets[0])
    expected = evaluate(lambda x, y, *_: -every_path(x, y).logsumexp(0), problem)
    actual = evaluate(module.ctc_loss, problem.to(device), reduction="sum", **UNMERGED)
    assert_close(actual, expected)
    score = evaluate(module.ctc_align, problem.to(device), **UNMERGED)[2]
    assert_close(score, every_path(problem.scores, problem.targets).max())


@given(data=st.data(), options=options_of("ctc_loss"), wildcard=st.sampled_from([None, 40]))
def test_loss_agrees_with_the_reference(device, data, options, wildcard):
    problem = data.draw(problems(50, 40, dtypes=FLOAT_DTYPES, blank=options["blank"]))
    problem = with_wildcards(problem, wildcard) if wildcard else problem
    check("ctc_loss", problem, device, wildcard=wildcard, **options)


@pytest.mark.parametrize("name", NAMES[1:])
@given(problem=problems(50, 40), from_logits=st.booleans())
def test_aligners_agree_with_the_reference_ties_included(name, device, problem, from_logits):
    check(name, problem if from_logits else with_ties(problem), device, from_logits=from_logits)


@pytest.mark.parametrize("dtype", FLOAT_DTYPES[:2], ids=str)
def test_many_short_sequences(dtype, device):
    lengths = [(frames, tokens) for frames in (0, 1, 2, 7, 16) for tokens in (0, 1, 2, 3)]
    problem = problem_with_lengths(*zip(*lengths, strict=True), classes=3, scale=5)
    problem = with_wildcards(problem.but(scores=problem.scores.to(dtype)), 3)
    check("ctc_loss", problem, device, reduction="none", from_logits=True, wildcard=3)


@pytest.mark.parametrize("from_logits", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_hard_input(name, from_logits, device):
    problem = problem_with_lengths([20, 20, 20, 3, 0, 0, 20, 9, 6], [6, 6, 6, 4, 1, 0, 0, 3, 6])
    problem.scores[::5, 0, 0] = -inf
    problem.scores[1::2, 0, 1::2] -= 1e9
    problem.scores[3, 1, 0] = nan
    problem.scores[:7, 2, 0] = -inf  # more frames without a blank than there are tokens
    problem.scores[9:, 7] = nan
    problem.targets[8] = 2  # equal tokens need no blank between them
    results = check(name, problem, device, **per_sequence(name, from_logits=from_logits))
    if name == "ctc_loss":
        assert results[0].isfinite().tolist() == [1, 0, 0, 0, 0, 1, 1, 1, 1]


def test_uniform_scores_count_the_paths(device):
    problem = ragged_problem(300, 1, 5, 120, scale=0).to(device)
    loss, _ = run("ctc_loss", problem, reduction="sum", from_logits=True, **UNMERGED)
    assert loss.item() == pytest.approx(300 * log(5) - log(comb(300, 120)), rel=1e-6)
    assert run("ctc_align", problem, **UNMERGED)[1].tolist() == [[*range(120), *[-1] * 180]]


@lru_cache(1)
def numerics_case(frames, tokens, scale):
    whole = ragged_problem(frames, 1, 32, tokens, scale=scale)
    problem = Problem(whole.scores[:, 0], whole.targets[0])
    return problem, evaluate(lambda x, y, *_: token_by_token(x.double().log_softmax(1), y), problem)


@pytest.mark.parametrize(
    ("frames", "tokens", "scale"),
    [(64, 28, 30.0), (1536, 1024, 2.0), (4096, 3, 0.0), (12000, 5, 0.0), (5000, 100, 2.0)],
)
def test_float32_gradient_is_within_2e_6_of_float64(frames, tokens, scale, device):
    problem, expected = numerics_case(frames, tokens, scale)
    options = {"reduction": "sum", "from_logits": True, **UNMERGED}
    loss, gradient = run("ctc_loss", problem.to(device), **options)
    assert_close(loss, expected[0].float())
    assert_close(gradient, expected[1], tolerance=(0, 2e-6))


# The shim has less room for moves, so its smaller cases have as many levels of stretches.
@pytest.mark.parametrize(
    ("size", "shim_size", "lead"), [((6001, 3000), (801, 400), 9), ((9000, 2500), (2300, 250), 0)]
)
def test_a_long_path_is_the_plain_one_ties_included(size, shim_size, lead, backend, device):
    frames, tokens = shim_size if backend == "shim" else size
    problem = with_ties(ragged_problem(frames, 1, 6, tokens))
    problem.scores[: frames // 2, :, 0] += lead  # the path then runs along the edge of every cone
    expected = plain_viterbi(problem.scores[:, 0].double().numpy(), problem.targets[0].numpy())
    assert_identical(run("ctc_align", problem.to(device), **UNMERGED)[1][0], expected)


@pytest.mark.parametrize("reduction", ["none", "token_mean"])
def test_projection_in_chunks(reduction, device, monkeypatch):
    monkeypatch.setattr("coco_loss._core.chunks.CHUNK_BYTES", 64)
    problem = with_projection(ragged_problem(20, 3, 5, 17))
    check("ctc_loss", problem.concatenated(), device, reduction=reduction, label_smoothing=0.1)


def test_greedy_decoding_only_drops_blanks(device):
    scores = torch.eye(3)[[1, 1, 0, 1, 2, 2, 2]].to(device)
    tokens, length = coco_loss.ctc_greedy_decode(scores, 6, **UNMERGED)
    assert tokens.tolist() == [1, 1, 1, 2, 2, -1, -1] and length == 5
    problem = with_ties(ragged_problem(700, 3, 3)).to(device)
    arguments = problem.scores, problem.input_lengths, 1
    assert_identical(
        coco_loss.ctc_greedy_decode(*arguments, **UNMERGED),
        reference.ctc_greedy_decode(*arguments, **UNMERGED),
    )
