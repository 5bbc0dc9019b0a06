"""One corpus and one seed: trains a system, tunes its decoding, and translates the test set."""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from coco_loss.reorder.writing import write_atomically
from examples.comparison.design import NGRAM_ORDER, SYSTEMS, WARM_UP_SHARE, WARM_UPS
from examples.comparison.switch import Switch, measure_switch
from examples.speech import write_ngram_model
from examples.translator import train
from examples.translator.inference import Decoding, Translator
from examples.translator.metrics import bleu_against
from examples.translator.pieces import own_pieces, usual_pieces
from examples.translator.run import CHECKPOINT, Run, Text
from examples.translator.text import read_parallel
from examples.translator.tune import best_decoding

DECODERS = "greedy", "penalty", "beam"


@dataclass(frozen=True)
class Corpus:
    folder: Path
    source: str
    target: str

    def paths(self, part: str) -> tuple[Path, Path]:
        return self.folder / f"{part}.{self.source}", self.folder / f"{part}.{self.target}"

    def text(self, part: str) -> Text:
        return read_parallel(*self.paths(part))


@dataclass(frozen=True)
class Trial:
    corpus: Corpus
    options: str  # of `train`, for every system
    steps: int
    seed: int
    root: Path
    device: torch.device

    @property
    def folder(self) -> Path:
        return self.root / f"seed{self.seed}"

    @property
    def warm_up_steps(self) -> int:
        return max(int(WARM_UP_SHARE * self.steps), 1)

    def result(self, name: str) -> dict[str, Any]:
        """For each decoder, its tuned "options" and its "outputs" on the test set."""
        path = self.folder / name / "result.json"
        if not path.exists():
            self.train(name)
            write_atomically(path, json.dumps(self._evaluate(name)).encode())
        return json.loads(path.read_bytes())

    def switch(self) -> Switch:
        path = self.folder / "switch.json"
        if not path.exists():
            run = Run.load(self._warm_up("ctc"))
            measured = measure_switch(run, self.corpus.text("train"), self.device)
            write_atomically(path, json.dumps(measured._asdict()).encode())
        return Switch(**json.loads(path.read_bytes()))

    def train(self, name: str) -> None:
        system, folder = SYSTEMS[name], self.folder / name
        if system.warm_up and not (folder / CHECKPOINT).exists():
            start = self._warm_up(system.warm_up) / CHECKPOINT
            folder.mkdir(exist_ok=True)
            write_atomically(folder / CHECKPOINT, start.read_bytes())
        balance = self.switch().balance if "{balance}" in system.options else None
        self._train(folder, system.options.format(switch=self.warm_up_steps, balance=balance))

    def _warm_up(self, name: str) -> Path:
        folder = self.folder / f"{name}-warm-up"
        if not (folder / CHECKPOINT).exists() or Run.load(folder).step < self.warm_up_steps:
            self._train(folder, f"{WARM_UPS[name]} --stop-after {self.warm_up_steps}")
        return folder

    def _train(self, folder: Path, options: str) -> None:
        shared = f"{self.options} --steps {self.steps} --seed {self.seed} --device {self.device}"
        paths = *self.corpus.paths("train"), "--out", folder
        with redirect_stdout(sys.stderr):  # standard output is for the table
            train.main([*map(str, paths), *shared.split(), *options.split()])

    def _language_model(self, name: str, run: Run) -> Path:
        """Of the pieces that the system writes: one trained on lattices has chosen its own."""
        own = run.settings.loss == "lattice"
        path = (self.folder / name if own else self.root) / "pieces.arpa"
        if not path.exists():
            text = self.corpus.text("train")
            lines = own_pieces(run, text, self.device) if own else usual_pieces(run, text[1])
            with TemporaryDirectory() as folder:
                made = write_ngram_model(Path(folder, path.name), lines, NGRAM_ORDER)
                write_atomically(path, made.read_bytes())
        return path

    def _evaluate(self, name: str) -> dict[str, Any]:
        translator = Translator.load(self.folder / name, self.device)
        development, test = (
            translator.encode(self.corpus.text(part)[0], self.corpus.paths(part)[0])
            for part in ("dev", "test")
        )
        bleu = bleu_against(self.corpus.text("dev")[1], "none")
        starts = [Decoding()]
        if not translator.run.settings.dag:
            starts.append(Decoding(lm=self._language_model(name, translator.run)))
        tuned = [best_decoding(translator, development, bleu, start) for start in starts]
        decodings = [Decoding(), *tuned]
        outputs = translator.translate(test, decodings)
        return {
            decoder: {"options": decoding.as_options(), "outputs": lines}
            for decoder, decoding, lines in zip(DECODERS, decodings, outputs, strict=False)
        }
