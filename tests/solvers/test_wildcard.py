"""The wildcard: a label that has probability 1 on every frame."""

from math import inf, nan

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import pad

import coco_loss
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
ANY = 2**40


def with_a_column_of_zeros(name):
    """The call without a wildcard, in float64, on log-probabilities that have a class for it."""

    def call(logits, targets, *lengths, **options):
        log_probs = pad(logits.double().log_softmax(-1), (0, 1))
        targets = targets.clamp(max=logits.shape[-1])
        return getattr(coco_loss, name)(log_probs, targets, *lengths, **options)

    return call


@given(data=st.data(), options=options_of("ctc_loss"), beyond=st.sampled_from([0, 1, ANY]))
def test_loss_agrees_with_the_reference(device, data, options, beyond):
    problem = data.draw(problems(24, 12, dtypes=FLOAT_DTYPES, blank=options["blank"]))
    wildcard = problem.scores.shape[-1] + beyond
    problem = with_wildcards(problem, wildcard)
    check_against_reference("ctc_loss", problem, device, wildcard=wildcard, **options)


@pytest.mark.parametrize("name", NAMES[1:])
@given(problem=problems(24, 12), from_logits=st.booleans())
def test_aligners_agree_with_the_reference(name, device, problem, from_logits):
    problem = with_wildcards(problem if from_logits else with_ties(problem), ANY)
    check_against_reference(name, problem, device, wildcard=ANY, from_logits=from_logits)


@pytest.mark.parametrize(
    ("frames", "batch", "classes", "tokens"),
    [(9, 20, 4, 3), (40, 3, 3, 20), (70, 2, 700, 40), (160, 2, 40, 100)],
    ids=["short sequences", "every class", "long rows", "several blocks"],
)
def test_it_is_a_column_of_zeros(frames, batch, classes, tokens, device):
    problem = ragged_problem(frames, batch, classes, tokens, dtype=torch.float64)
    problem = with_wildcards(problem, classes).to(device)
    for name in NAMES:
        options = per_sequence(name)
        actual = run(name, problem, wildcard=classes, from_logits=True, **options)
        assert_close(actual, evaluate(with_a_column_of_zeros(name), problem, **options))


@pytest.mark.parametrize(("scale", "offset"), [(2, 0), (30, 0), (2, 1e4)])
def test_float32_stays_accurate_over_a_long_wildcard(scale, offset, device):
    problem = ragged_problem(1500, 1, 32, 6, scale=scale)
    problem.targets[0, 2] = 32
    problem = problem.but(scores=problem.scores + offset).to(device)
    loss, gradient = run("ctc_loss", problem, wildcard=32, from_logits=True, reduction="sum")
    expected = evaluate(with_a_column_of_zeros("ctc_loss"), problem, reduction="sum")
    assert_close(loss, expected[0].float())
    assert_close(gradient, expected[1], tolerance=(0, 2e-6))


def test_its_probability_is_exactly_1_whatever_the_logits(device):
    logits = (1e4 + ragged_problem(50).scores[:, 0]).to(device)
    logits[7] = -inf
    options = {"wildcard": ANY, "from_logits": True}
    labels, _, score = coco_loss.ctc_align(logits, torch.tensor([ANY]), **options)
    assert labels.tolist() == [ANY] * 50 and score == 0
    spans = coco_loss.ctc_token_spans(logits, torch.tensor([ANY]), **options)
    assert [field.item() for field in spans] == [0, 50, 1]


def test_the_loss_can_be_negative(device):
    # Two frames of a sure blank: the wildcard takes the first, the second or both.
    logits = torch.tensor([[0, -inf]] * 2, device=device)
    loss = coco_loss.ctc_loss(logits, torch.tensor([2]), wildcard=2, from_logits=True)
    assert_close(loss, -torch.tensor(3.0).log())


@pytest.mark.parametrize("name", NAMES)
def test_sequences_without_it_are_untouched(name, device):
    plain = ragged_problem(20)
    problem = plain.but(targets=plain.targets.clone())
    problem.targets[0, 1] = ANY
    options = per_sequence(name, from_logits=True)
    actual = run(name, problem.to(device), wildcard=ANY, **options)
    for got, wanted in zip(actual, run(name, plain.to(device), **options), strict=True):
        batch_axis = 1 if got.dim() == 3 else 0
        assert_identical(got.narrow(batch_axis, 1, 3), wanted.narrow(batch_axis, 1, 3))


@pytest.mark.parametrize("from_logits", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_hard_input(name, from_logits, device):
    problem = problem_with_lengths([12, 12, 12, 2, 0, 12, 8], [4, 4, 4, 4, 1, 0, 3])
    problem.targets[:5, 0] = problem.targets[6, :2] = ANY
    problem.scores[:3, 0] = -inf  # only the wildcard gets through these frames
    problem.scores[::2, 0, 1::2] -= 1e9
    problem.scores[3, 1, 0] = nan
    problem.scores[:, 2, problem.targets[2, 1]] = -inf
    problem.scores[8:, 6] = nan
    options = per_sequence(name, wildcard=ANY, from_logits=from_logits)
    check_against_reference(name, problem, device, **options)


@pytest.mark.parametrize("reduction", ["none", "mean"])
@pytest.mark.parametrize("form", [lambda p: p, Problem.concatenated], ids=["padded", "joined"])
def test_projection(form, reduction, device, monkeypatch):
    monkeypatch.setattr("coco_loss._core.chunks.CHUNK_BYTES", 64)
    problem = form(with_wildcards(with_projection(ragged_problem(20, 4, 4, 9)), 4))
    options = {"wildcard": 4, "reduction": reduction, "label_smoothing": 0.2}
    check_against_reference("ctc_loss", problem, device, zero_infinity=True, **options)
    check_against_reference("ctc_token_spans", problem, device, wildcard=4)


@pytest.mark.parametrize("name", NAMES)
def test_bad_values_are_refused(name):
    problem = with_wildcards(ragged_problem(), 9)
    for wildcard in (6, 0, -1):
        with pytest.raises(ValueError, match=f"wildcard is {wildcard}, but .* classes, 7"):
            run(name, problem, wildcard=wildcard)
    for wildcard in (None, 7):
        with pytest.raises(ValueError, match=r"has label 9, outside \[0, 7\)"):
            run(name, problem, wildcard=wildcard)
    with pytest.raises(TypeError, match="wildcard must be an integer"):
        run(name, problem, wildcard=9.0)
