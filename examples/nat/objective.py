"""What one update minimises: a loss on each predicting layer, after an optional glance."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from coco_loss import TargetGraph, glance_mask
from examples.nat.batches import Batch, Pair, unpad
from examples.nat.losses import Aligner, Loss
from examples.nat.model import Dag, Prediction


@dataclass(frozen=True)
class Glancing:
    """Shows the decoder some target tokens, more the more it gets wrong (Qian et al. 2020)."""

    align: Aligner
    ratio: float

    def hints(self, prediction: Prediction, *against: Any) -> Tensor:
        alignment = self.align(prediction, *against)
        logits = prediction.logits if isinstance(prediction, Dag) else prediction
        shown = glance_mask(logits.argmax(dim=-1), alignment, self.ratio)
        return alignment.labels.masked_fill(~shown, -1)


@dataclass(frozen=True)
class Objective:
    name: str
    loss: Loss
    later_layers_loss: Loss | None = None  # with layer-wise prediction; None is `loss` again
    glancing: Glancing | None = None
    graph_of: Callable[[Pair], TargetGraph] | None = None  # takes the place of each target

    def __call__(self, model: nn.Module, batch: Batch, frame_lengths: Tensor) -> Tensor:
        inputs = batch.source, batch.source_lengths, frame_lengths
        against = self._targets(batch), frame_lengths, batch.target_lengths
        hints = None
        if self.glancing:
            with torch.no_grad():
                hints = self.glancing.hints(model(*inputs)[-1], *against)
        first, *later = model(*inputs, hints)
        later_loss = self.later_layers_loss or self.loss
        terms = [self.loss(first, *against), *(later_loss(logits, *against) for logits in later)]
        return torch.stack(terms).mean()

    def _targets(self, batch: Batch) -> Any:
        if self.graph_of is None:
            return batch.target
        sources = unpad(batch.source, batch.source_lengths)
        pairs = map(Pair, sources, unpad(batch.target, batch.target_lengths))
        return TargetGraph.batch([self.graph_of(pair) for pair in pairs]).to(batch.target.device)
