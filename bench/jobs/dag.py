"""The DAG's loss with both gradients, its aligner, and its two decoders, from logits."""

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any

import torch
from torch import Tensor

import coco_loss
from bench import agreement
from bench.cases import Case
from bench.contest import OURS, Contender, Contest
from bench.inputs import NOISE, PEAK, Batch, make_batch, make_logits, predicted_labels, seeded
from bench.jobs import common
from bench.peers import dag, decoding, gather
from bench.peers.common import mean_per_token, within

DECODERS = {"dag-lookahead": dag.lookahead, "dag-viterbi": dag.viterbi}


def make_links(case: Case, batch: Batch, device: torch.device) -> Tensor:
    """Normalised over later frames. A peaked model's lead to the next frame that has a token."""
    size, frames = case.shape.batch, case.shape.frames
    links = torch.empty(size, frames, frames, device=device)
    links.normal_(0, NOISE[case.logits], generator=seeded(7, device))
    steps = torch.arange(frames, device=device)
    is_read = (steps[:, None] < steps) & within(batch.input_lengths, frames, device)[:, None]
    if case.logits == "peaked":
        has_token = is_read & (predicted_labels(case.shape, batch).T > 0).to(device)[:, None]
        links += PEAK * (has_token & (has_token.cumsum(2) == 1))
    links = links.masked_fill_(~is_read, -inf).log_softmax(2).masked_fill_(~is_read, -inf)
    return links.to(getattr(torch, case.dtype))


def _inputs(case: Case, device: torch.device) -> tuple[Tensor, Tensor, tuple[Tensor, ...]]:
    batch = make_batch(case.shape)
    # A path has a token on its first frame and another on its last.
    batch.target_lengths.clamp_min_(batch.input_lengths.clamp_max(min(2, case.shape.tokens)))
    return make_logits(case, device), make_links(case, batch, device), batch.on(device)


def _table(case: Case, logits: Tensor, labels: tuple[Tensor, ...]) -> Tensor:
    return gather.gather_from_logits(logits, labels[0], labels[1], common.is_batch_first(case))


def loss_contest(case: Case, device: torch.device) -> Contest:
    logits, links, labels = _inputs(case, device)
    links.requires_grad_(case.backward)
    ours = common.our_loss(case, "dag_loss", "DAGLoss", from_logits=True)

    def peer(losses_of: Callable[..., Tensor], leaf: Tensor) -> Tensor:
        return mean_per_token(losses_of(_table(case, leaf, labels), links, *labels[1:]), labels[2])

    def check(contender: Contender, result: Any, expected: Any) -> dict[str, float]:
        agreement.require_close("the loss", result[0], expected[0], agreement.VALUE_TOLERANCE)
        tolerance = agreement.GRADIENT_TOLERANCE + 2 * torch.finfo(logits.dtype).eps
        for name, actual, wanted in zip(
            ("scores", "links"), result[1:], expected[1:], strict=False
        ):
            agreement.require_similar(f"the gradient of the {name}", actual, wanted, tolerance)
        return {}

    calls: dict[str, Callable[[Tensor], Tensor]] = {
        OURS: common.as_called(case, lambda leaf: ours(leaf, links, *labels)),
        "torch": partial(peer, dag.log_space_losses),
        "torch by hand": partial(peer, dag.scaled_losses),
    }
    contenders = [
        Contender(name, common.training_step(case, call, links), partial(common.as_leaf, case))
        for name, call in calls.items()
    ]
    gradient_bytes = logits.nbytes + links.nbytes if case.backward else 0
    return Contest(logits, [*contenders, common.floor(case.backward)], check, gradient_bytes)


def _search_contest(
    case: Case,
    logits: Tensor,
    ours: Callable[[Tensor], Any],
    peer: Callable[[Tensor], Any],
    check: Callable[[Contender, Any, Any], dict[str, float]],
) -> Contest:
    calls = {OURS: common.as_called(case, ours), "torch": peer}
    prepare = partial(common.swap_layout, case)
    contenders = [Contender(name, call, prepare) for name, call in calls.items()]
    return Contest(logits, [*contenders, common.floor(backward=False)], check)


def align_contest(case: Case, device: torch.device) -> Contest:
    logits, links, labels = _inputs(case, device)
    options: dict[str, Any] = {"batch_first": common.is_batch_first(case), "from_logits": True}

    def check(contender: Contender, result: Any, expected: Any) -> dict[str, float]:
        agreement.require_close("the score", result[1], expected[1], agreement.VALUE_TOLERANCE)
        agreement.require_few_differ("the path", result[0] != expected[0], expected[0] >= 0, True)
        return {}

    return _search_contest(
        case,
        logits,
        lambda scores: coco_loss.dag_align(scores, links, *labels, **options)[1:],
        lambda scores: dag.align(_table(case, scores, labels), links, *labels[1:]),
        check,
    )


def decoding_contest(case: Case, device: torch.device) -> Contest:
    logits, links, (_, lengths, _) = _inputs(case, device)
    method, batch_first = case.job.removeprefix("dag-"), common.is_batch_first(case)

    def ours(scores: Tensor) -> tuple[Tensor, Tensor]:
        return coco_loss.dag_decode(
            scores, links, lengths, method=method, batch_first=batch_first, from_logits=True
        )

    def peer(scores: Tensor) -> tuple[Tensor, Tensor]:
        best, classes = common.peer_log_probs(case, scores).max(2)
        path = DECODERS[case.job](best.T, links, lengths)
        # Counted from 1, no class is the blank.
        tokens, counts = decoding.collapse(classes.T.gather(1, path) + 1, lengths)
        return (tokens - 1).clamp_min(-1), counts

    def check(contender: Contender, result: Any, expected: Any) -> dict[str, float]:
        """Rounding may settle a near tie, and then the rest of that sequence differs."""
        differs = (result[0] != expected[0]).any(1)
        agreement.require_few_differ("the output", differs, expected[1] > 0, True)
        return {}

    return _search_contest(case, logits, ours, peer, check)
