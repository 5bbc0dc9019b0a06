"""Greedy decoding and the glancing mask."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

import coco_loss
from bench import agreement
from bench.cases import Case
from bench.contest import OURS, Contender, Contest, Disagreement
from bench.inputs import make_batch, make_logits
from bench.jobs import common
from bench.peers import decoding

# No count of mismatches times this ends in a half, so the way halves are rounded does not matter.
GLANCE_RATIO = 1 / 3


def greedy_contest(case: Case, device: torch.device) -> Contest:
    logits, lengths = make_logits(case, device), make_batch(case.shape).input_lengths.to(device)
    batch_first = common.is_batch_first(case)

    def ours(scores: Tensor) -> tuple[Tensor, Tensor]:
        return coco_loss.ctc_greedy_decode(scores, lengths, batch_first=batch_first)

    def collapse(best: Tensor) -> tuple[Tensor, Tensor]:
        return decoding.collapse(best if batch_first else best.T, lengths)

    def check(contender: Contender, result: Any, expected: Any) -> dict[str, float]:
        agreement.require_equal("the tokens", result[0].long(), expected[0])
        agreement.require_equal("the lengths", result[1].long(), expected[1])
        return {}

    calls = {
        OURS: common.as_called(case, ours),
        "torch": lambda scores: collapse(scores.max(2).indices),
    }
    if device.type == "cpu" and case.dtype != "bfloat16":
        # numpy's argmax is vectorised, and on a CPU torch's is not.
        calls["numpy"] = lambda scores: collapse(torch.from_numpy(scores.numpy().argmax(2)))
    prepare = partial(common.swap_layout, case)
    contenders = [Contender(name, call, prepare) for name, call in calls.items()]
    return Contest(logits, [*contenders, common.floor(backward=False)], check)


def glance_contest(case: Case, device: torch.device) -> Contest:
    logits, batch = make_logits(case, device), make_batch(case.shape)
    alignment = coco_loss.ctc_align(logits, *batch.on(device), from_logits=True)

    def ours(predictions: Tensor) -> Tensor:
        return coco_loss.glance_mask(predictions, alignment, GLANCE_RATIO)

    def check(contender: Contender, result: Any, expected: Any) -> dict[str, float]:
        agreement.require_equal("the numbers of chosen frames", result.sum(1), expected.sum(1))
        if (result & (alignment.labels < 0)).any():
            raise Disagreement("a frame without a label was chosen")
        return {}

    peer = partial(decoding.glance_mask, labels=alignment.labels, ratio=GLANCE_RATIO)
    contenders = [Contender(OURS, common.as_called(case, ours)), Contender("torch", peer)]
    return Contest(logits.max(2).indices.T.contiguous(), contenders, check)
