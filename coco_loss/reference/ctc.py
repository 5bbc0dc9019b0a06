"""CTC (Graves et al. 2006): the sum over, and the best of, the paths that collapse to a target.

The states are the target with a blank before, between and after its tokens. From one frame to the
next a path stays, steps one state on, or skips the blank between two different tokens.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..alignment import Spans
from .alignment import Alignment, Path, batch_alignment
from .batch import Batch, Example, Lengths, Scores
from .objective import batch_loss

# A finite stand-in for log 0, because the gradient of logsumexp over nothing but -inf is NaN.
LOG_ZERO = -1e300


def sweep(
    example: Example, blank: int, combine: Callable[[Tensor, int], Tensor]
) -> tuple[Tensor, list[Tensor]]:
    """The scores of the final states, and each frame's (3, states) scores of stay, step, skip."""
    states = [blank] + [label for token in example.target for label in (token, blank)]
    no_skip = torch.tensor([s < 2 or states[s] == states[s - 2] for s in range(len(states))])
    alpha = pad(example.scores[:0].sum()[None], (0, len(states) - 1), value=LOG_ZERO)
    history = []
    for emission in example.emissions(states).clamp(min=LOG_ZERO):
        shifted = pad(alpha, (2, 0), value=LOG_ZERO)
        moves = torch.stack([alpha, shifted[1:-1], shifted[:-2].masked_fill(no_skip, LOG_ZERO)])
        history.append(moves)
        alpha = combine(moves, 0) + emission
    return alpha[-2:], history


def sequence_ctc(example: Example, blank: int) -> Tensor | None:
    log_likelihood = sweep(example, blank, torch.logsumexp)[0].logsumexp(0)
    return -log_likelihood if log_likelihood > LOG_ZERO / 2 else None


def best_path(example: Example, blank: int) -> Path | None:
    final, history = sweep(example, blank, torch.amax)
    if final.max() <= LOG_ZERO / 2:
        return None
    state = 2 * len(example.target) - int(final.flip(0).argmax())
    path = []
    for moves in reversed(history):
        path.append(state // 2 if state % 2 else -1)
        state -= int(moves[:, state].argmax())
    return path[::-1]


def ctc_loss(
    log_probs: Scores,
    targets: Tensor,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
    *,
    wildcard: int | None = None,
    batch_first: bool = False,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
) -> Tensor:
    batch = Batch(
        log_probs,
        targets,
        input_lengths,
        target_lengths,
        batch_first,
        from_logits,
        wildcard=wildcard,
    )
    return batch_loss(
        batch, lambda x: sequence_ctc(x, blank), blank, reduction, zero_infinity, label_smoothing
    )


def ctc_align(
    log_probs: Scores,
    targets: Tensor,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    blank: int = 0,
    *,
    wildcard: int | None = None,
    batch_first: bool = False,
    from_logits: bool = False,
) -> Alignment:
    batch = Batch(
        log_probs,
        targets,
        input_lengths,
        target_lengths,
        batch_first,
        from_logits,
        wildcard=wildcard,
    )
    return batch_alignment(batch, lambda example: best_path(example, blank), blank)


def ctc_token_spans(
    log_probs: Scores,
    targets: Tensor,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    blank: int = 0,
    *,
    wildcard: int | None = None,
    batch_first: bool = False,
    from_logits: bool = False,
) -> Spans:
    arguments = log_probs, targets, input_lengths, target_lengths
    batch = Batch(*arguments, batch_first, from_logits, wildcard=wildcard)
    path = ctc_align(
        *arguments, blank, wildcard=wildcard, batch_first=batch_first, from_logits=from_logits
    )[1]
    longest = max((len(example.target) for example in batch.examples), default=0)
    is_padded = targets.dim() == 2 or path.dim() == 1 or target_lengths is None
    shape = len(batch.examples), targets.shape[-1] if is_padded else longest
    start, end = torch.full(shape, -1), torch.full(shape, -1)
    confidence = torch.zeros(shape, dtype=torch.float64)
    for b, (example, positions) in enumerate(
        zip(batch.examples, torch.atleast_2d(path.cpu()), strict=True)
    ):
        for token in positions[positions >= 0].unique().tolist():
            frames = (positions == token).nonzero()[:, 0]
            start[b, token], end[b, token] = frames[0], frames[-1] + 1
            confidence[b, token] = (
                example.emissions([example.target[token]])[frames].detach().exp().mean()
            )
    return Spans(*map(batch.result, (start, end, confidence)))
