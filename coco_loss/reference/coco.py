"""CoCO (Zhang et al. 2022, Eq. 1): a weighted sum of CTC and modified OAXE."""

from functools import partial

from torch import Tensor

from .batch import Batch, Example, Lengths, Scores
from .ctc import sequence_ctc
from .modified_oaxe import sequence_modified_oaxe
from .objective import batch_loss


def sequence_coco(example: Example, blank: int, ctc_weight: float) -> Tensor | None:
    if ctc_weight == 0:
        return sequence_modified_oaxe(example)
    if ctc_weight == 1:
        return sequence_ctc(example, blank)
    ctc, modified_oaxe = sequence_ctc(example, blank), sequence_modified_oaxe(example)
    if ctc is None or modified_oaxe is None:
        return None
    return ctc_weight * ctc + (1 - ctc_weight) * modified_oaxe


def coco_loss(
    log_probs: Scores,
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
    batch = Batch(log_probs, targets, input_lengths, target_lengths, batch_first, from_logits)
    loss = partial(sequence_coco, blank=blank, ctc_weight=ctc_weight)
    used_blank = blank if ctc_weight else None
    return batch_loss(batch, loss, used_blank, reduction, zero_infinity, label_smoothing)


def coco_terms(
    log_probs: Scores,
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
    batch = Batch(log_probs, targets, input_lengths, target_lengths, batch_first, from_logits)
    ctc, modified_oaxe = (
        batch_loss(batch, term, blank, "none", zero_infinity, label_smoothing)
        for term in (partial(sequence_ctc, blank=blank), sequence_modified_oaxe)
    )
    return ctc, modified_oaxe
