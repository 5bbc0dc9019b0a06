"""The alignments that the losses choose, and greedy decoding. None of it is differentiable."""

from typing import NamedTuple

from torch import Tensor

from . import _ops
from ._arguments import Lengths, Projection, normalize
from ._options import Options


class Alignment(NamedTuple):
    """An infeasible sequence has a score of -inf, and -1 everywhere else."""

    labels: Tensor
    """(B, T): each frame's class; -1 on padded and unmatched frames."""
    target_index: Tensor
    """(B, T): each frame's position in the target; -1 there and on blanks."""
    score: Tensor
    """(B,): the alignment's log-probability."""


def _align(
    log_probs: Tensor | Projection,
    targets: Tensor | None,
    input_lengths: Lengths,
    target_lengths: Lengths,
    options: Options,
) -> Alignment:
    scores, labels, options, unbatched = normalize(
        log_probs, targets, input_lengths, target_lengths, options
    )
    parts = _ops.align(scores, labels, options)
    return Alignment(*[part[0] for part in parts]) if unbatched else Alignment(*parts)


def ctc_align(
    log_probs: Tensor | Projection,
    targets: Tensor,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    blank: int = 0,
    *,
    batch_first: bool = False,
    from_logits: bool = False,
) -> Alignment:
    """The most probable CTC path through each target: forced alignment."""
    options = Options("best_path", blank, batch_first, from_logits)
    return _align(log_probs, targets, input_lengths, target_lengths, options)


def oaxe_align(
    log_probs: Tensor | Projection,
    targets: Tensor,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    *,
    batch_first: bool = False,
    from_logits: bool = False,
) -> Alignment:
    """The matching of `oaxe_loss`: one frame for each token."""
    options = Options("oaxe", None, batch_first, from_logits)
    return _align(log_probs, targets, input_lengths, target_lengths, options)


def modified_oaxe_align(
    log_probs: Tensor | Projection,
    targets: Tensor,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    *,
    batch_first: bool = False,
    from_logits: bool = False,
) -> Alignment:
    """The spans of `modified_oaxe_loss`: one token for each frame."""
    options = Options("modified_oaxe", None, batch_first, from_logits)
    return _align(log_probs, targets, input_lengths, target_lengths, options)


def ctc_greedy_decode(
    log_probs: Tensor | Projection,
    input_lengths: Lengths = None,
    blank: int = 0,
    *,
    batch_first: bool = False,
    from_logits: bool = False,
) -> tuple[Tensor, Tensor]:
    """Each frame's best class, with repeats merged and blanks dropped.

    Returns the tokens, (B, T) and padded with -1, and their lengths, (B,). Logits decode alike, so
    `from_logits` changes nothing; it is here so that one set of options can serve every call.
    """
    options = Options("greedy", blank, batch_first, from_logits)
    tokens, lengths, _ = _align(log_probs, None, input_lengths, None, options)
    return tokens, lengths
