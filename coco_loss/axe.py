"""Aligned cross entropy (Ghazvininejad et al. 2020)."""

from torch import Tensor

from ._core.arguments import Lengths, Targets
from ._core.losses import Loss, LossModule
from ._core.scores import Projection

_axe_loss = Loss("axe_loss", "int blank, float delta")


def axe_loss(
    log_probs: Tensor | Projection,
    targets: Targets,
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
    return _axe_loss(
        log_probs,
        batch_first,
        from_logits,
        input_lengths,
        targets,
        target_lengths,
        label_smoothing,
        reduction,
        zero_infinity,
        blank,
        delta,
    )


class AXELoss(LossModule):
    """`axe_loss` as a module."""

    _function = staticmethod(axe_loss)

    def __init__(
        self,
        blank: int = 0,
        reduction: str = "mean",
        zero_infinity: bool = False,
        *,
        delta: float = 1.0,
        batch_first: bool = False,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(
            blank=blank,
            reduction=reduction,
            zero_infinity=zero_infinity,
            delta=delta,
            batch_first=batch_first,
            from_logits=from_logits,
            label_smoothing=label_smoothing,
        )
