"""A training run: settings, vocabularies and weights, kept together in one checkpoint."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from examples.nat.batches import Pair
from examples.nat.model import Transformer
from examples.nat.storage import load_checkpoint, save_checkpoint
from examples.translator.corpus import trainable_pairs
from examples.translator.settings import Settings, respelt
from examples.translator.vocabulary import learn_vocabulary, load_vocabulary

CHECKPOINT = "checkpoint.pt"

Text = tuple[list[str], list[str]]  # source lines, target lines


def digest(text: Text) -> str:
    """Blank lines at the end hold nothing to learn, so they do not make it other text."""
    sides = ("\n".join(lines).rstrip("\n") for lines in text)
    return hashlib.sha256("\0".join(sides).encode()).hexdigest()


@dataclass
class Run:
    settings: Settings
    text_digest: str
    source_vocabulary: bytes
    target_vocabulary: bytes
    training_state: dict[str, Any] | None = None

    @classmethod
    def start(cls, settings: Settings, text: Text) -> "Run":
        source, target = (learn_vocabulary(lines, settings.vocabulary) for lines in text)
        return cls(settings, digest(text), source, target)

    @classmethod
    def load(cls, folder: Path) -> "Run":
        path = folder / CHECKPOINT
        if not path.exists():
            raise ValueError(f"{folder} is not a training run's folder: it has no {CHECKPOINT}")
        saved = load_checkpoint(path).get("run")
        if saved is None:
            raise ValueError(f"{path} is not a translator's checkpoint")
        return cls(**saved | {"settings": Settings(**respelt(saved["settings"]))})

    def save(self, folder: Path, training_state: dict[str, Any]) -> None:
        plain = {"settings": vars(self.settings), "training_state": training_state}
        save_checkpoint(folder / CHECKPOINT, {"run": vars(self) | plain})

    @property
    def step(self) -> int:
        return len(self.training_state["losses"]) if self.training_state else 0

    def pairs(self, text: Text) -> tuple[list[Pair], list[str]]:
        """The text's trainable pairs, and notes on the rest."""
        sources = load_vocabulary(self.source_vocabulary).encode(text[0])
        targets = load_vocabulary(self.target_vocabulary).encode(text[1])
        pairs, settings = map(Pair, sources, targets), self.settings
        return trainable_pairs(pairs, settings.frames_per_token, settings.max_length, settings.dag)

    @property
    def target_pieces(self) -> list[str]:
        vocabulary = load_vocabulary(self.target_vocabulary)
        return vocabulary.id_to_piece(list(range(len(vocabulary))))

    def model(self, device: torch.device) -> Transformer:
        torch.manual_seed(self.settings.seed)
        model = Transformer(
            self.settings.architecture,
            len(load_vocabulary(self.source_vocabulary)),
            len(load_vocabulary(self.target_vocabulary)),
            self.settings.frames_per_token,
            self.settings.dag,
        )
        if self.training_state:
            model.load_state_dict(self.training_state["model"])
        return model.to(device)
