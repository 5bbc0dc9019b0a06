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
    """`ctc_weight` * CTC + (1 - `ctc_weight`) * modified OAXE, for each sequence.

    A term with weight 0 is not computed, and cannot make the loss infinite.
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
    """Each sequence's CTC and modified OAXE losses, both differentiable, from one pass."""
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
    """`coco_loss` as a module."""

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
