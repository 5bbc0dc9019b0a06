"""Reading text files of one sentence a line."""

import unicodedata
from pathlib import Path


def read_lines(path: Path) -> list[str]:
    """UTF-8 lines in NFC with single spaces. Blank lines keep their place, except at the end."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}, line {line}: not UTF-8 text; save the file as UTF-8") from None
    if "\0" in text:
        raise ValueError(f"{path} holds NUL bytes, as UTF-16 does; save the file as UTF-8")
    # Files joined by `cat` have byte-order marks in the middle too.
    text = unicodedata.normalize("NFC", text.replace("\ufeff", "")).rstrip()
    if not text:
        raise ValueError(f"{path} holds no text")
    # Not splitlines(): it also breaks at U+2028 and the like, which would shift the pairs.
    return [" ".join(line.split()) for line in text.split("\n")]


def read_parallel(first_path: Path, second_path: Path) -> tuple[list[str], list[str]]:
    first, second = read_lines(first_path), read_lines(second_path)
    if len(first) != len(second):
        message = (
            f"{first_path} has {len(first)} lines but {second_path} has {len(second)}; "
            "line N of one must translate line N of the other"
        )
        for path, lines in (first_path, first), (second_path, second):
            if "" in lines:
                message += f". Blank lines count: {path} has one at line {lines.index('') + 1}"
        raise ValueError(message)
    return first, second
