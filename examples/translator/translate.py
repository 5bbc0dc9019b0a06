"""Translates a UTF-8 file to standard output, line for line. Scores go to standard error."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from examples.nat import command
from examples.translator.inference import DAG_METHODS, Decoding, Translator, add_lm_options
from examples.translator.metrics import add_tokenize_option, summary
from examples.translator.text import read_lines, read_parallel


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m examples.translator.translate", description=__doc__)
    parser.add_argument("run", type=Path, help="the training run's folder")
    parser.add_argument("source", type=Path)
    parser.add_argument("--reference", type=Path, help="report BLEU, chrF and repeats against it")
    add_tokenize_option(parser)
    parser.add_argument(
        "--blank-penalty",
        type=float,
        default=0.0,
        help="nats charged for each blank or skipped frame, for longer output (default: 0)",
    )
    parser.add_argument(
        "--dag-method",
        choices=DAG_METHODS,
        default=Decoding.dag_method,
        help="how a DAG's path is chosen (default: %(default)s)",
    )
    command.add_device_option(parser)
    search = add_lm_options(parser)
    search.add_argument(
        "--lm-weight",
        type=float,
        default=Decoding.lm_weight,
        help="the factor on the model's log10 probability (default: %(default)s)",
    )
    search.add_argument(
        "--length-bonus", type=float, default=0.0, help="nats added for each piece (default: 0)"
    )
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_arguments(argv)
    decoding = Decoding.given(args)
    if args.reference:
        lines, references = read_parallel(args.source, args.reference)
    else:
        lines, references = read_lines(args.source), None
    translator = Translator.load(args.run, args.device)
    sources = translator.encode(lines, args.source)
    (outputs,) = translator.translate(sources, [decoding], progress=True)
    command.print_utf8(outputs)
    if references:
        print(summary(outputs, references, args.tokenize), file=sys.stderr)


if __name__ == "__main__":
    command.run(main)
