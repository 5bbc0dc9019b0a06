"""Runs the synthetic study, prints its table and draws its figure. Run it again to resume."""

import argparse
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import torch

from examples.nat import command
from examples.nat.storage import claim_folder
from examples.study.design import PRESETS, SYSTEMS, VARIETIES
from examples.study.report import Report
from examples.study.trial import Trial
from examples.study.workers import run_trials


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m examples.study", description=__doc__)
    parser.add_argument("--preset", choices=PRESETS, default="short", help="default: short")
    parser.add_argument("--out", type=Path, help="default: runs/study/PRESET")
    parser.add_argument("--losses", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument(
        "--workers",
        type=command.positive,
        help="single-threaded processes; default: one a core, or one in all for a GPU",
    )
    command.add_device_option(parser)
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_arguments(argv)
    preset, folder = PRESETS[args.preset], args.out or Path("runs/study", args.preset)
    losses = [loss for loss in SYSTEMS if loss in args.losses]
    claim_folder(folder, asdict(preset))
    trials = [
        Trial(preset, variety, seed, folder, args.device)
        for seed in range(preset.seeds)
        for variety in VARIETIES
    ]
    default_workers = torch.get_num_threads() if args.device.type == "cpu" else 1
    run_trials(trials, losses, args.workers or default_workers)

    report, figure = Report(trials, losses), folder / "study.png"
    report.draw(figure)
    cost = f"Training took {report.cpu_minutes():.1f} CPU minutes. Figure: {figure}"
    command.print_utf8([report.tables(), "", cost])


if __name__ == "__main__":
    command.run(main)
