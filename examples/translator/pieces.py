"""Prints target-language text in a run's subword pieces, to build an n-gram model from."""

import argparse
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import torch

from coco_loss import TargetGraph, ctc_graph_align
from examples.nat import command
from examples.nat.batches import BLANK, collate, group_by_length
from examples.nat.decoding import BATCH_TOKENS
from examples.nat.losses import RAW_LOGITS
from examples.translator.run import Run, Text
from examples.translator.segmentations import Segmentations
from examples.translator.text import read_lines, read_parallel
from examples.translator.vocabulary import load_vocabulary


@torch.no_grad()
def own_pieces(run: Run, text: Text, device: torch.device) -> list[str]:
    """The trainable targets, each cut along the model's best path through its lattice."""
    model, pieces = run.model(device).eval(), run.target_pieces
    lattice = Segmentations(pieces)
    pairs, _ = run.pairs(text)
    lines = [""] * len(pairs)
    for group in group_by_length([len(pair.source) for pair in pairs], BATCH_TOKENS):
        batch = collate([pairs[index] for index in group], device)
        frames = model.frame_lengths(batch.source_lengths, None)
        logits = model(batch.source, batch.source_lengths, frames)[-1]
        graphs = TargetGraph.batch([lattice(pairs[index]) for index in group]).to(device)
        paths = ctc_graph_align(logits, graphs, frames, **RAW_LOGITS).labels.tolist()
        for index, path in zip(group, paths, strict=True):
            labels = (label for label, _ in groupby(path) if label not in (BLANK, -1))
            lines[index] = " ".join(pieces[label] for label in labels)
    return lines


def usual_pieces(run: Run, lines: list[str]) -> list[str]:
    sentences = load_vocabulary(run.target_vocabulary).encode(lines, out_type=str)
    # A model would learn from a blank line that a sentence can be empty.
    return [" ".join(pieces) for pieces in sentences if pieces]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m examples.translator.pieces", description=__doc__)
    parser.add_argument("run", type=Path, help="the training run's folder")
    parser.add_argument("text", type=Path)
    parser.add_argument(
        "--source", type=Path, help="the text's source: cut as a --loss lattice model prefers to"
    )
    command.add_device_option(parser)
    args = parser.parse_args(argv)
    run = Run.load(args.run)
    if args.source and run.settings.loss != "lattice":
        raise ValueError("--source needs a run that was trained with --loss lattice")
    if args.source:
        command.print_utf8(own_pieces(run, read_parallel(args.source, args.text), args.device))
    else:
        command.print_utf8(usual_pieces(run, read_lines(args.text)))


if __name__ == "__main__":
    command.run(main)
