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
    """Aligned cross entropy (Ghazvininejad et al. 2020): the cost of the best monotonic alignment.

    Args:
        delta: Scales the cost of a token that shares a frame with the one before it. So there may
            be fewer frames than tokens.

    Returns:
        {loss}

    Example:
        >>> probs = torch.tensor([[0.1, 0.8, 0.1], [0.6, 0.3, 0.1], [0.1, 0.2, 0.7]])
        >>> axe_loss(probs.log(), [1, 2], reduction="sum").neg().exp()  # 0.8 x 0.6 x 0.7
        tensor(0.3360)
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
    """`axe_loss` as a module.

    It takes the options here, and the tensors when it is called.

    Example:
        >>> logits, targets = torch.randn(8, 2, 5), [[1, 2, 4], [3, 3]]
        >>> AXELoss(reduction="none", delta=2.0, from_logits=True)(logits, targets).shape
        torch.Size([2])
    """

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
