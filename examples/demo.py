"""Trains a tiny translator, under CTC and then CoCO, on a language that moves its subjects."""

import argparse
from collections.abc import Sequence

import torch

from examples.nat import command
from examples.nat.batches import Sentence
from examples.nat.decoding import translate
from examples.nat.losses import LOSSES
from examples.nat.model import Architecture, Transformer
from examples.nat.objective import Objective
from examples.nat.training import Schedule, Trainer
from examples.study.grammar import Language, Variety
from examples.study.scoring import score

WORDS = {
    "N": "cat dog fox owl bee ant cow hen pig elk yak eel",
    "V": "sees hears likes finds helps calls meets follows",
    "JJ": "big small old young red grey shy bold",
    "RB": "very quite often rarely really never",
    "DT": "the a this",
}
SEED = 0
SHOWN_SENTENCES = 4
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
        "--steps", type=command.positive, default=500, help="updates under each loss (default: 500)"
    )
    steps = parser.parse_args(argv).steps

    sizes = {tag: len(words.split()) for tag, words in WORDS.items()}
    language = Language(sizes, Variety(subject_first=0.5), SEED)
    train, test = language.sample_as_classes(20_000), language.sample_as_classes(500)
    sources, references = zip(*test, strict=True)
    print("The task: write a sentence in capitals. Half of the references put the subject last,")
    print("and nothing in the source says which, so a model can end up mixing the two orders.\n")

    torch.set_num_threads(1)  # at this size more threads gain little, and stall on a busy machine
    torch.manual_seed(SEED)
    classes = language.size + 1
    architecture = Architecture(width=64, layers=2, heads=4, feedforward=128)
    model = Transformer(architecture, classes, classes, frames_per_token=2)
    trainer = Trainer(model, train, Schedule(2 * steps, batch_tokens=256, learning_rate=3e-3), SEED)
    stages = {"untrained": translate(model, sources)}
    for loss in "CTC", "CoCO":
        trainer.train(Objective(loss, LOSSES[loss]), until=trainer.step + steps)
        stages[f"after {loss}"] = translate(model, sources)

    source_words, target_words = spellings(language)
    readable = [index for index, source in enumerate(sources) if len(source) in SHOWN_LENGTHS]
    for index in readable[:SHOWN_SENTENCES]:
        print()
        show("source", sources[index], source_words)
        show("reference", references[index], target_words)
        for stage, outputs in stages.items():
            show(stage, outputs[index], target_words)
    print(f"\nOn {len(test)} test sentences (accuracy: longest common subsequence over reference):")
    for stage, outputs in stages.items():
        accuracy, length = score(outputs, references)
        print(f"  {stage:<12}accuracy {accuracy:.3f}, output length {length:.2f} of the reference")


if __name__ == "__main__":
    command.run(main)
