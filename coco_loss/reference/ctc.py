"""CTC (Graves et al. 2006): the sum over, and the best of, the paths that collapse to a target.

The states are the target with a blank before, between and after its tokens. From one frame to the
next a path stays, steps one state on, or skips the blank between two different tokens.

Without merging, state s stands for having emitted s tokens. A path stays there by emitting the
blank, or steps on by emitting the next token.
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


def sweep_without_merging(
    example: Example, blank: int, combine: Callable[[Tensor, int], Tensor]
) -> tuple[Tensor, list[Tensor]]:
    """The score of the final state, and each frame's (2, states) scores of stay and step."""
    alpha = pad(example.scores[:0].sum()[None], (0, len(example.target)), value=LOG_ZERO)
    history = []
    for emission in example.emissions([blank, *example.target]).clamp(min=LOG_ZERO):
        step = pad(alpha[:-1] + emission[1:], (1, 0), value=LOG_ZERO)
        history.append(torch.stack([alpha + emission[0], step]))
        alpha = combine(history[-1], 0)
    return alpha[-1:], history


def sequence_ctc(example: Example, blank: int, merge_repeats: bool = True) -> Tensor | None:
    chosen = sweep if merge_repeats else sweep_without_merging
    log_likelihood = chosen(example, blank, torch.logsumexp)[0].logsumexp(0)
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


def best_path_without_merging(example: Example, blank: int) -> Path | None:
    final, history = sweep_without_merging(example, blank, torch.amax)
    if final <= LOG_ZERO / 2:
        return None
    state = len(example.target)
    path = []
    for moves in reversed(history):
        steps = int(moves[:, state].argmax())
        state -= steps
        path.append(state if steps else -1)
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
    merge_repeats: bool = True,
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
        batch,
        lambda example: sequence_ctc(example, blank, merge_repeats),
        blank,
        reduction,
        zero_infinity,
        label_smoothing,
    )


def ctc_align(
    log_probs: Scores,
    targets: Tensor,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    blank: int = 0,
    *,
    merge_repeats: bool = True,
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
    find_path = best_path if merge_repeats else best_path_without_merging
    return batch_alignment(batch, lambda example: find_path(example, blank), blank)


def ctc_token_spans(
    log_probs: Scores,
    targets: Tensor,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    blank: int = 0,
    *,
    merge_repeats: bool = True,
    wildcard: int | None = None,
    batch_first: bool = False,
    from_logits: bool = False,
) -> Spans:
    arguments = log_probs, targets, input_lengths, target_lengths
    batch = Batch(*arguments, batch_first, from_logits, wildcard=wildcard)
    path = ctc_align(
        *arguments,
        blank,
        merge_repeats=merge_repeats,
        wildcard=wildcard,
        batch_first=batch_first,
        from_logits=from_logits,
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
