"""Brings every public call form to the one that the operators take."""

import numbers
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ._backend import check_integers, check_lengths, move
from ._job import Labels, Scores
from ._options import Options

Lengths = Tensor | Sequence[int] | int | None


@dataclass(frozen=True)
class Projection:
    """Stands for `F.linear(hidden, weight, bias)` wherever scores are accepted.

    The logits are made a chunk at a time and never exist in full. `hidden` is laid out as the
    scores would be, with the hidden size in place of V. A Projection implies `from_logits=True`.
    """

    hidden: Tensor
    weight: Tensor
    bias: Tensor | None = None


def require_tensor(value: object, name: str) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(value).__name__}")


def _as_integers_if_empty(tensor: Tensor) -> Tensor:
    return tensor.long() if tensor.dtype is not torch.int64 and tensor.numel() == 0 else tensor


def as_lengths(lengths: Lengths, name: str) -> Tensor | None:
    if lengths is None:
        return None
    if not isinstance(lengths, Tensor):
        try:
            lengths = torch.tensor(lengths, device="cpu")
        except (TypeError, ValueError, RuntimeError, OverflowError) as error:
            raise TypeError(
                f"{name} must be a tensor or a sequence of 64-bit integers: {error}"
            ) from error
    return _as_integers_if_empty(lengths if lengths.dim() == 1 else lengths.reshape(-1))


def _pad(labels: Labels, batch: int) -> Labels:
    """Turns concatenated targets into padded ones."""
    targets, input_lengths, target_lengths, mask = labels
    check_integers(targets, "targets")
    if target_lengths is None:
        raise ValueError("concatenated (1-D) targets need target_lengths")
    check_lengths(target_lengths, "target_lengths", batch, torch.device("cpu"))
    target_lengths = target_lengths.cpu().long()
    lengths = target_lengths.tolist()
    if min(lengths, default=0) < 0:
        sequence = lengths.index(min(lengths))
        raise ValueError(f"target_lengths: sequence {sequence} has length {lengths[sequence]}")
    if sum(lengths) != len(targets):
        raise ValueError(
            f"target_lengths add up to {sum(lengths)}, "
            f"but the concatenated targets have {len(targets)} labels"
        )
    filled = move(
        torch.arange(max(lengths, default=0), device="cpu") < target_lengths[:, None],
        targets.device,
    )
    assert filled is not None

    def padded(values: Tensor) -> Tensor:
        return values.new_zeros(filled.shape).masked_scatter_(filled.to(values.device), values)

    return Labels(
        padded(targets.long()),
        input_lengths,
        target_lengths,
        None if mask is None else padded(mask),
    )


def _scores_of(log_probs: Tensor | Projection, options: Options) -> tuple[Scores, Options]:
    if not isinstance(log_probs, Projection):
        require_tensor(log_probs, "log_probs")
        return Scores(log_probs, None, None), options
    scores = Scores(log_probs.hidden, log_probs.weight, log_probs.bias)
    require_tensor(scores.values, "Projection: hidden")
    require_tensor(scores.weight, "Projection: weight")
    if scores.bias is not None:
        require_tensor(scores.bias, "Projection: bias")
    device = scores.values.device.type
    # As for F.linear, autocast leaves float64 alone.
    autocast = (
        device in ("cpu", "cuda")
        and torch.is_autocast_enabled(device)
        and scores.values.dtype is not torch.float64
    )
    return scores, options._replace(
        from_logits=True, matmul_dtype=torch.get_autocast_dtype(device) if autocast else None
    )


def _as_blank(blank: int) -> int:
    try:
        return operator.index(blank)
    except TypeError:
        raise TypeError(f"blank must be an integer, not {blank!r}") from None


def as_number(value: float | Tensor, name: str) -> float:
    """A plain float: a tensor could change, or expect a gradient, after it was read."""
    if isinstance(value, (float, numbers.Real)) or (
        isinstance(value, Tensor)
        and value.numel() == 1
        and not (value.requires_grad or value.is_complex())
    ):
        return float(value)
    raise TypeError(f"{name} must be a number that needs no gradient, not {value!r}")


def _with_plain_values(options: Options) -> Options:
    """Options key a cache and go into graphs, so NumPy scalars and tensors become Python's."""
    kind, blank, batch_first, from_logits, reduction, zero_infinity = options[:6]
    smoothing, ctc_weight, delta, min_prob = options[6:10]
    if (
        (blank is None or type(blank) is int)
        and type(batch_first) is type(from_logits) is type(zero_infinity) is bool
        and type(smoothing) is type(ctc_weight) is type(delta) is type(min_prob) is float
    ):
        return options
    return Options(
        kind,
        None if blank is None else _as_blank(blank),
        bool(batch_first),
        bool(from_logits),
        reduction,
        bool(zero_infinity),
        as_number(smoothing, "label_smoothing"),
        as_number(ctc_weight, "ctc_weight"),
        as_number(delta, "delta"),
        as_number(min_prob, "min_prob"),
    )


def normalize(
    log_probs: Tensor | Projection,
    targets: Tensor | None,
    input_lengths: Lengths,
    target_lengths: Lengths,
    options: Options,
    mask: Tensor | None = None,
) -> tuple[Scores, Labels, Options, bool]:
    """Batched scores and padded targets, and whether the call was for one unbatched sequence."""
    scores, options = _scores_of(log_probs, _with_plain_values(options))
    batch_axis = 0 if options.batch_first else 1
    dimensions = scores.values.dim()
    if dimensions == 2:
        scores = Scores(scores.values.unsqueeze(batch_axis), scores.weight, scores.bias)
    elif dimensions != 3:
        raise ValueError(
            f"log_probs must be (T, B, V), (B, T, V) or (T, V), not {tuple(scores.values.shape)}"
        )
    if targets is None and options.kind == "greedy":
        targets = scores.values.new_empty(scores.values.shape[batch_axis], 0, dtype=torch.int64)
    require_tensor(targets, "targets")
    assert targets is not None
    if mask is not None:
        require_tensor(mask, "mask")
        if mask.shape != targets.shape:
            raise ValueError(
                f"mask must be shaped like targets, {tuple(targets.shape)}, not {tuple(mask.shape)}"
            )
    labels = Labels(
        _as_integers_if_empty(targets),
        as_lengths(input_lengths, "input_lengths"),
        as_lengths(target_lengths, "target_lengths"),
        mask,
    )
    if targets.dim() == 1:
        batch = scores.values.shape[batch_axis]
        if dimensions == 2 or (batch == 1 and target_lengths is None):
            labels = Labels(
                labels.targets[None], labels[1], labels[2], None if mask is None else mask[None]
            )
        else:
            labels = _pad(labels, batch)
    return scores, labels, options, dimensions == 2
