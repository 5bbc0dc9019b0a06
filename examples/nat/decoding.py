"""From source sentences to output sentences, in batches of like length."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from coco_loss import ctc_beam_decode, ctc_greedy_decode, dag_decode
from coco_loss.reorder.progress import progress_bar
from examples.nat.batches import BLANK, Sentence, group_by_length, pad, unpad
from examples.nat.model import Dag, Prediction, Transformer

Decoder = Callable[[Prediction, Tensor], list[Sentence]]  # the tensor holds the frame lengths

BATCH_TOKENS = 1024


def greedy_ctc(logits: Tensor, frame_lengths: Tensor, blank_penalty: float = 0) -> list[Sentence]:
    """Each frame's best class, with repeats merged and blanks dropped."""
    tokens, lengths = ctc_greedy_decode(
        logits, frame_lengths, BLANK, blank_penalty=blank_penalty, batch_first=True
    )
    return unpad(tokens, lengths)


def beam_ctc(logits: Tensor, frame_lengths: Tensor, **options: Any) -> list[Sentence]:
    """The best hypothesis of `ctc_beam_decode` with these options."""
    found = ctc_beam_decode(
        logits, frame_lengths, BLANK, batch_first=True, from_logits=True, **options
    )
    return unpad(found.tokens[:, 0], found.lengths[:, 0])


def without_blanks(rows: list[Sentence]) -> list[Sentence]:
    return [[token for token in row if token != BLANK] for row in rows]


def best_per_frame(
    logits: Tensor, frame_lengths: Tensor, blank_penalty: float = 0
) -> list[Sentence]:
    """Each frame's best class, with blanks (AXE's) dropped and repeats kept."""
    penalised = logits.clone()
    penalised[..., BLANK] -= blank_penalty
    return without_blanks(unpad(penalised.argmax(dim=-1), frame_lengths))


def dag_path(
    dag: Dag, frame_lengths: Tensor, blank_penalty: float = 0, method: str = "lookahead"
) -> list[Sentence]:
    """The tokens along a path. A frame that it skips is charged as CTC's blank frames are."""
    frames = torch.arange(dag.links.size(1), device=dag.links.device)
    links = dag.links - blank_penalty * (frames - frames[:, None] - 1)
    found = dag_decode(
        dag.logits, links, frame_lengths, method=method, batch_first=True, from_logits=True
    )
    return without_blanks(unpad(*found))


@torch.no_grad()
def translate_with_each(
    model: Transformer,
    sources: Sequence[Sentence],
    decoders: Sequence[Decoder],
    *,
    gold_lengths: Sequence[int] | None = None,
    progress: bool = False,
) -> list[list[Sentence]]:
    """Each decoder's outputs, from one pass of the model. An empty source gives an empty output."""
    model.eval()
    outputs: list[list[Sentence]] = [[[] for _ in sources] for _ in decoders]
    groups = group_by_length([len(source) for source in sources], BATCH_TOKENS)
    for group in progress_bar("translating", progress, groups, unit="batch"):
        indices = [index for index in group if sources[index]]
        if not indices:
            continue
        source, source_lengths = pad([sources[index] for index in indices], model.device)
        gold = torch.tensor([gold_lengths[index] for index in indices]) if gold_lengths else None
        frame_lengths = model.frame_lengths(source_lengths, gold)
        prediction = model(source, source_lengths, frame_lengths)[-1]
        for decode, decoded in zip(decoders, outputs, strict=True):
            for index, output in zip(indices, decode(prediction, frame_lengths), strict=True):
                decoded[index] = output
    return outputs


def translate(
    model: Transformer, sources: Sequence[Sentence], decode: Decoder = greedy_ctc, **options: Any
) -> list[Sentence]:
    return translate_with_each(model, sources, [decode], **options)[0]
