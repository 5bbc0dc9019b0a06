"""From lines of text to their translations, under a choice of decoding options."""

import argparse
import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache, partial
from pathlib import Path

import torch

from coco_loss import NgramModel
from examples.nat import command
from examples.nat.batches import Sentence
from examples.nat.decoding import Decoder, beam_ctc, dag_path, greedy_ctc, translate_with_each
from examples.nat.model import Transformer
from examples.translator.run import Run
from examples.translator.vocabulary import load_vocabulary

DAG_METHODS = "lookahead", "viterbi"


@dataclass(frozen=True)
class Decoding:
    """Each field is an option of `translate`."""

    blank_penalty: float = 0.0
    dag_method: str = DAG_METHODS[0]
    lm: Path | None = None
    beam: int = 20
    lm_weight: float = 1.0
    length_bonus: float = 0.0

    def __post_init__(self) -> None:
        for name in "beam", "lm_weight", "length_bonus":
            if not self.lm and getattr(self, name) != getattr(Decoding, name):
                raise ValueError(f"{command.flag(name)} needs --lm")

    @classmethod
    def given(cls, args: argparse.Namespace) -> "Decoding":
        names = {option.name for option in fields(cls)}
        return cls(**{name: value for name, value in vars(args).items() if name in names})

    def as_options(self) -> str:
        words = []
        for name, value in vars(self).items():
            if value != getattr(Decoding, name):
                words += [command.flag(name), str(value)]
        return shlex.join(words)


def add_lm_options(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    search = parser.add_argument_group("beam search, in place of greedy decoding")
    search.add_argument("--lm", type=Path, help="an ARPA model of the target's pieces")
    search.add_argument(
        "--beam", type=command.positive, default=Decoding.beam, help="default: %(default)s"
    )
    return search


class Decoders:
    """Makes a model's decoders, and reads each language model once."""

    def __init__(self, pieces: Sequence[str], dag: bool = False) -> None:
        self._dag = dag
        self._lm = cache(partial(NgramModel, vocabulary=pieces))

    def __call__(self, decoding: Decoding) -> Decoder:
        penalty = decoding.blank_penalty
        if self._dag and decoding.lm:
            raise ValueError("this run trained a DAG, which has no beam search; leave out --lm")
        if self._dag:
            return partial(dag_path, blank_penalty=penalty, method=decoding.dag_method)
        if decoding.dag_method != Decoding.dag_method:
            raise ValueError("--dag-method needs a run that was trained with --loss dag")
        if not decoding.lm:
            return partial(greedy_ctc, blank_penalty=penalty)
        return partial(
            beam_ctc,
            lm=self._lm(decoding.lm),
            beam=decoding.beam,
            lm_weight=decoding.lm_weight / math.log(10),  # ctc_beam_decode weights natural logs
            length_bonus=decoding.length_bonus,
            blank_penalty=penalty,
        )


class Translator:
    def __init__(self, run: Run, model: Transformer) -> None:
        self.run, self.model = run, model
        self._decoders = Decoders(run.target_pieces, run.settings.dag)
        self._target_vocabulary = load_vocabulary(run.target_vocabulary)

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> "Translator":
        run = Run.load(folder)
        return cls(run, run.model(device))

    def encode(self, lines: list[str], path: Path) -> list[Sentence]:
        """`path` is where the lines came from."""
        sources = load_vocabulary(self.run.source_vocabulary).encode(lines)
        for number, source in enumerate(sources, start=1):
            if len(source) > self.run.settings.max_length:
                raise ValueError(
                    f"{path}, line {number}: {len(source)} pieces, but the model was trained on "
                    f"at most {self.run.settings.max_length}; put one sentence on each line"
                )
        return sources

    def translate(
        self, sources: Sequence[Sentence], decodings: Sequence[Decoding], progress: bool = False
    ) -> list[list[str]]:
        """The lines that each decoding gives."""
        decoders = [self._decoders(decoding) for decoding in decodings]
        outputs = translate_with_each(self.model, sources, decoders, progress=progress)
        # A model can emit the word boundary twice over.
        return [
            [" ".join(self._target_vocabulary.decode(pieces).split()) for pieces in sentences]
            for sentences in outputs
        ]
