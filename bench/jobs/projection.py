"""CTC from hidden states and the output layer, against `F.linear` and torch's CTC."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import coco_loss
from bench import agreement
from bench.cases import Case
from bench.contest import OURS, Contender, Contest
from bench.inputs import make_batch, make_projection
from bench.jobs import common

# The peer rounds its logits and their gradient to the dtype, and its CTC is itself inexact.
GRADIENT_TOLERANCE = 0.05


def contest(case: Case, device: torch.device) -> Contest:
    batch = make_batch(case.shape)
    hidden, weight = make_projection(case, batch, device)
    weight.requires_grad_(case.backward)
    # Lengths on the host let a Projection skip padded frames.
    arguments = batch.with_host_lengths(device)
    reduction = "none" if case.job == "projection-unreduced" else "mean"
    loss = common.our_loss(case, "ctc_loss", "CTCLoss", reduction=reduction)

    def ours(states: Tensor) -> Tensor:
        return loss(coco_loss.Projection(states, weight), *arguments).mean()

    def peer(states: Tensor) -> Tensor:
        log_probs = common.peer_log_probs(case, F.linear(states, weight))
        return F.ctc_loss(log_probs, *arguments, reduction=reduction).mean()

    def contender(name: str, loss_of: Callable[[Tensor], Tensor]) -> Contender:
        step = common.training_step(case, loss_of, weight)
        return Contender(name, step, partial(common.as_leaf, case))

    def check(contender: Contender, result: Any, expected: Any) -> dict[str, float]:
        tolerance = agreement.VALUE_TOLERANCE + torch.finfo(weight.dtype).eps
        agreement.require_close("the loss", result[0], expected[0], tolerance)
        for name, actual, wanted in zip(
            ("hidden", "weight"), result[1:], expected[1:], strict=False
        ):
            agreement.require_similar(f"the {name} gradient", actual, wanted, GRADIENT_TOLERANCE)
        return {}

    return Contest(
        hidden,
        [contender(OURS, common.as_called(case, ours)), contender("torch", peer)],
        check,
        gradient_bytes=hidden.nbytes + weight.nbytes if case.backward else 0,
        matmul_size=hidden.numel() * len(weight),
    )
