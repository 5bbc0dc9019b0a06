"""The losses, each called as `loss(prediction, targets, frame_lengths, target_lengths)`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from coco_loss import (
    Alignment,
    axe_loss,
    coco_loss,
    ctc_align,
    ctc_graph_align,
    ctc_graph_loss,
    ctc_loss,
    dag_align,
    dag_loss,
    modified_oaxe_align,
    nmla_loss,
    oaxe_loss,
)
from examples.nat.batches import BLANK
from examples.nat.model import Dag, Prediction

# The targets are padded tokens, or for "Graph" a batch of graphs.
Loss = Callable[[Prediction, Any, Tensor, Tensor], Tensor]
Aligner = Callable[[Prediction, Any, Tensor, Tensor], Alignment]

RAW_LOGITS: dict[str, Any] = {"batch_first": True, "from_logits": True}


def cross_entropy(
    logits: Tensor, targets: Tensor, frame_lengths: Tensor, target_lengths: Tensor
) -> Tensor:
    """Frame i must be token i, so the padding says all that the lengths would."""
    return F.cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=BLANK)


def per_token(loss: Callable[..., Tensor]) -> Loss:
    return partial(loss, reduction="token_mean", **RAW_LOGITS)


def graph_loss(
    logits: Tensor, graphs: Any, frame_lengths: Tensor, target_lengths: Tensor
) -> Tensor:
    """For each token of the references, as CTC is, rather than of the shortest paths."""
    total = ctc_graph_loss(logits, graphs, frame_lengths, reduction="sum", **RAW_LOGITS)
    return total / target_lengths.sum()


def graph_alignment(logits: Tensor, graphs: Any, frame_lengths: Tensor, _: Tensor) -> Alignment:
    return ctc_graph_align(logits, graphs, frame_lengths, **RAW_LOGITS)


def on_dag(call: Callable[..., Any]) -> Callable[[Dag, Tensor, Tensor, Tensor], Any]:
    """A path needs a start and an end token. A DAG has no other use for the blank, so it serves."""

    def called(dag: Dag, targets: Tensor, frame_lengths: Tensor, target_lengths: Tensor) -> Any:
        return call(*dag, F.pad(targets, (1, 1), value=BLANK), frame_lengths, target_lengths + 2)

    return called


LOSSES: dict[str, Loss] = {
    "XE": cross_entropy,
    "AXE": per_token(axe_loss),
    "CTC": per_token(ctc_loss),
    "OAXE": per_token(oaxe_loss),
    "CoCO": per_token(coco_loss),
    "NMLA": per_token(partial(nmla_loss, ctc_weight=0.1)),
    "DAG": on_dag(per_token(dag_loss)),
    "Graph": graph_loss,
}

# What a glance follows. Under CoCO that is the best alignment in any order (appendix D).
ALIGNERS: dict[str, Aligner] = {
    "CTC": partial(ctc_align, **RAW_LOGITS),
    "CoCO": partial(modified_oaxe_align, **RAW_LOGITS),
    "NMLA": partial(ctc_align, **RAW_LOGITS),
    "DAG": on_dag(partial(dag_align, **RAW_LOGITS)),
    "Graph": graph_alignment,
}
