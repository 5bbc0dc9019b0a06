"""Everything that decides what a training run learns. Each field is a command-line option."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

from examples.nat.command import count, flag, fraction, positive
from examples.nat.losses import ALIGNERS, LOSSES
from examples.nat.model import Architecture
from examples.nat.objective import Glancing, Objective
from examples.nat.training import Schedule
from examples.translator.segmentations import Segmentations

LOSS_NAMES = {"ctc": "CTC", "coco": "CoCO", "nmla": "NMLA", "dag": "DAG", "lattice": "Graph"}
# These cannot teach word order, so they follow CTC and keep a share of it.
FINE_TUNING = {"coco", "nmla"}

# These do nothing while the run is under CTC.
SECOND_STAGE = {"loss", "ctc_weight", "coco_first_layer"}
# These can change between updates without making the saved model or its data order wrong.
ADJUSTABLE = {"steps", "loss_after", "learning_rate", "bfloat16"}


def option(default: Any, parse: Callable[[str], Any] | None, meaning: str, **more: Any) -> Any:
    """`parse=None` makes a switch. `more` goes to argparse."""
    kind = {"type": parse} if parse else {"action": argparse.BooleanOptionalAction}
    shown = meaning if default is None else f"{meaning} (default: {default})"
    return field(default=default, metadata={"help": shown, **kind, **more})


def respelt(options: dict[str, Any]) -> dict[str, Any]:
    """`coco_after`, of a command line or an older checkpoint, as `loss` and `loss_after`."""
    options = dict(options)
    if (after := options.pop("coco_after", None)) is None:
        return options
    meant = {"loss": "coco", "loss_after": after}
    if any(options.get(name, value) != value for name, value in meant.items()):
        raise ValueError(f"--coco-after means --loss coco --loss-after {after}; give only one")
    return options | meant


@dataclass(frozen=True)
class Settings:
    steps: int = option(6000, positive, "updates in all")
    loss: str = option("ctc", str.lower, "the loss that training ends under", choices=LOSS_NAMES)
    loss_after: int | None = option(
        None, count, "updates under CTC first (default: 3/4 of all for coco and nmla, else none)"
    )
    ctc_weight: float = option(0.1, fraction, "CTC's share of coco and of nmla")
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
        if self.loss_after is None and self.loss in FINE_TUNING:
            # Fixed now, so that a later change of --steps does not move it.
            object.__setattr__(self, "loss_after", 3 * self.steps // 4)
        if self.loss_after is not None and self.loss == "ctc":
            raise ValueError("--loss-after needs a --loss to change to")
        if self.loss_after is not None and self.loss_after >= self.steps:
            raise ValueError(f"{self.loss_after} updates of CTC leave none of {self.steps} --steps")
        if self.dag and (self.loss_after or self.layerwise):
            raise ValueError("--loss dag has no blank and no CTC stage, and cannot be --layerwise")
        if self.coco_first_layer and not self.layerwise:
            raise ValueError("--coco-first-layer needs --layerwise")
        if self.coco_first_layer and self.loss not in ("ctc", "coco"):
            raise ValueError(f"--coco-first-layer does not go with --loss {self.loss}")
        if self.ctc_weight != Settings.ctc_weight and self.loss not in FINE_TUNING:
            raise ValueError("--ctc-weight needs --loss coco or --loss nmla")

    @classmethod
    def add_options(cls, parser: argparse.ArgumentParser) -> None:
        """Options that are not given stay out of the namespace, so a run keeps its saved ones."""
        add = partial(parser.add_argument, default=argparse.SUPPRESS)
        for setting in fields(cls):
            add(flag(setting.name), **setting.metadata)
        add("--coco-after", type=count, metavar="N", help="short for --loss coco --loss-after N")

    @classmethod
    def given(cls, args: argparse.Namespace) -> dict[str, Any]:
        names = {setting.name for setting in fields(cls)}
        return {name: value for name, value in respelt(vars(args)).items() if name in names}

    @property
    def dag(self) -> bool:
        return self.loss == "dag"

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
        return self.steps if self.loss == "ctc" else self.loss_after or 0

    def objective(self, loss: str, target_pieces: Sequence[str]) -> Objective:
        name = LOSS_NAMES[loss]
        weight = {"ctc_weight": self.ctc_weight} if loss in FINE_TUNING else {}
        return Objective(
            name,
            partial(LOSSES[name], **weight),
            later_layers_loss=LOSSES["CTC"] if self.coco_first_layer else None,
            glancing=Glancing(ALIGNERS[name], self.glance) if self.glance else None,
            graph_of=Segmentations(target_pieces) if loss == "lattice" else None,
        )

    def resumed_with(self, given: dict[str, Any], step: int) -> "Settings":
        """These settings with `given` applied, if they could have led to the same `step`."""
        loss = given.get("loss", self.loss)
        only_ctc_so_far = step <= self.ctc_steps and "dag" not in (loss, self.loss)
        free = ADJUSTABLE | SECOND_STAGE if only_ctc_so_far else ADJUSTABLE
        for name, value in given.items():
            if name not in free and value != getattr(self, name):
                raise ValueError(
                    f"this run was started with {flag(name)} {getattr(self, name)}, not {value}; "
                    "leave the option out to resume, or choose another --out"
                )
        # Another loss starts from its own defaults.
        dropped = () if loss == self.loss else ("loss_after", "ctc_weight")
        kept = {name: value for name, value in vars(self).items() if name not in dropped}
        resumed = Settings(**kept | given)
        if resumed.steps < step:
            raise ValueError(f"this run has already made {step} updates, more than --steps")
        if min(resumed.ctc_steps, step) != (done := min(self.ctc_steps, step)):
            raise ValueError(
                f"this run has made {done} of its {step} updates under CTC, but these options "
                f"give CTC {resumed.ctc_steps}; change --loss-after, or choose another --out"
            )
        return resumed
