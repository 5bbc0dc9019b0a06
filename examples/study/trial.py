"""One corpus and one seed: trains a model for each loss under the paper's protocol."""

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property, partial
from pathlib import Path

import torch

from coco_loss.reorder.writing import check_destination, write_atomically
from examples.nat.batches import Pair, Sentence
from examples.nat.decoding import best_per_frame, dag_path, greedy_ctc, translate_with_each
from examples.nat.losses import LOSSES
from examples.nat.model import Transformer
from examples.nat.objective import Objective
from examples.nat.storage import load_checkpoint, save_checkpoint
from examples.nat.training import Trainer
from examples.nat.tuning import PENALTY, Point, climb
from examples.study.design import SYSTEMS, Preset, applies
from examples.study.grammar import Language, Variety
from examples.study.scoring import score

TUNING_PAIRS = 500  # of the training set


def decode(
    model: Transformer, pairs: Sequence[Pair], blank_penalties: Sequence[float]
) -> list[list[Sentence]]:
    """The outputs under each penalty."""
    flat = greedy_ctc if model.frames_per_token else best_per_frame
    decoders = [
        partial(dag_path if model.link_head else flat, blank_penalty=penalty)
        for penalty in blank_penalties
    ]
    sources, references = zip(*pairs, strict=True)
    return translate_with_each(model, sources, decoders, gold_lengths=list(map(len, references)))


@dataclass
class Trial:
    preset: Preset
    variety: Variety
    seed: int
    root: Path
    device: torch.device

    @property
    def folder(self) -> Path:
        point = "_".join(f"{probability:.2f}" for probability in astuple(self.variety))
        return self.root / point / f"seed{self.seed}"

    def result(self, loss: str) -> dict[str, float] | None:
        path = self._result_path(loss)
        result = json.loads(path.read_text()) if path.exists() else {}
        return result if "blank_penalty" in result else None  # an older result was not tuned

    def missing(self, losses: Iterable[str]) -> list[str]:
        return [loss for loss in losses if applies(loss, self.variety) and not self.result(loss)]

    def run(self, losses: Sequence[str]) -> None:
        """Trains and scores the losses that have no result yet."""
        for loss in self.missing(losses):
            self._run_one(loss)
        if not self.missing(SYSTEMS):  # nothing is left to resume
            for loss in SYSTEMS:
                for half in (1, 2):
                    self._checkpoint_path(loss, half).unlink(missing_ok=True)

    def trained(self, loss: str) -> Transformer:
        first_half, frames = SYSTEMS[loss]
        classes = self.language.size + 1
        torch.manual_seed(self.seed)
        model = Transformer(self.preset.architecture, classes, classes, frames, dag=loss == "DAG")
        trainer = Trainer(model.to(self.device), self.corpus[0], self.preset.schedule, self.seed)
        self._train_half(trainer, first_half, 1)
        self._train_half(trainer, loss, 2)
        return model

    def best_blank_penalty(self, model: Transformer) -> float:
        """By BLEU on training pairs. The paper's accuracy would only ever ask for longer output."""
        pairs = self.corpus[0][:TUNING_PAIRS]
        references = [pair.target for pair in pairs]

        def bleus(points: Sequence[Point]) -> list[float]:
            tried = decode(model, pairs, [point["penalty"] for point in points])
            return [score(outputs, references).bleu for outputs in tried]

        return climb(bleus, {"penalty": PENALTY})[0]["penalty"]

    def _run_one(self, loss: str) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        check_destination(self._result_path(loss))
        started = time.process_time()
        model, test = self.trained(loss), self.corpus[1]
        penalty = self.best_blank_penalty(model)
        references = [pair.target for pair in test]
        tuned, plain = (score(outputs, references) for outputs in decode(model, test, [penalty, 0]))
        result = {
            **tuned._asdict(),
            **{f"plain_{measure}": value for measure, value in plain._asdict().items()},
            "blank_penalty": penalty,
            "cpu_seconds": time.process_time() - started,
        }
        write_atomically(self._result_path(loss), json.dumps(result).encode())

    def _train_half(self, trainer: Trainer, loss: str, half: int) -> None:
        """A first half is trained once: the next loss that needs it resumes at its end."""
        path = self._checkpoint_path(loss, half)
        if path.exists():
            trainer.load_state_dict(load_checkpoint(path))
        graph_of = self.language.both_orders if loss == "Graph" else None
        trainer.train(
            Objective(loss, LOSSES[loss], graph_of=graph_of),
            half * trainer.schedule.steps // 2,
            save=lambda: save_checkpoint(path, trainer.state_dict()),
            progress=False,
        )

    @cached_property
    def language(self) -> Language:
        return Language(self.preset.words, self.variety, self.seed)

    @cached_property
    def corpus(self) -> tuple[list[Pair], list[Pair]]:
        """The training pairs and the test pairs."""
        return (
            self.language.sample_as_classes(self.preset.train_pairs),
            self.language.sample_as_classes(self.preset.test_pairs),
        )

    def _result_path(self, loss: str) -> Path:
        return self.folder / f"{loss}.json"

    def _checkpoint_path(self, loss: str, half: int) -> Path:
        return self.folder / f"{loss}-half{half}.pt"
