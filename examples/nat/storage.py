"""Versioned checkpoints, and folders that belong to one experiment."""

import io
import json
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from coco_loss.reorder.writing import check_destination, write_atomically

CHECKPOINT_FORMAT = 1
_SIGNS_OF_DAMAGE = pickle.UnpicklingError, zipfile.BadZipFile, RuntimeError, EOFError, LookupError


def save_checkpoint(path: Path, contents: dict[str, Any]) -> None:
    # Through memory, since torch hides a failed write behind an assertion of its own.
    buffer = io.BytesIO()
    torch.save({"format": CHECKPOINT_FORMAT, **contents}, buffer)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, buffer.getbuffer())


def load_checkpoint(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        try:
            # torch stores a checksum for each tensor, but does not check it.
            if damaged := zipfile.ZipFile(file).testzip():
                raise zipfile.BadZipFile(f"{damaged} does not match its checksum")
            file.seek(0)
            contents = torch.load(file, map_location="cpu", weights_only=True)
        except (*_SIGNS_OF_DAMAGE, OSError, UnicodeError) as error:
            raise ValueError(f"{path} is damaged, or is not a checkpoint") from error
    found = contents.get("format") if isinstance(contents, dict) else None
    if found != CHECKPOINT_FORMAT:
        raise ValueError(
            f"{path} has checkpoint format {found}; this program reads format {CHECKPOINT_FORMAT}"
        )
    return contents


def claim_folder(folder: Path, settings: dict[str, Any]) -> None:
    """Refuses a folder whose contents came from anything but these settings."""
    path, expected = folder / "settings.json", json.dumps(settings, indent=2).encode()
    folder.mkdir(parents=True, exist_ok=True)
    check_destination(path)
    if not any(folder.iterdir()):
        write_atomically(path, expected)
    elif not path.exists() or path.read_bytes() != expected:
        raise ValueError(f"{folder} holds files from other settings; choose another --out")
