"""What each operator computes: prepare, gather, solve, then reduce, scatter or emit.

With `run=False` a function only checks its input and allocates, which is its fake implementation.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from . import _backend, _memory, _native
from ._chunks import ChunkedLogits, new_gradients
from ._job import Labels, Plan, Scores, upstream_of
from ._options import ALIGNERS, LOSSES, SCALAR_REDUCTIONS, Options


def _plan(
    scores: Scores, labels: Labels, options: Options, kinds: tuple[str, ...], differentiable: bool
) -> Plan:
    if labels.targets.dim() != 2:
        raise ValueError(
            f"targets must be padded (B, S) or concatenated, not {tuple(labels.targets.shape)}"
        )
    plan = Plan(scores, labels.targets.shape[1], options, kinds, differentiable)
    plan.check_labels(labels)
    return plan


def _solve(
    plan: Plan, scores: Scores, labels: Labels, gradients: Sequence[Tensor | None] = ()
) -> tuple[_native.Job, Tensor, Tensor]:
    job, table, index = plan.start(labels)
    if scores.weight is None:
        job.gather(plan.frames_of(scores.values), None)
    else:
        logits = ChunkedLogits(plan, job, index, scores, labels.input_lengths)
        one = table.new_ones(())
        for group in logits.groups():
            logits.gather(group)
            if gradients:
                job.solve(*group)
                logits.scatter(group, one, gradients)
    if not gradients:
        job.solve(0, plan.batch)
    return job, table, index


def loss(
    scores: Scores, labels: Labels, wanted: Sequence[bool], options: Options, run: bool = True
) -> list[Tensor]:
    """The loss, the table and the index; then, for a Projection, maybe its wanted gradients.

    A scalar loss's gradient is known up to a factor, so a Projection takes it while each chunk of
    logits is at hand and saves a product. Not in float16, where it needs the loss scale first.
    """
    plan = _plan(scores, labels, options, LOSSES, any(wanted))
    gradients: list[Tensor | None] = []
    if (
        scores.weight is not None
        and any(wanted)
        and options.reduction in SCALAR_REDUCTIONS
        and plan.score_dtype is not torch.float16
    ):
        gradients = new_gradients(plan, scores, wanted)
    value = torch.empty(plan.loss_shape(), dtype=plan.real, device=plan.device)
    if run:
        job, table, index = _solve(plan, scores, labels, gradients)
        job.reduce(value.data_ptr())
    else:
        table, index = plan.new_buffers(torch.empty)
    return [value, table, index, *(gradient for gradient in gradients if gradient is not None)]


def loss_backward(
    upstream: Tensor,
    scores: Scores,
    input_lengths: Tensor | None,
    table: Tensor,
    index: Tensor,
    tokens: int,
    wanted: Sequence[bool],
    options: Options,
    run: bool = True,
) -> list[Tensor]:
    """The wanted gradients of the scores' three parts."""
    plan = Plan(scores, tokens, options, LOSSES, True)
    plan.check_saved(upstream, table, index)
    if run:
        table, index = table.contiguous(), index.contiguous()
        job = plan.bind(table, index)
    if scores.weight is None:
        if not run:
            return [torch.empty_like(scores.values)]
        gradient = _memory.empty_like(scores.values)
        job.scatter(
            plan.frames_of(scores.values), None, upstream_of(upstream), plan.frames_of(gradient)
        )
        return [gradient]
    _backend.check_lengths(input_lengths, "input_lengths", plan.batch, plan.device)
    gradients = new_gradients(plan, scores, wanted)
    if run:
        logits = ChunkedLogits(plan, job, index, scores, input_lengths)
        for group in logits.groups():
            logits.scatter(group, upstream, gradients)
    return [gradient for gradient in gradients if gradient is not None]


def align(
    scores: Scores, labels: Labels, options: Options, run: bool = True
) -> tuple[Tensor, Tensor, Tensor]:
    """Each frame's label and target position, and each sequence's log-probability.

    Greedy decoding gives its tokens and their counts in place of the first two.
    """
    plan = _plan(scores, labels, options, ALIGNERS, False)
    frame_labels = torch.empty(plan.batch, plan.frames, dtype=torch.int64, device=plan.device)
    target_index = frame_labels.new_empty(
        plan.batch if options.kind == "greedy" else (plan.batch, plan.frames)
    )
    score = torch.empty(plan.batch, dtype=plan.real, device=plan.device)
    if run:
        job, _table, _index = _solve(plan, scores, labels)
        job.emit(frame_labels.data_ptr(), target_index.data_ptr(), score.data_ptr())
    return frame_labels, target_index, score
