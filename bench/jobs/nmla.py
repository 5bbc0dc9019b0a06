"""NMLA from logits: alone, and mixed with CTC as it is trained."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from bench import agreement
from bench.cases import Case
from bench.contest import OURS, Contender, Contest, Disagreement
from bench.inputs import Batch, make_batch, make_logits
from bench.jobs import common
from bench.peers import nmla
from coco_loss import reference

CTC_WEIGHTS = {"nmla": 0.0, "nmla-ctc": 0.1}


def _checker(
    case: Case, batch: Batch, logits: Tensor
) -> Callable[[Contender, Any, Any], dict[str, float]]:
    """Every loss must be the first peer's, and our first sequence's gradient the float64 one."""
    if case.backward:
        leaf = logits[:, :1].to("cpu", torch.float64).requires_grad_()
        first = batch.select(torch.tensor([0])).on(leaf.device)
        loss = reference.nmla_loss(leaf, *first, ctc_weight=CTC_WEIGHTS[case.job], from_logits=True)
        exact = torch.autograd.grad(loss / case.shape.batch, leaf)[0]
        # The gradient may be tiny throughout. Its terms are of the size of F1, and round as that.
        limits = torch.finfo(logits.dtype)
        tolerance = (agreement.GRADIENT_TOLERANCE + limits.eps) * exact.abs().max().item()
        tolerance += 1e-6 * max(1 - loss.item(), 0) / case.shape.batch + limits.tiny * limits.eps

    def check(contender: Contender, result: Any, expected: Any) -> dict[str, float]:
        agreement.require_close("the loss", result[0], expected[0], agreement.VALUE_TOLERANCE)
        if case.backward and not contender.is_peer:
            gradient = common.swap_layout(case, result[1])[:, :1].to("cpu", torch.float64)
            if not (error := (gradient - exact).abs().max().item()) <= tolerance:
                raise Disagreement(f"the gradient is off by {error:.2g}, more than {tolerance:.2g}")
        return {}

    return check


def contest(case: Case, device: torch.device) -> Contest:
    batch, logits, weight = make_batch(case.shape), make_logits(case, device), CTC_WEIGHTS[case.job]
    on_device, for_ctc = batch.on(device), batch.with_host_lengths(device)
    ours = common.our_loss(case, "nmla_loss", "NMLALoss", ctc_weight=weight, from_logits=True)

    def mixed(loss: Tensor, log_probs: Tensor) -> Tensor:
        return (1 - weight) * loss + weight * F.ctc_loss(log_probs, *for_ctc)

    def plain(leaf: Tensor) -> Tensor:
        if weight:
            log_probs = common.peer_log_probs(case, leaf)
            return mixed(nmla.nmla_loss(log_probs.exp(), *on_device), log_probs)
        probabilities = leaf.softmax(2, torch.promote_types(leaf.dtype, torch.float32))
        return nmla.nmla_loss(common.swap_layout(case, probabilities), *on_device)

    def by_hand(leaf: Tensor) -> Tensor:
        loss = nmla.nmla_from_logits(leaf, *on_device, batch_first=common.is_batch_first(case))
        return mixed(loss, common.peer_log_probs(case, leaf)) if weight else loss

    def contender(name: str, loss_of: Callable[[Tensor], Tensor]) -> Contender:
        return Contender(name, common.training_step(case, loss_of), partial(common.as_leaf, case))

    contenders = [
        contender(OURS, common.as_called(case, lambda leaf: ours(leaf, *on_device))),
        contender("torch", plain),
        contender("torch by hand", by_hand),
        common.floor(case.backward),
    ]
    return Contest(
        logits,
        contenders,
        _checker(case, batch, logits),
        gradient_bytes=logits.nbytes if case.backward else 0,
    )
