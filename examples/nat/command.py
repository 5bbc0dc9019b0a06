"""What the examples' command lines share."""

import argparse
import sys
from collections.abc import Callable, Iterable, Sequence

import torch

from coco_loss.reorder.console import exit_status


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def positive(text: str) -> int:
    value = int(text)
    if value < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {value}")
    return value


def count(text: str) -> int:
    value = int(text)
    if value < 0:
        raise argparse.ArgumentTypeError(f"cannot be negative, as {value} is")
    return value


def fraction(text: str) -> float:
    value = float(text)
    if not 0 <= value <= 1:
        raise argparse.ArgumentTypeError(f"must lie between 0 and 1, not {value}")
    return value


def usable_device(name: str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (AssertionError, RuntimeError) as error:  # torch asserts when built without the device
        raise argparse.ArgumentTypeError(f"cannot use {name}: {error}") from error


def add_device_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        type=usable_device,
        default="cuda" if torch.cuda.is_available() else "cpu",
        help="default: cuda if there is one, else cpu",
    )


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the heading."""
    heading, *body = rows
    return "\n".join(f"| {' | '.join(row)} |" for row in (heading, ["---"] * len(heading), *body))


def print_utf8(lines: Iterable[str]) -> None:
    """Whatever the locale, since the files that these commands read are UTF-8."""
    sys.stdout.buffer.writelines(f"{line}\n".encode() for line in lines)
    sys.stdout.buffer.flush()


def run(main: Callable[[], None]) -> None:
    sys.exit(exit_status(main))
