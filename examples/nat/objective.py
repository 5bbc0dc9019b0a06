"""What one update minimises: a loss on each predicting layer, after an optional glance."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from coco_loss import Alignment, glance_mask
from examples.nat.batches import Batch
from examples.nat.losses import RAW_LOGITS, Loss


@dataclass(frozen=True)
class Glancing:
    """Shows the decoder some target tokens, more the more it gets wrong (Qian et al. 2020)."""

    align: Callable[..., Alignment]
    ratio: float

    def hints(self, logits: Tensor, batch: Batch, frame_lengths: Tensor) -> Tensor:
        alignment = self.align(
            logits, batch.target, frame_lengths, batch.target_lengths, **RAW_LOGITS
        )
        shown = glance_mask(logits.argmax(dim=-1), alignment, self.ratio)
        return alignment.labels.masked_fill(~shown, -1)


@dataclass(frozen=True)
class Objective:
    name: str
    loss: Loss
    later_layers_loss: Loss | None = None  # with layer-wise prediction; None is `loss` again
    glancing: Glancing | None = None

    def __call__(self, model: nn.Module, batch: Batch, frame_lengths: Tensor) -> Tensor:
        inputs = batch.source, batch.source_lengths, frame_lengths
        hints = None
        if self.glancing:
            with torch.no_grad():
                hints = self.glancing.hints(model(*inputs)[-1], batch, frame_lengths)
        first, *later = model(*inputs, hints)
        against = batch.target, frame_lengths, batch.target_lengths
        later_loss = self.later_layers_loss or self.loss
        terms = [self.loss(first, *against), *(later_loss(logits, *against) for logits in later)]
        return torch.stack(terms).mean()
