"""Trains a translator on two line-aligned UTF-8 files. Run it again to resume."""

import argparse
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from tqdm import tqdm

from coco_loss.reorder.writing import check_destination
from examples.nat import command
from examples.nat.training import Trainer, rank_and_world_size
from examples.translator.inference import Decoding, Translator
from examples.translator.metrics import add_tokenize_option, bleu_against, summary
from examples.translator.run import CHECKPOINT, Run, Text, digest
from examples.translator.settings import Settings
from examples.translator.text import read_parallel


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m examples.translator.train", description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="the run's folder")
    parser.add_argument("--stop-after", type=command.positive, help="pause after this update")
    command.add_device_option(parser)
    parser.add_argument(
        "--dev", type=Path, nargs=2, metavar=("SOURCE", "TARGET"), help="score these now and then"
    )
    parser.add_argument(
        "--dev-every", type=command.positive, default=500, help="updates (default: %(default)s)"
    )
    add_tokenize_option(parser)
    Settings.add_options(parser)
    return parser.parse_args(argv)


@contextmanager
def joined_processes(device: torch.device) -> Iterator[torch.device]:
    """Under torchrun, joins the other processes. Yields this one's device."""
    if not dist.is_torchelastic_launched():
        yield device
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield device
    finally:
        dist.destroy_process_group()


def start_or_resume(folder: Path, given: dict[str, Any], text: Text) -> Run:
    if not (folder / CHECKPOINT).exists():
        settings = Settings(**given)
        folder.mkdir(parents=True, exist_ok=True)
        check_destination(folder / CHECKPOINT)
        return Run.start(settings, text)
    check_destination(folder / CHECKPOINT)
    run = Run.load(folder)
    if run.text_digest != digest(text):
        raise ValueError(f"{folder} was trained on other text; choose another --out")
    run.settings = run.settings.resumed_with(given, run.step)
    return run


def development_scorer(args: argparse.Namespace, run: Run, trainer: Trainer) -> Callable[[], None]:
    """Reads the development set now, so that a fault in it is found before training."""
    lines, references = read_parallel(*args.dev)
    bleu_against(references, args.tokenize)
    translator = Translator(run, trainer.model)
    sources = translator.encode(lines, args.dev[0])

    def score_if_due() -> None:
        if trainer.step % args.dev_every == 0 or trainer.step == run.settings.steps:
            (outputs,) = translator.translate(sources, [Decoding()])
            scores = summary(outputs, references, args.tokenize)
            tqdm.write(f"update {trainer.step}, development set: {scores}", sys.stderr)

    return score_if_due


def train(args: argparse.Namespace, device: torch.device) -> None:
    is_first = rank_and_world_size()[0] == 0
    text = read_parallel(args.source, args.target)
    shared: list[Any] = [
        start_or_resume(args.out, Settings.given(args), text) if is_first else None
    ]
    if dist.is_initialized():
        dist.broadcast_object_list(shared)  # one vocabulary, and no need for a shared disk
    run: Run = shared[0]
    settings = run.settings
    pairs, notes = run.pairs(text)
    if is_first:
        for note in notes:
            print(note, file=sys.stderr)

    trainer = Trainer(run.model(device), pairs, settings.schedule, settings.seed)
    if run.training_state:
        trainer.load_state_dict(run.training_state)
    score = development_scorer(args, run, trainer) if args.dev and is_first else None
    for loss, end in ("ctc", settings.ctc_steps), (settings.loss, settings.steps):
        trainer.train(
            settings.objective(loss, run.target_pieces),
            min(end, args.stop_after or end),
            save=lambda: run.save(args.out, trainer.state_dict()),
            after_update=score,
        )
    if is_first:
        print(f"{args.out / CHECKPOINT} holds {trainer.step} of {settings.steps} updates")


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_arguments(argv)
    with joined_processes(args.device) as device:
        train(args, device)


if __name__ == "__main__":
    command.run(main)
