"""The losses from logits, each checked against its peer in float64."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from bench import agreement
from bench.cases import Case
from bench.contest import IMPORT_SWAP, OURS, Contender, Contest
from bench.inputs import Batch, make_batch, make_logits, seeded
from bench.jobs import common
from bench.peers import axe, ctc, matching
from bench.peers.common import optional_module, within

# The float64 gradient is taken for as many sequences as fit in this many logits and table cells.
EXACT_ELEMENTS = 2**21


@dataclass(frozen=True)
class Loss:
    function: str
    module: str
    peer: Callable[..., Tensor]
    options: dict[str, float] = field(default_factory=dict)
    our_options: dict[str, bool] = field(default_factory=dict)
    other_peers: dict[str, Callable[..., Tensor]] = field(default_factory=dict)
    matches: bool = False
    # What can differ between two equally good alignments.
    tied_gradient: bool = True
    tied_value: bool = False


_OAXE = Loss("oaxe_loss", "OAXELoss", matching.oaxe_loss, matches=True)
_CTC = Loss("ctc_loss", "CTCLoss", F.ctc_loss, tied_gradient=False)
LOSSES = {
    "ctc": _CTC,
    "coco": Loss("coco_loss", "CoCOLoss", matching.coco_loss, matches=True, tied_value=True),
    "oaxe": _OAXE,
    "modified-oaxe": Loss(
        "modified_oaxe_loss",
        "ModifiedOAXELoss",
        partial(matching.oaxe_loss, spans=True),
        matches=True,
        tied_value=True,
    ),
    "axe": Loss("axe_loss", "AXELoss", axe.axe_loss),
    "ctc-smoothed": replace(_CTC, peer=ctc.smoothed_ctc_loss, options={"label_smoothing": 0.1}),
    "ctc-unmerged": replace(
        _CTC,
        peer=ctc.unmerged_ctc_loss,
        our_options={"merge_repeats": False},
        other_peers={"spaced CTC": ctc.spaced_ctc_loss},
    ),
    "oaxe-min-prob": replace(_OAXE, options={"min_prob": 0.0648}, tied_value=True),
    "oaxe-mask": replace(_OAXE, peer=matching.masked_oaxe_loss),
}


def _masked_batch(case: Case) -> tuple[Batch, Tensor]:
    """As in CMLM training: a frame a token, and a random share of each sentence masked."""
    batch = make_batch(case.shape)
    generator = seeded(5)
    share = torch.rand(case.shape.batch, 1, generator=generator)
    mask = torch.rand(batch.targets.shape, generator=generator) < share
    mask[:, 0] = True
    mask &= within(batch.target_lengths, case.shape.tokens, mask.device)
    return replace(batch, input_lengths=batch.target_lengths), mask


def _cudnn_peers(case: Case, batch: Batch, logits: Tensor) -> list[Contender]:
    arguments = ctc.cudnn_arguments(case.shape.frames, batch.targets, batch.target_lengths)
    if not (
        logits.is_cuda and torch._use_cudnn_ctc_loss(common.log_softmax(logits), *arguments, 0)
    ):
        return []

    def prepare(data: Tensor) -> Tensor:
        return ctc.blank_padding(data, batch.input_lengths).requires_grad_(case.backward)

    step = common.training_step(case, lambda leaf: F.ctc_loss(common.log_softmax(leaf), *arguments))
    return [Contender("cudnn", step, prepare)]


def _optax_peers(case: Case, batch: Batch, device: torch.device) -> list[Contender]:
    if not (optional_module("optax") and ctc.jax_runs_on(device)):
        return []

    def prepare(data: Tensor) -> Any:
        return ctc.to_jax(data.transpose(0, 1))

    step = ctc.optax_ctc(case.shape.frames, *batch.with_host_lengths(device), case.backward)
    return [Contender("optax", step, prepare, own_threads=True, torch_memory=False)]


def _checker(
    case: Case, batch: Batch, logits: Tensor, per_call: dict[str, Tensor]
) -> Callable[[Contender, Any, Any], dict[str, float]]:
    """Every loss must be the first peer's, and our gradient the float64 one on some sequences.

    The peers' gradient errors are recorded but not judged: in float32 torch's is inexact on long
    inputs, and it is still what its users run.
    """
    loss, (size, frames, tokens, classes) = LOSSES[case.job], case.shape
    count = min(size, max(1, EXACT_ELEMENTS // (frames * max(classes, tokens))))
    rows = torch.linspace(0, size - 1, count).long()
    sample = batch.select(rows)
    sample_options = {name: value[rows].cpu() for name, value in per_call.items()}
    token_counts = sample_options["mask"].sum(1) if per_call else sample.target_lengths
    if case.backward:
        leaf = logits[:, rows].to("cpu", torch.float64).requires_grad_()
        arguments = sample.on(leaf.device)
        value = loss.peer(leaf.log_softmax(2), *arguments, **loss.options, **sample_options)
        exact = torch.autograd.grad(value, leaf)[0] * count * token_counts[:, None]

    def check(contender: Contender, result: Any, expected: Any) -> dict[str, float]:
        value, *gradients = map(torch.from_dlpack, result)
        tolerance = agreement.TIED_VALUE_TOLERANCE if loss.tied_value else agreement.VALUE_TOLERANCE
        agreement.require_close("the loss", value, expected[0], tolerance)
        if not case.backward:
            return {}
        batch_first = {"optax": True, "cudnn": False}.get(
            contender.name, common.is_batch_first(case)
        )
        gradient = gradients[0].transpose(0, 1) if batch_first else gradients[0]
        gradient = gradient[:, rows].to("cpu", torch.float64) * size * token_counts[:, None]
        if not contender.is_peer:
            agreement.require_gradient(gradient, exact, logits.dtype, loss.tied_gradient)
        return {"gradient_error": (gradient - exact).abs().max().item()}

    return check


def contest(case: Case, device: torch.device) -> Contest:
    loss = LOSSES[case.job]
    if case.job == "oaxe-mask":
        case = replace(case, shape=case.shape._replace(frames=case.shape.tokens))
        batch, mask = _masked_batch(case)
        per_call = {"mask": mask.to(device)}
    else:
        batch, per_call = make_batch(case.shape), {}
    logits = make_logits(case, device)
    on_device, for_peers = batch.on(device), batch.with_host_lengths(device)

    def contender(name: str, loss_of: Callable[[Tensor], Tensor]) -> Contender:
        return Contender(name, common.training_step(case, loss_of), partial(common.as_leaf, case))

    def peer(
        name: str, function: Callable[..., Tensor] = loss.peer, **solver: matching.Matcher
    ) -> Contender:
        call = partial(function, **loss.options, **per_call, **solver)
        return contender(name, lambda leaf: call(common.peer_log_probs(case, leaf), *for_peers))

    ours = partial(
        common.our_loss, case, loss.function, loss.module, **loss.options, **loss.our_options
    )
    fused, swapped = ours(from_logits=True), ours()
    calls = {OURS: lambda leaf: fused(leaf, *on_device, **per_call)}
    if case.job in ("ctc", "coco"):
        calls[IMPORT_SWAP] = lambda leaf: swapped(common.log_softmax(leaf), *on_device)
    contenders = [contender(name, common.as_called(case, call)) for name, call in calls.items()]
    if loss.matches:
        contenders += [peer(name, match=match) for name, match in common.matchers(device).items()]
    else:
        contenders.append(peer("torch"))
    contenders += [peer(name, function) for name, function in loss.other_peers.items()]
    if case.job == "ctc":
        contenders += _cudnn_peers(case, batch, logits) + _optax_peers(case, batch, device)
    return Contest(
        logits,
        [*contenders, common.floor(case.backward)],
        _checker(case, batch, logits, per_call),
        gradient_bytes=logits.nbytes if case.backward else 0,
    )
