"""DETR's whole matching step, from a model's outputs to index pairs, against transformers' own."""

from typing import Any

import torch
from torch import Tensor

import coco_loss
from bench import agreement
from bench.cases import Case
from bench.contest import OURS, Contender, Contest
from bench.inputs import make_logits, seeded

WEIGHTS = {"class_cost": 1, "bbox_cost": 5, "giou_cost": 2}
# Most photographs hold few objects, and some hold a crowd.
MEAN_BOXES = 7


def contest(case: Case, device: torch.device) -> Contest:
    from transformers.loss.loss_for_object_detection import HungarianMatcher

    images, queries, most_boxes, classes = case.shape
    generator = seeded(6)
    counts = torch.empty(images).geometric_(1 / MEAN_BOXES, generator=generator).long()
    counts[0] = most_boxes
    guesses = torch.rand(images, queries, 4, generator=generator).to(device)
    targets = [
        {
            "class_labels": torch.randint(classes, (count,), generator=generator).to(device),
            "boxes": torch.rand(count, 4, generator=generator).to(device),
        }
        for count in counts.clamp_max(most_boxes).tolist()
    ]

    def contender(name: str, matcher: torch.nn.Module) -> Contender:
        def run(logits: Tensor) -> Any:
            return matcher({"logits": logits, "pred_boxes": guesses}, targets)

        return Contender(name, run)

    def check(contender: Contender, result: Any, expected: Any) -> dict[str, float]:
        for pair, wanted in zip(result, expected, strict=True):
            agreement.require_equal("the pairs", torch.stack(pair), torch.stack(wanted))
        return {}

    contenders = [
        contender(OURS, coco_loss.DetrMatcher(**WEIGHTS)),
        contender("transformers", HungarianMatcher(**WEIGHTS)),
    ]
    return Contest(make_logits(case, device).transpose(0, 1).contiguous(), contenders, check)
