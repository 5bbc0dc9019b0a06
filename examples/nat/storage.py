"""Files that an interruption cannot leave half written, and versioned checkpoints."""

import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import torch

CHECKPOINT_FORMAT = 1


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def save_checkpoint(path: Path, contents: dict[str, Any]) -> None:
    with atomic_write(path) as file:
        torch.save({"format": CHECKPOINT_FORMAT, **contents}, file)


def load_checkpoint(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        try:
            contents = torch.load(file, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, OSError) as error:
            raise ValueError(f"{path} is damaged, or is not a checkpoint") from error
    found = contents.get("format") if isinstance(contents, dict) else None
    if found != CHECKPOINT_FORMAT:
        raise ValueError(
            f"{path} has checkpoint format {found}; this program reads format {CHECKPOINT_FORMAT}"
        )
    return contents
