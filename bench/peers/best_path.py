"""CTC's best path. Both peers give labels (B, T), -1 on padding, and their total score (B,)."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from bench.peers.common import gather_classes, within

# States 0 and 1 can never be reached: they let every real state look two states back.
FIRST_STATE = 2


def _backtrace(
    best: np.ndarray, skip_penalty: np.ndarray, input_lengths: np.ndarray, last_blank: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """States (T, B) and scores (B,). On small arrays numpy's calls cost less than torch's."""
    frames, batch, _ = best.shape
    rows = np.arange(batch)
    ends = best[input_lengths[:, None] - 1, rows[:, None], last_blank[:, None] - np.arange(2)]
    state = last_blank - ends.argmax(1)
    states = np.empty((frames, batch), np.int64)
    steps_back, column = np.arange(3), rows[:, None]
    moving = np.arange(frames)[:, None] < input_lengths
    for frame in range(frames - 1, 0, -1):
        states[frame] = state
        sources = best[frame - 1][column, state[:, None] - steps_back]
        sources[:, 2] += skip_penalty[rows, state]
        state = state - sources.argmax(1) * moving[frame]
    states[0] = state
    return states, ends.max(1)


def viterbi(
    log_probs: Tensor, targets: Tensor, input_lengths: Tensor, target_lengths: Tensor
) -> tuple[Tensor, Tensor]:
    batch, tokens = targets.shape
    classes = targets.new_zeros(batch, FIRST_STATE + 2 * tokens + 1)
    classes[:, FIRST_STATE + 1 :: 2] = targets
    may_skip = F.pad(classes[:, 2:] != classes[:, :-2], (2, 0))
    skip_penalty = may_skip.to(log_probs.dtype).log()

    best = gather_classes(log_probs, classes[:, None]).transpose(0, 1).contiguous()
    best[..., :FIRST_STATE] = -torch.inf
    best[0, :, FIRST_STATE + 2 :] = -torch.inf
    stay, step, skip = best[..., 2:].unbind(), best[..., 1:-1].unbind(), best[..., :-2].unbind()
    penalty, source = skip_penalty[:, 2:], torch.empty_like(stay[0])
    for frame in range(len(best) - 1):
        torch.add(skip[frame], penalty, out=source)
        torch.maximum(source, step[frame], out=source)
        torch.maximum(source, stay[frame], out=source)
        stay[frame + 1].add_(source)

    tables = (best, skip_penalty, input_lengths, FIRST_STATE + 2 * target_lengths)
    states, scores = _backtrace(*(table.cpu().numpy() for table in tables))
    labels = classes.gather(1, torch.from_numpy(states.T).to(best.device))
    return labels.where(within(input_lengths, len(best), best.device), -1), torch.from_numpy(scores)


def torchaudio_align(
    log_probs: Tensor, targets: Tensor, input_lengths: Tensor, target_lengths: Tensor
) -> tuple[Tensor, Tensor]:
    """`forced_align` takes one contiguous sequence at a time."""
    from torchaudio.functional import forced_align

    labels, scores = [], []
    lengths = zip(input_lengths.tolist(), target_lengths.tolist(), strict=True)
    for b, (frames, tokens) in enumerate(lengths):
        sequence = log_probs[None, :frames, b].contiguous()
        path, frame_scores = forced_align(sequence, targets[None, b, :tokens])
        labels.append(path[0])
        scores.append(frame_scores.sum())
    return pad_sequence(labels, batch_first=True, padding_value=-1), torch.stack(scores)
