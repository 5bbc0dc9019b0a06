"""Hostile values through every public call: the contract's answer, or a clear error."""

from contextlib import ExitStack
from math import inf
from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import coco_loss
from coco_loss import reference
from tests.alignment_checks import examples_of, valid_alignment
from tests.checks import assert_close, assert_identical, evaluate, run
from tests.hostile import HOSTILE_INTS, hostile_tensors, share_of_cases, sizes, views
from tests.problems import (
    ALIGNERS,
    CALLS,
    DIFFERENTIABLE,
    FLOAT_DTYPES,
    LOSSES,
    per_sequence,
    problem_with_lengths,
)
from tests.strategies import options_of, seeds

dtypes = st.sampled_from(FLOAT_DTYPES)


@st.composite
def hostile_problems(draw, device, least_batch=0):
    """The scores are on `device`, where they got their strides. The rest is on the host."""
    lengths = st.tuples(sizes, st.integers(0, 5))
    lengths = draw(st.lists(lengths, min_size=least_batch, max_size=3))
    frames, tokens = ([pair[part] for pair in lengths] for part in (0, 1))
    problem = problem_with_lengths(frames, tokens, 2 + draw(sizes), seed=draw(seeds))
    scores = draw(hostile_tensors(problem.scores.shape, draw(dtypes)))
    return problem.but(scores=draw(views(3))(scores.to(device)))


def magnitudes(problem, from_logits):
    """For each sequence, a bound on the size of any sum of its finite log-probabilities."""

    def bound(example):
        log_probs = example.log_probs().nan_to_num(0, 0, 0)
        counted = (log_probs > -1e6) | (example.scores > -1e4)
        largest = log_probs.masked_fill(~counted, 0).abs().max() if len(log_probs) else 0
        return 1 + 4 * float(largest) * (len(log_probs) + len(example.target))

    return [bound(example) for example in examples_of(problem, from_logits)]


def assert_same_value(actual, expected, magnitude):
    # Beyond this a sum may overflow, in one direction or both.
    if magnitude < 1e37:
        assert_close(actual, expected, tolerance=(0, 1e-6 * magnitude))


def reference_with_matching(name, problem, matching, **options):
    """The reference for one sequence, made to break ties as the kernels did."""
    with ExitStack() as stack:
        for module in (reference.oaxe, reference.modified_oaxe):
            stack.enter_context(mock.patch.object(module, "best_matching", lambda _: matching))
        return evaluate(getattr(reference, name), problem, **options)


def sequences_with_matchings(problem, from_logits):
    _, target_index, score = run("oaxe_align", problem, from_logits=from_logits)
    for index, frames in enumerate(problem.input_lengths):
        matching = target_index[index, :frames].tolist() if score[index] > -inf else None
        yield problem.to("cpu").select([index]), matching


@share_of_cases(0.36)
@given(name=st.sampled_from(DIFFERENTIABLE), data=st.data())
def test_losses(device, name, data):
    problem = data.draw(hostile_problems(device))
    options = data.draw(options_of(name))
    options |= per_sequence(name, **({"blank": 0} if "blank" in options else {}))
    *losses, gradient = (result.cpu() for result in run(name, problem, **options))
    assert not gradient[problem.padded_frames()].any()
    assert not (options["from_logits"] and any((loss < 0).any() for loss in losses))

    bounds = magnitudes(problem, options["from_logits"])
    sequences = sequences_with_matchings(problem, options["from_logits"])
    for index, (sequence, matching) in enumerate(sequences):
        *wanted, wanted_gradient = reference_with_matching(name, sequence, matching, **options)
        assert_same_value([loss[[index]] for loss in losses], wanted, bounds[index])
        own_gradient = gradient[:, [index]]
        if any(loss.isnan() for loss in wanted):
            assert_identical(own_gradient.isnan(), wanted_gradient.isnan())
        elif bounds[index] < 1e37:
            assert own_gradient.isfinite().all()
        if all(loss.isposinf() for loss in wanted) and bounds[index] < 1e37:
            assert not own_gradient.any()
        if name in ("ctc_loss", "oaxe_loss") and index == 0 and bounds[index] < 1e6:
            assert_close(own_gradient, wanted_gradient, tolerance=(1e-2, 1e-4 + 1e-7 * bounds[0]))


@share_of_cases(0.14)
@given(name=st.sampled_from(ALIGNERS), from_logits=st.booleans(), data=st.data())
def test_aligners(device, name, from_logits, data):
    problem = data.draw(hostile_problems(device))
    bounds = magnitudes(problem, from_logits)
    if max(bounds, default=0) < 1e37:
        *_, score = valid_alignment(name, problem, device, from_logits)
    else:
        score = run(name, problem, from_logits=from_logits)[2]
    for index, (sequence, matching) in enumerate(sequences_with_matchings(problem, from_logits)):
        if name == "modified_oaxe_align":
            wanted = reference_with_matching(name, sequence, matching, from_logits=from_logits)
        else:
            wanted = evaluate(getattr(reference, name), sequence, from_logits=from_logits)
        assert_same_value(score[[index]], wanted[2], bounds[index])


@share_of_cases(0.06)
@given(name=st.sampled_from(LOSSES), data=st.data())
def test_projections(device, name, data):
    problem = data.draw(hostile_problems(device, least_batch=1))
    classes, dtype = problem.scores.shape[-1], problem.scores.dtype
    bias = data.draw(hostile_tensors([classes], dtype)).to(device)
    # With a weight of zeros and ones the logits do not depend on how the matmul rounds.
    projected = problem.but(weight=torch.eye(classes, dtype=dtype, device=device), bias=bias)
    logits = torch.nn.functional.linear(problem.scores.contiguous(), projected.weight, bias)
    loss, gradient, *_ = run(name, projected, reduction="none")
    assert_close(loss, run(name, problem.but(scores=logits), reduction="none", from_logits=True)[0])
    assert not gradient.cpu()[problem.padded_frames()].any()


@share_of_cases(0.08)
@given(
    name=st.sampled_from(CALLS),
    argument=st.sampled_from(["targets", "input_lengths", "target_lengths"]),
    value=st.sampled_from(HOSTILE_INTS),
    place=st.integers(0, 100),
    data=st.data(),
)
def test_wrong_labels_and_lengths(device, name, argument, value, place, data):
    problem = data.draw(hostile_problems(device, least_batch=1))
    spoilt = getattr(problem, argument).view(-1)
    if len(spoilt):
        spoilt[place % len(spoilt)] = value
    (frames, _, classes), tokens = problem.scores.shape, problem.targets.shape[1]
    least_label = 0 if "oaxe" in name else 1
    is_valid = all(
        0 <= input_length <= frames
        and 0 <= target_length <= tokens
        and all(least_label <= label < classes for label in row[:target_length])
        for row, input_length, target_length in zip(
            *(tensor.tolist() for tensor in problem.arguments()[1:]), strict=True
        )
    )
    if is_valid:
        assert len(run(name, problem, **per_sequence(name))[0]) == len(problem.targets)
    else:
        with pytest.raises(ValueError, match=r"targets|lengths"):
            run(name, problem)


@share_of_cases(0.04)
@given(ratio=st.floats(0, 1), data=st.data())
def test_decoding_and_glancing(device, ratio, data):
    problem = data.draw(hostile_problems(device))
    arguments = problem.scores, problem.input_lengths
    tokens, lengths = coco_loss.ctc_greedy_decode(*arguments)
    assert_identical((tokens, lengths), reference.ctc_greedy_decode(*arguments))
    alignment = coco_loss.ctc_align(*problem.arguments())
    picked = coco_loss.glance_mask(tokens, alignment, ratio).sum(-1)
    mismatches = reference.glance_counts(tokens, alignment.labels, 1.0)
    assert ((picked - ratio * mismatches).abs() <= 0.501).all()


@share_of_cases(0.12)
@given(shape=st.tuples(st.integers(0, 3), sizes, sizes), maximize=st.booleans(), data=st.data())
def test_assignment(device, shape, maximize, data):
    costs = data.draw(hostile_tensors(shape, data.draw(dtypes)))
    costs = data.draw(views(3))(costs.to(device))
    actual = coco_loss.linear_assignment(costs, maximize=maximize, check=False).cpu()
    # Scaled down so that the reference's prices cannot overflow.
    costs = costs.cpu().double() / 1024
    expected = reference.linear_assignment(costs, maximize=maximize, check=False)
    for cost, *answers in zip(costs, actual, expected, strict=True):
        got, wanted = (cost[columns >= 0, columns[columns >= 0]] for columns in answers)
        assert len(answers[0][answers[0] >= 0].unique()) == len(got) == len(wanted)
        assert (got.sum() - wanted.sum()).abs() <= 1e-12 * torch.cat([got, wanted]).abs().sum()
