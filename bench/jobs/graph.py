"""`ctc_graph_loss` on a chain, on lattices and on several references, batched beforehand."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from bench import agreement, graphs
from bench.cases import Case
from bench.contest import OURS, Contender, Contest
from bench.inputs import make_batch, make_logits
from bench.jobs import common
from bench.peers.graph import graph_ctc_losses, pad_graphs
from coco_loss import TargetGraph

# The graphs, and each peer's sum of the sequences' losses from logits.
Entry = tuple[list[TargetGraph], dict[str, Callable[[Tensor], Tensor]]]


def _our_ctc(case: Case) -> Callable[..., Tensor]:
    return common.our_loss(case, "ctc_loss", "CTCLoss", reduction="none", from_logits=True)


def _chain(case: Case, device: torch.device) -> Entry:
    arguments, ctc = make_batch(case.shape).on(device), _our_ctc(case)
    peers = {"ctc_loss": lambda leaf: ctc(leaf, *arguments).sum()}
    return graphs.make_graphs("chain", case.shape), peers


def _lattice(case: Case, device: torch.device) -> Entry:
    lattices = graphs.make_graphs("lattice", case.shape)
    arguments = pad_graphs(lattices, device), make_batch(case.shape).input_lengths.to(device)

    def recurrence(leaf: Tensor) -> Tensor:
        return graph_ctc_losses(common.peer_log_probs(case, leaf), *arguments).sum()

    return lattices, {"torch": recurrence}


def _references(case: Case, device: torch.device) -> Entry:
    references, batch = graphs.make_references(case.shape), make_batch(case.shape)
    each = [
        pad_sequence(list(map(torch.tensor, rows)), batch_first=True).to(device)
        for rows in zip(*references, strict=True)
    ]

    def any_of(ctc: Callable[..., Tensor], scores: Tensor, *lengths: Tensor) -> Tensor:
        return (
            -torch.stack([-ctc(scores, targets, *lengths) for targets in each]).logsumexp(0).sum()
        )

    ours, on_device = _our_ctc(case), batch.on(device)[1:]
    torchs, on_host = partial(F.ctc_loss, reduction="none"), batch.with_host_lengths(device)[1:]
    peers = {
        f"{graphs.REFERENCES} ctc_loss": lambda leaf: any_of(ours, leaf, *on_device),
        "torch": lambda leaf: any_of(torchs, common.peer_log_probs(case, leaf), *on_host),
    }
    return list(map(TargetGraph.from_alternatives, references)), peers


ENTRIES = {"graph-chain": _chain, "graph-lattice": _lattice, "graph-references": _references}


def contest(case: Case, device: torch.device) -> Contest:
    listed, peers = ENTRIES[case.job](case, device)
    logits, batch = make_logits(case, device), TargetGraph.batch(listed).to(device)
    lengths = make_batch(case.shape).input_lengths.to(device)
    loss = common.our_loss(
        case, "ctc_graph_loss", "CTCGraphLoss", reduction="sum", from_logits=True
    )
    calls = {OURS: common.as_called(case, lambda leaf: loss(leaf, batch, lengths)), **peers}

    def check(contender: Contender, result: Any, expected: Any) -> dict[str, float]:
        agreement.require_close("the loss", result[0], expected[0], agreement.VALUE_TOLERANCE)
        if case.backward:
            # Logarithms in float32, as the peers keep, lose accuracy as the loss grows.
            drift = 1e-6 * abs(expected[0].item()) / case.shape.batch
            tolerance = agreement.GRADIENT_TOLERANCE + 4 * torch.finfo(logits.dtype).eps + drift
            error = (result[1] - expected[1]).abs_().max()
            agreement.require_close("the gradient", error, 0 * error, tolerance)
        return {}

    contenders = [
        Contender(name, common.training_step(case, call), partial(common.as_leaf, case))
        for name, call in calls.items()
    ]
    contenders.append(common.floor(case.backward))
    return Contest(logits, contenders, check, gradient_bytes=logits.nbytes if case.backward else 0)
