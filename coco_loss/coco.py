"""CoCO, the mix of CTC and modified OAXE (Zhang et al. 2022)."""

from torch import Tensor

from ._core.arguments import Lengths, Targets
from ._core.losses import Loss, LossModule
from ._core.scores import Projection

_coco_loss = Loss("coco_loss", "int blank, float ctc_weight")
_coco_terms = Loss("coco_terms", "int blank", terms=(2,))


def coco_loss(
    log_probs: Tensor | Projection,
    targets: Targets,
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
    """CoCO (Zhang et al. 2022): a mix of CTC and modified OAXE, for each sequence.

    Its larger term accepts any word order, so it is for translation and not for speech.

    Args:
        ctc_weight: The loss is `ctc_weight * CTC + (1 - ctc_weight) * modified OAXE`. A term of
            weight 0 is not computed, and cannot make the loss infinite.

    Returns:
        {loss}

    Example:
        >>> probs = torch.tensor([[0.1, 0.8, 0.1], [0.6, 0.3, 0.1], [0.1, 0.2, 0.7]])
        >>> coco_loss(probs.log(), [1, 2]), coco_loss(probs.log(), [2, 1])
        (tensor(0.8292), tensor(0.9872))
    """
    return _coco_loss(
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
        ctc_weight,
    )


def coco_terms(
    log_probs: Tensor | Projection,
    targets: Targets,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    blank: int = 0,
    *,
    zero_infinity: bool = False,
    batch_first: bool = False,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """CoCO's two terms from one pass, for logging them or for learning their mix.

    Returns:
        Each sequence's CTC loss and its modified OAXE loss: two differentiable tensors of (B,).

    Example:
        >>> probs = torch.tensor([[0.1, 0.8, 0.1], [0.6, 0.3, 0.1], [0.1, 0.2, 0.7]])
        >>> coco_terms(probs.log(), [2, 1])  # only CTC minds the order
        (tensor(3.6889), tensor(1.7838))
    """
    terms = _coco_terms(
        log_probs,
        batch_first,
        from_logits,
        input_lengths,
        targets,
        target_lengths,
        label_smoothing,
        "none",
        zero_infinity,
        blank,
    )
    return terms[0], terms[1]


class CoCOLoss(LossModule):
    """`coco_loss` as a module.

    It takes the options here, and the tensors when it is called.

    Example:
        >>> logits, targets = torch.randn(8, 2, 5), [[1, 2, 4], [3, 3]]
        >>> CoCOLoss(reduction="none", ctc_weight=0.5, from_logits=True)(logits, targets).shape
        torch.Size([2])
    """

    _function = staticmethod(coco_loss)

    def __init__(
        self,
        blank: int = 0,
        reduction: str = "mean",
        zero_infinity: bool = False,
        *,
        ctc_weight: float = 0.1,
        batch_first: bool = False,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(
            blank=blank,
            reduction=reduction,
            zero_infinity=zero_infinity,
            ctc_weight=ctc_weight,
            batch_first=batch_first,
            from_logits=from_logits,
            label_smoothing=label_smoothing,
        )
