"""DETR's matching of queries to true boxes."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn

from ._core import devices
from ._core.dispatch import Operation
from .assignment import linear_assignment


def _empty_costs(probabilities: Tensor, *rest: Any) -> Tensor:
    images, queries, _ = probabilities.shape
    dtype = torch.promote_types(probabilities.dtype, torch.float32)
    return probabilities.new_empty((images, rest[4], queries), dtype=dtype)


box_costs = Operation(
    "box_costs",
    "Tensor probabilities, Tensor pred_boxes, Tensor labels, Tensor boxes, Tensor starts, "
    "int most_boxes, float class_cost, float bbox_cost, float giou_cost",
    1,
    _empty_costs,
)


def _refuse_invalid_boxes(labels: Sequence[Tensor], boxes: Sequence[Tensor], classes: int) -> None:
    for image, parts in enumerate(zip(labels, boxes, strict=True)):
        for label, box in zip(*(part.tolist() for part in parts), strict=True):
            if not 0 <= label < classes:
                raise ValueError(
                    f"image {image} has class {label}, outside [0, {classes})"
                ) from None
            if min(box[2:]) < 0:
                raise ValueError(f"image {image} has a box of negative size: {box}") from None


def _as_pairs(
    query_of_box: Tensor, counts: Sequence[int], queries: int
) -> list[tuple[Tensor, Tensor]]:
    """One sort and two splits serve the whole batch: indexing each image would cost more than
    matching it. The -1 of each box without a query sorts first, and is split off."""
    width = query_of_box.shape[1]
    matches = [min(count, queries) for count in counts]
    sizes = [size for count in matches for size in (width - count, count)]
    chosen, boxes = (part.view(-1).split_with_sizes(sizes)[1::2] for part in query_of_box.sort(1))
    return list(zip(chosen, boxes, strict=True))


class DetrMatcher(nn.Module):
    """Matches each image's true boxes to queries, in place of DETR's `HungarianMatcher`.

    Args:
        class_cost: The weight of minus the probability of the box's class.
        bbox_cost: The weight of the L1 distance between the boxes.
        giou_cost: The weight of minus their generalised IoU.

    It is called with `outputs`, which has "logits" (B, Q, C) and "pred_boxes" (B, Q, 4), and with
    `targets`, which for each image has "class_labels" (or "labels") (N,) and "boxes" (N, 4). A box
    is (centre x, centre y, width, height). A pair whose cost is NaN or infinite is matched last.

    Returns:
        For each image, its matched queries in ascending order and their boxes' indices: two int64
        tensors of min(Q, N) on the host.

    Example:
        >>> guesses = torch.tensor([[[0.2, 0.2, 0.1, 0.1], [0.7, 0.7, 0.2, 0.2]]])
        >>> outputs = {"logits": torch.zeros(1, 2, 3), "pred_boxes": guesses}
        >>> boxes = torch.tensor([[0.6, 0.7, 0.2, 0.2]])
        >>> DetrMatcher()(outputs, [{"class_labels": torch.tensor([1]), "boxes": boxes}])
        [(tensor([1]), tensor([0]))]
    """

    def __init__(self, class_cost: float = 1, bbox_cost: float = 1, giou_cost: float = 1) -> None:
        super().__init__()
        self.class_cost, self.bbox_cost, self.giou_cost = class_cost, bbox_cost, giou_cost

    def forward(
        self, outputs: Mapping[str, Tensor], targets: Sequence[Mapping[str, Tensor]]
    ) -> list[tuple[Tensor, Tensor]]:
        logits = outputs["logits"].detach()
        if len(targets) != len(logits):
            raise ValueError(f"targets has {len(targets)} images, but logits has {len(logits)}")
        if not targets:
            return []
        key = "class_labels" if "class_labels" in targets[0] else "labels"
        labels, boxes = [image[key] for image in targets], [image["boxes"] for image in targets]
        counts = [classes.numel() for classes in labels]
        for image, (count, of_image) in enumerate(zip(counts, boxes, strict=True)):
            if of_image.numel() != 4 * count:
                shape = tuple(of_image.shape)
                raise ValueError(f"image {image} has {count} {key}, but its boxes are {shape}")
        starts = torch.tensor([0, *accumulate(counts)], device="cpu")
        starts = starts if logits.is_cpu else devices.move(starts, logits.device)
        cost = box_costs(
            logits.softmax(-1, dtype=torch.promote_types(logits.dtype, torch.float32)),
            outputs["pred_boxes"],
            # An image without boxes may have torch.tensor([]), which holds floats.
            torch.cat([classes for classes in labels if classes.numel()] or labels),
            torch.cat(boxes).reshape(-1, 4),
            starts,
            max(counts),
            self.class_cost,
            self.bbox_cost,
            self.giou_cost,
        )
        try:
            query_of_box = linear_assignment(cost, starts.diff())
        except ValueError:
            _refuse_invalid_boxes(labels, boxes, logits.shape[2])
            raise
        return _as_pairs(query_of_box.cpu(), counts, logits.shape[1])
