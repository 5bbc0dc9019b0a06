"""Every way of writing the same batch gives the same answer."""

import pytest
import torch

import coco_loss
from tests.helpers.checks import assert_close, assert_identical, check_against_reference, run
from tests.helpers.problems import (
    ALIGNERS,
    CALLS,
    FLOAT_DTYPES,
    LOSSES,
    PADDING,
    REDUCTIONS,
    per_sequence,
    problem_with_lengths,
    ragged_problem,
)

INTEGER_DTYPES = (torch.int32, torch.int16, torch.int8, torch.uint8)
WIDE_UNSIGNED_DTYPES = (torch.uint16, torch.uint32, torch.uint64)


def every_other(tensor):
    return tensor.repeat_interleave(2, -1)[..., ::2]


def surrounded(tensor, before, after, value=torch.nan):
    """A view of a wider tensor, whose rows start `before` elements past their alignment."""
    wider = torch.nn.functional.pad(tensor, (before, after), value=value)
    return wider[..., before : before + tensor.shape[-1]]


def change_lengths(problem, change):
    return problem.but(
        input_lengths=change(problem.input_lengths), target_lengths=change(problem.target_lengths)
    )


def padded_with(problem, value):
    return problem.but(targets=problem.targets.masked_fill(problem.targets == PADDING, value))


SCORE_VIEWS = {
    "batch major": lambda scores: scores.transpose(0, 1).contiguous().transpose(0, 1),
    "class major": lambda scores: scores.permute(2, 1, 0).contiguous().permute(2, 1, 0),
    "every other class": every_other,
    "every other frame": lambda scores: scores.repeat_interleave(2, 0)[::2],
    "misaligned": lambda scores: surrounded(scores, 1, 2),
    "one sequence repeated": lambda scores: scores[:, :1].expand_as(scores),
}
FORMS = {
    "lists": lambda p: change_lengths(p, torch.Tensor.tolist),
    "tuples": lambda p: change_lengths(p, lambda lengths: tuple(lengths.tolist())),
    "lists of tensors": lambda p: change_lengths(p, lambda lengths: list(lengths.cpu())),
    "column lengths": lambda p: change_lengths(p, lambda lengths: lengths[:, None]),
    "strided lengths": lambda p: change_lengths(p, every_other),
    "host lengths": lambda p: change_lengths(p, torch.Tensor.cpu),
    "host input lengths": lambda p: p.but(input_lengths=p.input_lengths.cpu()),
    "host targets": lambda p: p.but(targets=p.targets.cpu()),
    "all on the host": lambda p: p.to("cpu").but(scores=p.scores),
    "implied target lengths": lambda p: p.but(target_lengths=None),
    "implied by other negatives": lambda p: padded_with(p, -1).but(target_lengths=None),
    "padded with blanks": lambda p: padded_with(p, 0),
    "padded with nonsense": lambda p: padded_with(p, 2**62),
    "strided targets": lambda p: p.but(targets=every_other(p.targets)),
    "transposed targets": lambda p: p.but(targets=p.targets.T.contiguous().T),
    "sliced targets": lambda p: p.but(targets=surrounded(p.targets, 1, 3, value=99)),
    "concatenated": lambda p: p.concatenated(),
    "concatenated, strided": lambda p: p.but(targets=every_other(p.concatenated().targets)),
    "concatenated, lists": lambda p: change_lengths(p.concatenated(), torch.Tensor.tolist),
    "concatenated on the host": lambda p: p.concatenated().to("cpu").but(scores=p.scores),
}


@pytest.mark.parametrize("form", FORMS)
def test_targets_and_lengths(form, device):
    problem = ragged_problem().to(device)
    for name in ("coco_loss", "axe_loss", "ctc_align"):
        assert_identical(run(name, FORMS[form](problem)), run(name, problem))


@pytest.mark.parametrize("dtype", INTEGER_DTYPES + WIDE_UNSIGNED_DTYPES, ids=str)
def test_integer_dtypes(dtype, device):
    problem = padded_with(ragged_problem(), 0)
    expected = run("coco_loss", problem.to(device))
    for form in (problem, ragged_problem().concatenated()):
        narrow = change_lengths(form.but(targets=form.targets.to(dtype)), lambda x: x.to(dtype))
        assert_identical(run("coco_loss", narrow.to(device)), expected)


@pytest.mark.parametrize("shape", [(0,), (2, 0)])
def test_empty_targets_may_have_any_dtype(shape, device):
    problem = problem_with_lengths([4, 3], [0, 0]).but(targets=torch.empty(shape))
    check_against_reference("ctc_loss", problem, device)


@pytest.mark.parametrize("name", CALLS)
def test_lengths_default_to_everything(name, device):
    problem = problem_with_lengths([9] * 3, [4] * 3).to(device)
    assert_identical(run(name, change_lengths(problem, lambda _: None)), run(name, problem))


@pytest.mark.parametrize("name", CALLS)
def test_batch_first(name, device):
    problem = ragged_problem()
    problem = problem.but(scores=problem.scores.transpose(0, 1).contiguous())
    options = per_sequence(name, batch_first=True, from_logits=True)
    check_against_reference(name, problem, device, **options)


@pytest.mark.parametrize("name", CALLS)
def test_one_sequence_without_a_batch_dimension(name, device):
    batch = ragged_problem(batch=1)
    single = batch.but(scores=batch.scores[:, 0], targets=batch.targets[0])
    for lengths in (lambda _: None, lambda x: x[0], torch.Tensor.tolist, lambda x: x):
        for batch_first in (False, True):
            options = per_sequence(name, batch_first=batch_first)
            results = check_against_reference(
                name, change_lengths(single, lengths), device, **options
            )
            assert results[2 if name in ALIGNERS else 0].shape == ()


def test_one_sequence_with_a_padded_row_of_targets(device):
    batch = ragged_problem().select([2])
    check_against_reference("ctc_loss", batch.but(scores=batch.scores[:, 0]), device)


@pytest.mark.sanitizer
@pytest.mark.parametrize("dtype", FLOAT_DTYPES, ids=str)
@pytest.mark.parametrize("view", SCORE_VIEWS)
def test_score_strides(view, dtype, device):
    problem = ragged_problem(classes=45, dtype=dtype).to(device)
    strided = problem.but(scores=SCORE_VIEWS[view](problem.scores))
    dense = problem.but(scores=strided.scores.contiguous())
    for options in ({}, {"from_logits": True}, {"from_logits": True, "label_smoothing": 0.1}):
        assert_close(run("ctc_loss", strided, **options), run("ctc_loss", dense, **options))
    decode = coco_loss.ctc_greedy_decode
    assert_identical(decode(strided.scores), decode(dense.scores))


@pytest.mark.parametrize("shape", [(1, 1, 1), (12, 4, 1), (1, 4, 7)])
def test_broadcast_scores(shape, device):
    problem = ragged_problem().to(device)
    frames, batch, classes = shape
    scores = problem.scores[:frames, :batch, :classes].expand_as(problem.scores)
    check_against_reference("ctc_loss", problem.but(scores=scores), device, from_logits=True)


def test_lazily_negated_scores(device):
    problem = ragged_problem().to(device)
    negated_view = torch.complex(problem.scores, -problem.scores).conj().imag
    assert_close(run("ctc_loss", problem.but(scores=negated_view)), run("ctc_loss", problem))


@pytest.mark.parametrize("view", ["batch major", "class major"])
def test_gradient_has_the_memory_order_of_the_scores(view, device):
    problem = ragged_problem().to(device)
    scores = SCORE_VIEWS[view](problem.scores)
    _, gradient = run("ctc_loss", problem.but(scores=scores), from_logits=True)
    assert gradient.stride() == scores.stride()


@pytest.mark.parametrize("name", LOSSES)
def test_reductions(name, device):
    problem = problem_with_lengths([9, 7, 8], [4, 0, 2])
    outcomes = [check_against_reference(name, problem, device, reduction=r) for r in REDUCTIONS]
    losses, total, mean, token_mean = (loss for loss, _ in outcomes)
    assert_close(total, losses.sum())
    assert_close(mean, (losses / torch.tensor([4, 1, 2])).mean())
    assert_close(token_mean, losses.sum() / 6)


@pytest.mark.parametrize("name", CALLS)
def test_arguments_are_left_unchanged(name, device):
    problem = ragged_problem().to(device)
    run(name, problem, from_logits=True)
    assert_identical(problem.tensors().values(), ragged_problem().tensors().values())


LISTED = {
    "lists": lambda rows: [row.tolist() for row in rows],
    "tuples": lambda rows: tuple(tuple(row.tolist()) for row in rows),
    "tensors": list,
    "narrow tensors": lambda rows: [row.to(torch.uint8) for row in rows],
    "arrays": lambda rows: [row.cpu().numpy() for row in rows],
}


@pytest.mark.parametrize("form", LISTED)
@pytest.mark.parametrize("name", ["coco_loss", "ctc_align"])
def test_targets_may_be_lists(name, form, device):
    problem = problem_with_lengths([9, 8, 7], [2, 0, 4]).to(device)
    rows = [row[:length] for row, length in zip(problem.targets, [2, 0, 4], strict=True)]
    function = getattr(coco_loss, name)
    expected = function(*problem.arguments())
    assert_close(function(problem.scores, LISTED[form](rows), problem.input_lengths), expected)
    flat = LISTED[form]([torch.cat(rows)])[0]
    assert_close(function(problem.scores, flat, *problem.arguments()[2:]), expected)


def test_rows_may_be_ranges():
    scores = problem_with_lengths([9, 9], [3, 2]).scores
    forms = [range(1, 4), range(2, 4)], [[1, 2, 3], [2, 3]]
    assert_identical(*[coco_loss.ctc_loss(scores, rows) for rows in forms])


@pytest.mark.parametrize("frames", [1, 4])
def test_an_empty_batch_may_list_no_rows(frames, device):
    scores = torch.zeros(frames, 0, 5, device=device)
    assert coco_loss.ctc_loss(scores, []) == 0
    assert coco_loss.ctc_align(scores, []).labels.shape == (0, frames)
    with pytest.raises(ValueError, match="targets"):
        coco_loss.ctc_loss(scores, [1, 2])
