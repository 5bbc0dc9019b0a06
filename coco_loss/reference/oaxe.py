"""OAXE (Du et al. 2021): cross entropy under the best one-to-one map from tokens to frames."""

from torch import Tensor

from .alignment import Alignment, Path, batch_alignment, path_log_probs
from .assignment import match_rows
from .batch import Batch, Example, Lengths, Scores
from .objective import batch_loss


def best_matching(example: Example) -> Path | None:
    target = example.target
    frame_of = match_rows(-example.emissions(target).detach().numpy().T)
    if frame_of is None:
        return None
    path = [-1] * len(example.scores)
    for token in set(target):
        # Equal tokens take their frames from left to right.
        positions = [position for position, label in enumerate(target) if label == token]
        for position, frame in zip(positions, sorted(frame_of[positions]), strict=True):
            path[frame] = position
    return path


def sequence_oaxe(example: Example, min_prob: float) -> Tensor | None:
    path = best_matching(example)
    if path is None:
        return None
    terms = path_log_probs(example, path)
    return -terms[terms.exp() >= min_prob].sum()


def oaxe_loss(
    log_probs: Scores,
    targets: Tensor,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    *,
    reduction: str = "mean",
    zero_infinity: bool = False,
    min_prob: float = 0.0,
    mask: Tensor | None = None,
    batch_first: bool = False,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
) -> Tensor:
    batch = Batch(log_probs, targets, input_lengths, target_lengths, batch_first, from_logits, mask)
    return batch_loss(
        batch, lambda x: sequence_oaxe(x, min_prob), None, reduction, zero_infinity, label_smoothing
    )


def oaxe_align(
    log_probs: Scores,
    targets: Tensor,
    input_lengths: Lengths = None,
    target_lengths: Lengths = None,
    *,
    batch_first: bool = False,
    from_logits: bool = False,
) -> Alignment:
    batch = Batch(log_probs, targets, input_lengths, target_lengths, batch_first, from_logits)
    return batch_alignment(batch, best_matching)
