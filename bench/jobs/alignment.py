"""The three aligners from logits."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import coco_loss
from bench import agreement
from bench.cases import Case
from bench.contest import OURS, Contender, Contest
from bench.inputs import make_batch, make_logits
from bench.jobs import common
from bench.peers import best_path, matching
from bench.peers.common import label_scores, optional_module

ALIGNERS = ("ctc-align", "oaxe-align", "modified-oaxe-align")


def _peers(job: str, device: torch.device) -> dict[str, Callable[..., tuple[Tensor, Tensor]]]:
    if job != "ctc-align":
        align = partial(matching.oaxe_align, spans=job == "modified-oaxe-align")
        return {
            name: partial(align, match=match) for name, match in common.matchers(device).items()
        }
    if optional_module("torchaudio"):
        return {"torch": best_path.viterbi, "torchaudio": best_path.torchaudio_align}
    return {"torch": best_path.viterbi}


def contest(case: Case, device: torch.device) -> Contest:
    batch, logits = make_batch(case.shape), make_logits(case, device)
    on_device, for_peers = batch.on(device), batch.with_host_lengths(device)
    align = getattr(coco_loss, case.job.replace("-", "_"))
    batch_first = common.is_batch_first(case)
    prepare = partial(common.swap_layout, case)
    tied_value = case.job == "modified-oaxe-align"
    tolerance = agreement.TIED_VALUE_TOLERANCE if tied_value else agreement.VALUE_TOLERANCE

    def ours(scores: Tensor) -> tuple[Tensor, Tensor]:
        alignment = align(scores, *on_device, batch_first=batch_first, from_logits=True)
        return alignment.labels, alignment.score

    def peer(call: Callable[..., Any], scores: Tensor) -> tuple[Tensor, Tensor]:
        return call(common.peer_log_probs(case, scores), *for_peers)

    def check(contender: Contender, result: Any, expected: Any) -> dict[str, float]:
        """Labels may differ under ties, but must earn the best score."""
        labels, score = result
        agreement.require_close("the score", score, expected[1], tolerance)
        if not contender.is_peer:
            earned = label_scores(common.log_softmax(logits), labels.long()).sum(1)
            agreement.require_close("the labels' score", earned, score, agreement.VALUE_TOLERANCE)
        return {}

    peers = _peers(case.job, device)
    contenders = [
        Contender(OURS, common.as_called(case, ours), prepare),
        *(Contender(name, partial(peer, call), prepare) for name, call in peers.items()),
        common.floor(backward=False),
    ]
    return Contest(logits, contenders, check)
