"""The losses as functions. docs/api.md describes the arguments that they share."""

from torch import Tensor

from . import _ops
from ._arguments import Lengths, Projection, normalize
from ._options import Options, check_reduction


def _loss(
    log_probs: Tensor | Projection,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    options: Options,
    mask: Tensor | None = None,
) -> Tensor:
    check_reduction(options.reduction)
    scores, labels, options, unbatched = normalize(
        log_probs, targets, input_lengths, target_lengths, options, mask
    )
    loss = _ops.loss(scores, labels, options)
    return loss.squeeze(0) if unbatched and options.reduction == "none" else loss


def ctc_loss(
    log_probs: Tensor | Projection,
    targets: Tensor,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
    *,
    batch_first: bool = False,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
) -> Tensor:
    """Connectionist temporal classification, as `torch.nn.functional.ctc_loss`.

    With `from_logits=True`, pass raw logits: the log-softmax is fused in, which is much faster.
    """
    options = Options(
        "ctc", blank, batch_first, from_logits, reduction, zero_infinity, label_smoothing
    )
    return _loss(log_probs, targets, input_lengths, target_lengths, options)


def coco_loss(
    log_probs: Tensor | Projection,
    targets: Tensor,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
    *,
    ctc_weight: float = 0.1,
    batch_first: bool = False,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
) -> Tensor:
    """`ctc_weight` * CTC + (1 - `ctc_weight`) * modified OAXE, for each sequence.

    A term with weight 0 is not computed, and cannot make the loss infinite.
    """
    options = Options(
        "coco",
        blank,
        batch_first,
        from_logits,
        reduction,
        zero_infinity,
        label_smoothing,
        ctc_weight,
    )
    return _loss(log_probs, targets, input_lengths, target_lengths, options)


def coco_terms(
    log_probs: Tensor | Projection,
    targets: Tensor,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    blank: int = 0,
    *,
    zero_infinity: bool = False,
    batch_first: bool = False,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """Each sequence's CTC and modified OAXE losses, both differentiable, from one pass."""
    options = Options(
        "coco", blank, batch_first, from_logits, "terms", zero_infinity, label_smoothing
    )
    scores, labels, options, unbatched = normalize(
        log_probs, targets, input_lengths, target_lengths, options
    )
    terms = _ops.loss(scores, labels, options)
    return (terms[0, 0], terms[1, 0]) if unbatched else (terms[0], terms[1])


def axe_loss(
    log_probs: Tensor | Projection,
    targets: Tensor,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
    *,
    delta: float = 1.0,
    batch_first: bool = False,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
) -> Tensor:
    """Aligned cross entropy: the cost of the best monotonic alignment.

    `delta` scales the cost of a target that shares a frame with the one before it, so there may be
    fewer frames than targets.
    """
    options = Options(
        "axe",
        blank,
        batch_first,
        from_logits,
        reduction,
        zero_infinity,
        label_smoothing,
        delta=delta,
    )
    return _loss(log_probs, targets, input_lengths, target_lengths, options)


def oaxe_loss(
    log_probs: Tensor | Projection,
    targets: Tensor,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    *,
    reduction: str = "mean",
    zero_infinity: bool = False,
    min_prob: float = 0.0,
    mask: Tensor | None = None,
    batch_first: bool = False,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
) -> Tensor:
    """Order-agnostic cross entropy: the cost of the best one-to-one map from tokens to frames.

    `min_prob` drops, after matching, the terms whose probability is below it. `mask` (bool, shaped
    like `targets`, with T = S) gives the loss of the masked positions and their targets alone.
    """
    options = Options(
        "oaxe",
        None,
        batch_first,
        from_logits,
        reduction,
        zero_infinity,
        label_smoothing,
        min_prob=min_prob,
    )
    return _loss(log_probs, targets, input_lengths, target_lengths, options, mask)


def modified_oaxe_loss(
    log_probs: Tensor | Projection,
    targets: Tensor,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    *,
    reduction: str = "mean",
    zero_infinity: bool = False,
    batch_first: bool = False,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
) -> Tensor:
    """OAXE over all frames: an unmatched frame takes the token of a neighbouring match."""
    options = Options(
        "modified_oaxe", None, batch_first, from_logits, reduction, zero_infinity, label_smoothing
    )
    return _loss(log_probs, targets, input_lengths, target_lengths, options)
