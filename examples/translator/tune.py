"""Prints the options of `translate` that give the best BLEU on a development set."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from sacrebleu import BLEU

from examples.nat import command
from examples.nat.batches import Sentence
from examples.nat.tuning import PENALTY, Axis, Point, climb
from examples.translator.inference import DAG_METHODS, Decoding, Translator, add_lm_options
from examples.translator.metrics import add_tokenize_option, bleu_against, summary
from examples.translator.text import read_parallel

BEAM_AXES = {
    "lm_weight": Axis(start=1.5, step=0.5, least=0.0),
    "length_bonus": Axis(start=3.0, step=1.0),
}


def best_decoding(
    translator: Translator, sources: Sequence[Sentence], bleu: BLEU, start: Decoding
) -> Decoding:
    """With a language model, tunes its weight and the length bonus; else the blank penalty."""

    def moved(base: Decoding, point: dict[str, Any]) -> Decoding:
        return replace(base, **point)

    def bleus(base: Decoding, points: Sequence[Point]) -> list[float]:
        tried = translator.translate(sources, [moved(base, point) for point in points])
        return [bleu.corpus_score(outputs, None).score for outputs in tried]

    def summit(method: str) -> tuple[float, Decoding]:
        base = replace(start, dag_method=method)
        axes, halvings = (BEAM_AXES, 1) if start.lm else ({"blank_penalty": PENALTY}, 2)
        point, score = climb(partial(bleus, base), axes, halvings)
        return score, moved(base, point)

    methods = DAG_METHODS if translator.run.settings.dag else [start.dag_method]
    return max(map(summit, methods), key=lambda found: found[0])[1]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m examples.translator.tune", description=__doc__)
    parser.add_argument("run", type=Path, help="the training run's folder")
    parser.add_argument("source", type=Path)
    parser.add_argument("reference", type=Path)
    add_tokenize_option(parser)
    command.add_device_option(parser)
    add_lm_options(parser)
    args = parser.parse_args(argv)

    start = Decoding.given(args)
    lines, references = read_parallel(args.source, args.reference)
    translator = Translator.load(args.run, args.device)
    sources = translator.encode(lines, args.source)
    best = best_decoding(translator, sources, bleu_against(references, args.tokenize), start)
    before, after = translator.translate(sources, [start, best])
    for label, outputs in ("untuned", before), ("tuned", after):
        print(f"{label:<9}{summary(outputs, references, args.tokenize)}", file=sys.stderr)
    command.print_utf8([best.as_options()])


if __name__ == "__main__":
    command.run(main)
