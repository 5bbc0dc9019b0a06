"""Order-agnostic cross entropy (Du et al. 2021), and its modified form (Zhang et al. 2022)."""

from torch import Tensor

from ._core.arguments import Lengths, Targets
from ._core.losses import Loss, LossModule
from ._core.scores import Projection
from .alignment import Alignment, aligner

_oaxe_loss = Loss("oaxe_loss", "float min_prob, Tensor? mask")
_modified_oaxe_loss = Loss("modified_oaxe_loss")
_oaxe_align = aligner("oaxe_align")
_modified_oaxe_align = aligner("modified_oaxe_align")


def oaxe_loss(
    log_probs: Tensor | Projection,
    targets: Targets,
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
    return _oaxe_loss(
        log_probs,
        batch_first,
        from_logits,
        input_lengths,
        targets,
        target_lengths,
        label_smoothing,
        reduction,
        zero_infinity,
        min_prob,
        mask,
    )


def modified_oaxe_loss(
    log_probs: Tensor | Projection,
    targets: Targets,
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
    return _modified_oaxe_loss(
        log_probs,
        batch_first,
        from_logits,
        input_lengths,
        targets,
        target_lengths,
        label_smoothing,
        reduction,
        zero_infinity,
    )


def oaxe_align(
    log_probs: Tensor | Projection,
    targets: Targets,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    *,
    batch_first: bool = False,
    from_logits: bool = False,
) -> Alignment:
    """The matching of `oaxe_loss`: one frame for each token."""
    return Alignment(
        *_oaxe_align(log_probs, batch_first, from_logits, input_lengths, targets, target_lengths)
    )


def modified_oaxe_align(
    log_probs: Tensor | Projection,
    targets: Targets,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    *,
    batch_first: bool = False,
    from_logits: bool = False,
) -> Alignment:
    """The spans of `modified_oaxe_loss`: one token for each frame."""
    return Alignment(
        *_modified_oaxe_align(
            log_probs, batch_first, from_logits, input_lengths, targets, target_lengths
        )
    )


class OAXELoss(LossModule):
    """`oaxe_loss` as a module. `mask` goes to each call."""

    def __init__(
        self,
        *,
        reduction: str = "mean",
        zero_infinity: bool = False,
        min_prob: float = 0.0,
        batch_first: bool = False,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(
            reduction=reduction,
            zero_infinity=zero_infinity,
            min_prob=min_prob,
            batch_first=batch_first,
            from_logits=from_logits,
            label_smoothing=label_smoothing,
        )

    def forward(
        self,
        log_probs: Tensor | Projection,
        targets: Targets,
        input_lengths: Lengths = None,
        target_lengths: Lengths = None,
        mask: Tensor | None = None,
    ) -> Tensor:
        return oaxe_loss(
            log_probs, targets, input_lengths, target_lengths, mask=mask, **self._options()
        )


class ModifiedOAXELoss(LossModule):
    """`modified_oaxe_loss` as a module."""

    _function = staticmethod(modified_oaxe_loss)

    def __init__(
        self,
        *,
        reduction: str = "mean",
        zero_infinity: bool = False,
        batch_first: bool = False,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(
            reduction=reduction,
            zero_infinity=zero_infinity,
            batch_first=batch_first,
            from_logits=from_logits,
            label_smoothing=label_smoothing,
        )
