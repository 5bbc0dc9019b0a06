"""CTC beyond the plain `F.ctc_loss` call: label smoothing, cuDNN's path and optax."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.peers.common import mean_per_token, within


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
