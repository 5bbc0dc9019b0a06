"""The five losses, each called as `loss(logits, targets, frame_lengths, target_lengths)`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from coco_loss import axe_loss, coco_loss, ctc_loss, oaxe_loss
from examples.nat.batches import BLANK

Loss = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]

RAW_LOGITS: dict[str, Any] = {"batch_first": True, "from_logits": True}


def cross_entropy(
    logits: Tensor, targets: Tensor, frame_lengths: Tensor, target_lengths: Tensor
) -> Tensor:
    """Frame i must be token i, so the padding says all that the lengths would."""
    return F.cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=BLANK)


def per_token(loss: Callable[..., Tensor]) -> Loss:
    return partial(loss, reduction="token_mean", **RAW_LOGITS)


LOSSES: dict[str, Loss] = {
    "XE": cross_entropy,
    "AXE": per_token(axe_loss),
    "CTC": per_token(ctc_loss),
    "OAXE": per_token(oaxe_loss),
    "CoCO": per_token(coco_loss),
}
