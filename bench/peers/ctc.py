"""CTC beyond the plain `F.ctc_loss` call: label smoothing, no merging, cuDNN's path and optax."""

from collections.abc import Callable
from functools import cache
from math import inf
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.peers.common import gather_classes, mean_per_token, within


def smoothed_ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    *,
    label_smoothing: float,
) -> Tensor:
    frames, _, classes = log_probs.shape
    # Unlike that of `mean`, the gradient of `sum` is a view and not a tensor of size V.
    totals = log_probs.sum(2).T.where(within(input_lengths, frames, log_probs.device), 0)
    uniform = mean_per_token(totals.sum(1) / -classes, target_lengths)
    ctc = F.ctc_loss(log_probs, targets, input_lengths, target_lengths)
    return (1 - label_smoothing) * ctc + label_smoothing * uniform


def blank_and_tokens(log_probs: Tensor, targets: Tensor) -> Tensor:
    """(T, B, 1 + S) scores of the blank, and then of each token."""
    return gather_classes(log_probs, F.pad(targets, (1, 0))[:, None]).transpose(0, 1)


def _sweep_without_merging(blanks: Tensor, tokens: Tensor, starts: Tensor) -> Tensor:
    """(T + 1, B, S + 1) states before each frame and after the last, in three calls a frame."""
    frames, batch, width = tokens.shape
    states = tokens.new_full((frames + 1, batch, width + 1), -inf)
    states[0].scatter_(1, starts[:, None], 0)
    states[1:, :, :1] = states[0, :, :1] + blanks.cumsum(0)
    lower, upper = states[..., :-1].unbind(), states[..., 1:].unbind()
    for t, (blank, token) in enumerate(zip(blanks, tokens, strict=True)):
        torch.logaddexp(upper[t] + blank, lower[t] + token, out=upper[t + 1])
    return states


def unmerged_table_loss(table: Tensor, input_lengths: Tensor, target_lengths: Tensor) -> Tensor:
    """Each sequence's CTC loss without merging, from `blank_and_tokens`.

    Both directions are swept as one batch, outside autograd, and their product is the gradient.
    """
    frames, batch, width = table.shape
    ends = target_lengths.to(table.device, non_blocking=True)
    is_frame = within(input_lengths, frames, table.device).T[..., None]
    with torch.no_grad():
        blanks = table[..., :1].where(is_frame, 0)
        tokens = table[..., 1:].where(is_frame & within(ends, width - 1, table.device), -inf)
        swept = [blanks, tokens, torch.zeros_like(ends)]
        if table.requires_grad:
            mirrored = blanks.flip(0), tokens.flip(0, 2), width - 1 - ends
            swept = list(map(torch.cat, zip(swept, mirrored, strict=True), (1, 1, 0)))
        states = _sweep_without_merging(*swept)
        total = states[-1, :batch].gather(1, ends[:, None])
        if not table.requires_grad:
            return -total[:, 0]
        before, after = states[:-1, :batch] - total, states[:-1, batch:].flip(0, 2)
        stays = (before + after + blanks).exp_().sum(2, keepdim=True)
        steps = (before[..., :-1] + after[..., 1:] + tokens).exp_()
        occupancy = torch.cat([stays * is_frame, steps], 2)
    linear = (occupancy * table).sum((0, 2))
    return linear.detach() - linear - total[:, 0]


def unmerged_ctc_loss(
    log_probs: Tensor, targets: Tensor, input_lengths: Tensor, target_lengths: Tensor
) -> Tensor:
    """The recurrence on S + 1 states."""
    table = blank_and_tokens(log_probs, targets)
    return mean_per_token(unmerged_table_loss(table, input_lengths, target_lengths), target_lengths)


def spaced_ctc_loss(
    log_probs: Tensor, targets: Tensor, input_lengths: Tensor, target_lengths: Tensor
) -> Tensor:
    """The same from torch's own kernel: with a certain blank after every frame, nothing merges."""
    table = blank_and_tokens(log_probs, targets)
    frames, batch, width = table.shape
    certain_blank = F.pad(table.new_zeros(1), (0, width - 1), value=-1e30)
    spaced = torch.stack([table, certain_blank.expand_as(table)], 1).flatten(0, 1)
    positions = torch.arange(1, width, device=table.device).expand(batch, -1)
    losses = F.ctc_loss(spaced, positions, 2 * input_lengths, target_lengths, reduction="none")
    # torch's gradient holds exp(table) as well, which only a log-softmax would cancel.
    extra = (table.exp().sum(2).T * within(input_lengths, frames, table.device)).sum(1)
    return mean_per_token(losses + (extra.detach() - extra), target_lengths)


def blank_padding(logits: Tensor, input_lengths: Tensor) -> Tensor:
    """(T, B, V) logits whose padded frames are certain blanks.

    torch takes cuDNN's path only if every sequence has all T frames. On these logits the loss
    over all frames equals the ragged one.
    """
    certain_blank = logits.new_full(logits.shape[2:], -60)
    certain_blank[0] = 0
    is_frame = within(input_lengths, len(logits), logits.device)
    return logits.where(is_frame.T[..., None], certain_blank).contiguous()


def cudnn_arguments(
    frames: int, targets: Tensor, target_lengths: Tensor
) -> tuple[Tensor, Any, Any]:
    """Concatenated int32 targets on the host and lists of lengths, as cuDNN's path requires."""
    concatenated = targets[within(target_lengths, targets.shape[1], targets.device)]
    return concatenated.to("cpu", torch.int32), [frames] * len(targets), target_lengths.tolist()


def to_jax(tensor: Tensor) -> Any:
    import jax

    with jax.enable_x64(tensor.dtype == torch.float64):
        return jax.dlpack.from_dlpack(tensor.detach().contiguous())


@cache
def _jitted_optax_loss(backward: bool) -> Callable[..., Any]:
    import jax
    import optax

    def mean_loss(logits: Any, frame_padding: Any, labels: Any, label_padding: Any) -> Any:
        logits = logits.astype(jax.numpy.promote_types(logits.dtype, "float32"))
        losses = optax.ctc_loss(logits, frame_padding, labels, label_padding)
        return (losses / (1 - label_padding).sum(1).clip(1)).mean()

    return jax.jit(jax.value_and_grad(mean_loss) if backward else mean_loss)


def optax_ctc(
    frames: int, targets: Tensor, input_lengths: Tensor, target_lengths: Tensor, backward: bool
) -> Callable[[Any], tuple[Any, ...]]:
    """A jitted step from a jax array of (B, T, V) logits to the loss and its gradient."""
    import jax

    def padding(lengths: Tensor, size: int) -> Any:
        return to_jax((~within(lengths, size, targets.device)).float())

    jitted = _jitted_optax_loss(backward)
    arguments = (
        padding(input_lengths, frames),
        to_jax(targets.int()),
        padding(target_lengths, targets.shape[1]),
    )

    def step(logits: Any) -> tuple[Any, ...]:
        with jax.enable_x64(logits.dtype == "float64"):
            result = jax.block_until_ready(jitted(logits, *arguments))
        return result if backward else (result,)

    return step


def jax_runs_on(device: torch.device) -> bool:
    import jax

    return (jax.default_backend() == "cpu") == (device.type == "cpu")
