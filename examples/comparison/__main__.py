"""Compares the losses on a tokenised corpus, and prints the tables. Run it again to resume."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from examples.comparison.design import MODEL, SYSTEMS
from examples.comparison.report import Report
from examples.comparison.trial import Corpus, Trial
from examples.nat import command
from examples.nat.storage import claim_folder
from examples.translator.run import digest


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m examples.comparison", description=__doc__)
    parser.add_argument("data", type=Path, help="holds train, dev and test in both languages")
    parser.add_argument("source", help="the source files' ending, such as en")
    parser.add_argument("target", help="the target files' ending")
    parser.add_argument("--out", type=Path, required=True, help="the folder for the runs")
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument(
        "--seeds", nargs="+", type=command.count, default=[0, 1], help="default: 0 1"
    )
    parser.add_argument(
        "--steps", type=command.positive, default=3000, help="each system's updates (default: 3000)"
    )
    parser.add_argument(
        "--frames-per-token", type=command.positive, default=3, help="but for the DAG (default: 3)"
    )
    command.add_device_option(parser)
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_arguments(argv)
    corpus = Corpus(args.data, args.source, args.target)
    options = f"{MODEL} --frames-per-token {args.frames_per_token}"
    digests = {part: digest(corpus.text(part)) for part in ("train", "dev", "test")}
    claim_folder(args.out, {"options": options, "steps": args.steps, **digests})

    seeds, names = sorted(set(args.seeds)), [name for name in SYSTEMS if name in args.systems]
    trials = [Trial(corpus, options, args.steps, seed, args.out, args.device) for seed in seeds]
    lines = [Report(trials, names).tables()]
    if "coco-balanced" in names:
        balances, shortened = zip(*(trial.switch() for trial in trials), strict=True)
        lines.append(
            f"\nAfter the warm-up, CoCO's terms balance at {', '.join(map(str, balances))}. The "
            f"labels of modified OAXE collapse to too few tokens in {fmean(shortened):.0%} of pairs"
        )
    command.print_utf8(lines)


if __name__ == "__main__":
    command.run(main)
