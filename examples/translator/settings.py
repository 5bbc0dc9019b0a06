"""Everything that decides what a training run learns. Each field is a command-line option."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

from coco_loss import ctc_align, modified_oaxe_align
from examples.nat.command import count, flag, fraction, positive
from examples.nat.losses import LOSSES
from examples.nat.model import Architecture
from examples.nat.objective import Glancing, Objective
from examples.nat.training import Schedule

# These can change between updates without making the saved model or its data order wrong.
ADJUSTABLE = {"steps", "coco_after", "learning_rate", "bfloat16"}


def option(default: Any, parse: Callable[[str], Any] | None, meaning: str) -> Any:
    """`parse=None` makes a switch."""
    return field(default=default, metadata={"parse": parse, "meaning": meaning})


@dataclass(frozen=True)
class Settings:
    steps: int = option(6000, positive, "updates in all")
    coco_after: int | None = option(None, count, "change from CTC to CoCO after this many updates")
    batch_tokens: int = option(512, positive, "source pieces in each process's batch")
    learning_rate: float = option(2e-3, fraction, "the peak rate")
    bfloat16: bool = option(False, None, "compute under bfloat16 autocast")
    vocabulary: int = option(3000, positive, "subword pieces of each language, at most")
    frames_per_token: int = option(3, positive, "output frames for each source piece")
    max_length: int = option(256, positive, "skip sources of more pieces")
    width: int = option(192, positive, "hidden size")
    layers: int = option(2, positive, "layers of the encoder, and of the decoder")
    heads: int = option(4, positive, "attention heads")
    dropout: float = option(0.0, fraction, "dropout probability")
    layerwise: bool = option(False, None, "predict at, and supervise, every decoder layer")
    coco_first_layer: bool = option(False, None, "CoCO on the first layer only, CTC on the rest")
    glance: float = option(0.0, fraction, "show the decoder this many tokens for each it mistakes")
    seed: int = option(0, count, "fixes the weights, the data order and dropout")

    def __post_init__(self) -> None:
        if self.coco_after is not None and self.coco_after >= self.steps:
            raise ValueError(f"--coco-after {self.coco_after} leaves none of {self.steps} --steps")
        if self.coco_first_layer and not self.layerwise:
            raise ValueError("--coco-first-layer needs --layerwise")

    @classmethod
    def add_options(cls, parser: argparse.ArgumentParser) -> None:
        """Options that are not given stay out of the namespace, so a run keeps its saved ones."""
        for setting in fields(cls):
            parse, meaning = setting.metadata["parse"], setting.metadata["meaning"]
            kind = {"type": parse} if parse else {"action": argparse.BooleanOptionalAction}
            parser.add_argument(
                flag(setting.name),
                default=argparse.SUPPRESS,
                help=f"{meaning} (default: {setting.default})",
                **kind,
            )

    @classmethod
    def given(cls, args: argparse.Namespace) -> dict[str, Any]:
        names = {setting.name for setting in fields(cls)}
        return {name: value for name, value in vars(args).items() if name in names}

    @property
    def architecture(self) -> Architecture:
        return Architecture(
            self.width, self.layers, self.heads, 4 * self.width, self.dropout, self.layerwise
        )

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.steps, self.batch_tokens, self.learning_rate, self.bfloat16)

    @property
    def ctc_steps(self) -> int:
        return self.steps if self.coco_after is None else self.coco_after

    def objective(self, name: str) -> Objective:
        """Under CoCO a glance follows the best alignment in any order (the paper's appendix D)."""
        align = {"CTC": ctc_align, "CoCO": modified_oaxe_align}[name]
        return Objective(
            name,
            LOSSES[name],
            later_layers_loss=LOSSES["CTC"] if self.coco_first_layer else None,
            glancing=Glancing(align, self.glance) if self.glance else None,
        )

    def resumed_with(self, given: dict[str, Any], step: int) -> "Settings":
        """These settings with `given` applied, if they could have led to the same `step`."""
        for name, value in given.items():
            if name not in ADJUSTABLE and value != getattr(self, name):
                raise ValueError(
                    f"this run was started with {flag(name)} {getattr(self, name)}, not {value}; "
                    "leave the option out to resume, or choose another --out"
                )
        resumed = Settings(**vars(self) | given)
        if resumed.steps < step:
            raise ValueError(f"this run has already made {step} updates, more than --steps")
        if min(resumed.ctc_steps, step) != (done := min(self.ctc_steps, step)):
            raise ValueError(
                f"this run has made {done} of its {step} updates under CTC, which contradicts "
                f"--coco-after {resumed.coco_after}; choose another --out"
            )
        return resumed
