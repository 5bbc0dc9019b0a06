"""What CoCO's two terms make of a model that has been trained under CTC."""

import itertools
from typing import NamedTuple

import torch

from coco_loss import coco_terms, modified_oaxe_align
from examples.nat.batches import collate, shuffled_epochs, unpad
from examples.nat.losses import RAW_LOGITS
from examples.translator.run import Run, Text

BATCHES = 50


class Switch(NamedTuple):
    balance: float  # the ctc_weight at which the two weighted terms are equal
    shortened: float  # the share of pairs whose modified OAXE labels collapse to too few tokens


@torch.no_grad()
def measure_switch(run: Run, text: Text, device: torch.device) -> Switch:
    model = run.model(device).eval()
    stream = shuffled_epochs(run.pairs(text)[0], run.settings.batch_tokens, run.settings.seed)
    terms, shortened = torch.zeros(2, device=device), []
    for pairs in itertools.islice(stream, BATCHES):
        batch = collate(pairs, device)
        frames = model.frame_lengths(batch.source_lengths, None)
        logits = model(batch.source, batch.source_lengths, frames)[-1]
        problem = logits, batch.target, frames, batch.target_lengths
        terms += torch.stack(coco_terms(*problem, **RAW_LOGITS)).sum(dim=1)
        labels = unpad(modified_oaxe_align(*problem, **RAW_LOGITS).labels, frames)
        for row, pair in zip(labels, pairs, strict=True):
            shortened.append(len(list(itertools.groupby(row))) < len(pair.target))
    ctc, oaxe = terms.tolist()
    return Switch(round(oaxe / (ctc + oaxe), 2), sum(shortened) / len(shortened))
