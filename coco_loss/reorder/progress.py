"""Progress bars on standard error."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def track(sentences: Iterable[Item], stage: str, show: bool) -> Iterable[Item]:
    seconds = 0.1 if show and sys.stderr.isatty() else 10  # A log file wants few updates.
    return tqdm(sentences, desc=stage, unit=" sentences", mininterval=seconds, disable=not show)
