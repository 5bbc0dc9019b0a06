"""Trains a tiny translator under four losses, on a language that moves its subjects."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from coco_loss.reorder.progress import progress_bar
from examples.nat import command
from examples.nat.batches import Sentence
from examples.nat.training import Schedule
from examples.study.design import SMALL, Preset
from examples.study.grammar import Language, Variety
from examples.study.scoring import score
from examples.study.trial import Trial, decode

WORDS = {
    "N": "cat dog fox owl bee ant cow hen pig elk yak eel",
    "V": "sees hears likes finds helps calls meets follows",
    "JJ": "big small old young red grey shy bold",
    "RB": "very quite often rarely really never",
    "DT": "the a this",
}
LOSSES = "CTC", "CoCO", "NMLA", "DAG"
SEED = 0
SHOWN_SENTENCES = 3
SHOWN_LENGTHS = range(5, 9)


def spellings(language: Language) -> tuple[dict[int, str], dict[int, str]]:
    """Words by source id and by target class. A word's translation is itself in capitals."""
    source = dict(enumerate(" ".join(WORDS.values()).split(), start=1))
    target = {language.target_class(language.lexicon[i]): w.upper() for i, w in source.items()}
    return source, target


def show(label: str, sentence: Sentence, words: dict[int, str]) -> None:
    print(f"  {label:<12}{' '.join(words[token] for token in sentence)}")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m examples.demo", description=__doc__)
    parser.add_argument(
        "--steps", type=command.positive, default=300, help="updates in each half (default: 300)"
    )
    steps = parser.parse_args(argv).steps

    sizes = {tag: len(words.split()) for tag, words in WORDS.items()}
    schedule = Schedule(2 * steps, batch_tokens=256, learning_rate=3e-3)
    preset = Preset(sizes, 20_000, 500, SMALL.architecture, schedule, seeds=1)
    print("The task: write a sentence in capitals. Half of the references put the subject last,")
    print("and nothing in the source says which, so a model can end up mixing the two orders.")
    print(f"Each model makes {2 * steps} updates; CoCO and NMLA make the first half under CTC.")
    print("Each gets the blank penalty that suits it best on training sentences.\n")

    torch.set_num_threads(1)  # at this size more threads gain little, and stall on a busy machine
    outputs = {}
    with TemporaryDirectory() as folder:
        trial = Trial(preset, Variety(subject_first=0.5), SEED, Path(folder), torch.device("cpu"))
        test = trial.corpus[1]
        for loss in progress_bar("training", items=LOSSES, unit="loss"):
            model = trial.trained(loss)
            (outputs[loss],) = decode(model, test, [trial.best_blank_penalty(model)])

    sources, references = zip(*test, strict=True)
    source_words, target_words = spellings(trial.language)
    readable = [index for index, source in enumerate(sources) if len(source) in SHOWN_LENGTHS]
    for index in readable[:SHOWN_SENTENCES]:
        print()
        show("source", sources[index], source_words)
        show("reference", references[index], target_words)
        for loss in LOSSES:
            show(loss, outputs[loss][index], target_words)
    print(f"\nOn {len(test)} test sentences (accuracy: longest common subsequence over reference):")
    for loss in LOSSES:
        accuracy, length, bleu = score(outputs[loss], references)
        print(f"  {loss:<12}BLEU {bleu:.1f}, accuracy {accuracy:.3f}, relative length {length:.2f}")


if __name__ == "__main__":
    command.run(main)
