"""CTC from hidden states and the output layer, against `F.linear` and CTC in torch."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.checkpoint import checkpoint

import coco_loss
from bench import agreement
from bench.cases import Case
from bench.contest import OURS, Contender, Contest
from bench.inputs import Batch, make_batch, make_projection
from bench.jobs import common
from bench.peers import ctc

# The peer rounds its logits and their gradient to the dtype, and its CTC is itself inexact.
GRADIENT_TOLERANCE = 0.05
EXACT_FRAMES = 128  # whose float64 logits exist at once


def _exact_unmerged_gradient(hidden: Tensor, weight: Tensor, batch: Batch) -> Tensor:
    """The float64 gradient of the mean loss by the first sequence's (T, H) hidden states."""
    targets, *lengths = batch.select(torch.tensor([0])).on(hidden.device)
    states, weight = hidden[:, :1].double().requires_grad_(), weight.detach().double()

    def table_of(frames: Tensor) -> Tensor:
        return ctc.blank_and_tokens(F.linear(frames, weight).log_softmax(2), targets)

    parts = [checkpoint(table_of, part, use_reentrant=False) for part in states.split(EXACT_FRAMES)]
    loss = ctc.unmerged_table_loss(torch.cat(parts), *lengths) / (lengths[1] * hidden.shape[1])
    return torch.autograd.grad(loss, states)[0][:, 0]


def contest(case: Case, device: torch.device) -> Contest:
    batch = make_batch(case.shape)
    hidden, weight = make_projection(case, batch, device)
    weight.requires_grad_(case.backward)
    # Lengths on the host let a Projection skip padded frames.
    arguments = batch.with_host_lengths(device)
    reduction = "none" if case.job == "projection-unreduced" else "mean"
    merges = case.job != "projection-unmerged"
    loss = common.our_loss(case, "ctc_loss", "CTCLoss", reduction=reduction, merge_repeats=merges)
    peers: dict[str, Callable[..., Tensor]] = (
        {"torch": partial(F.ctc_loss, reduction=reduction)}
        if merges
        else {"torch": ctc.unmerged_ctc_loss, "spaced CTC": ctc.spaced_ctc_loss}
    )
    exact = (
        _exact_unmerged_gradient(hidden, weight, batch) if case.backward and not merges else None
    )

    def ours(states: Tensor) -> Tensor:
        return loss(coco_loss.Projection(states, weight), *arguments).mean()

    def peer(function: Callable[..., Tensor], states: Tensor) -> Tensor:
        log_probs = common.peer_log_probs(case, F.linear(states, weight))
        return function(log_probs, *arguments).mean()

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
        if exact is None:
            return {}
        first = common.swap_layout(case, result[1])[:, 0]
        return {"relative_gradient_error": ((first - exact).norm() / exact.norm()).item()}

    return Contest(
        hidden,
        [
            contender(OURS, common.as_called(case, ours)),
            *(contender(name, partial(peer, function)) for name, function in peers.items()),
        ],
        check,
        gradient_bytes=hidden.nbytes + weight.nbytes if case.backward else 0,
        matmul_size=hidden.numel() * len(weight),
    )
