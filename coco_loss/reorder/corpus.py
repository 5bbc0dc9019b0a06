"""Pair source sentences with the lines of `i-j` alignment files."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

from .alignment import AlignedSentence, Link
from .files import InputError, StrPath, read_lines
from .progress import track
from .sentence import Sentence
from .sources import Annotator, SourceFormat, numbered_sentences

LinkOrder = Literal["source-target", "target-source"]

_LINK = re.compile(r"([0-9]{1,9})-([0-9]{1,9})")


def read_corpus(
    source: StrPath,
    alignments: StrPath,
    reverse_alignments: StrPath | None = None,
    *,
    reverse_order: LinkOrder | None = None,
    source_format: SourceFormat | None = None,
    chunker: Annotator | None = None,
    pos_only: bool = False,
    progress: bool = False,
) -> list[AlignedSentence]:
    """Read an aligned corpus, keeping only the links that both directions have if given two."""
    directions = [(alignments, _read_links(alignments))]
    if reverse_alignments is not None:
        reverse = _read_links(reverse_alignments)
        if reverse_order == "target-source":
            reverse = _flipped(reverse)
        elif reverse_order is None:
            _check_not_flipped(reverse_alignments, directions[0][1], reverse)
        directions.append((reverse_alignments, reverse))

    corpus = []
    sentences = numbered_sentences(source, source_format, chunker, pos_only)
    for index, (line, sentence) in enumerate(track(sentences, "reading", progress)):
        links = [
            _checked_links(path, lines, index, sentence, f"{source}:{line}")
            for path, lines in directions
        ]
        corpus.append(AlignedSentence(sentence, frozenset.intersection(*links)))
    for path, lines in directions:
        for index in range(len(corpus), len(lines)):
            if lines[index]:
                raise InputError(
                    path,
                    index + 1,
                    f"{source} has only {len(corpus)} sentences, but this file has {len(lines)} "
                    "lines (an empty line counts, as a sentence without links)",
                )
    return corpus


def _read_links(path: StrPath) -> list[frozenset[Link]]:
    lines = []
    for number, line in read_lines(path):
        links = set()
        for field in line.split():
            if not (match := _LINK.fullmatch(field)):
                raise InputError(path, number, f"expected a link such as 3-5, not {field[:80]!r}")
            links.add((int(match[1]), int(match[2])))
        lines.append(frozenset(links))
    return lines


def _checked_links(
    path: StrPath, lines: Sequence[frozenset[Link]], index: int, sentence: Sentence, place: str
) -> frozenset[Link]:
    if index >= len(lines):
        if not sentence.words:  # Blank lines that trail a text file.
            return frozenset()
        cause = f"the file ends after {len(lines)} lines, but {place} starts sentence {index + 1}"
        raise InputError(path, index + 1, cause)
    try:
        return AlignedSentence(sentence, lines[index]).links
    except ValueError as error:
        raise InputError(path, index + 1, f"{error} (see {place})") from None


def _flipped(lines: Iterable[frozenset[Link]]) -> list[frozenset[Link]]:
    return [frozenset((j, i) for i, j in links) for links in lines]


def _check_not_flipped(
    path: StrPath, forward: Sequence[frozenset[Link]], reverse: Sequence[frozenset[Link]]
) -> None:
    """Intersecting with flipped links would leave the diagonal and teach that nothing moves."""
    as_written, flipped = (
        sum(len(one & other) for one, other in zip(forward, lines, strict=False))
        for lines in (reverse, _flipped(reverse))
    )
    if flipped > as_written:
        raise InputError(
            path,
            None,
            f"the directions share {as_written} links as written but {flipped} if this file is "
            "target-source; say which it is with --reverse-order",
        )
