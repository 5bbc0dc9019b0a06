"""A tagged sentence and its flat chunks."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

MAX_WORDS = 1000


class Chunk(NamedTuple):
    """The words `start` to `end - 1` under one label."""

    label: str
    start: int
    end: int


@dataclass(frozen=True)
class Sentence:
    """Words, their POS tags, and the chunks that cover some of them, from left to right."""

    words: tuple[str, ...]
    tags: tuple[str, ...]
    chunks: tuple[Chunk, ...] = ()

    def __post_init__(self) -> None:
        check_length(len(self.words))
        if len(self.tags) != len(self.words):
            raise ValueError(f"{len(self.words)} words have {len(self.tags)} tags")
        covered = 0
        for chunk in self.chunks:
            if not covered <= chunk.start < chunk.end <= len(self.words):
                raise ValueError(f"{chunk} is empty, out of order or outside the sentence")
            covered = chunk.end
        for label in {*self.tags, *(chunk.label for chunk in self.chunks)}:
            check_label(label)

    @cached_property
    def units(self) -> tuple[Chunk, ...]:
        """What rules move: the chunks, and each word outside them under its POS tag."""
        units: list[Chunk] = []
        chunk_at = {chunk.start: chunk for chunk in self.chunks}
        word = 0
        while word < len(self.words):
            units.append(chunk_at.get(word) or Chunk(self.tags[word], word, word + 1))
            word = units[-1].end
        return tuple(units)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(unit.label for unit in self.units)

    def expand(self, unit_order: Iterable[int]) -> tuple[int, ...]:
        """The word indices of these units, in this order."""
        units = self.units
        return tuple(word for u in unit_order for word in range(units[u].start, units[u].end))

    def without_chunks(self) -> "Sentence":
        return Sentence(self.words, self.tags)

    def bio_tags(self) -> list[str]:
        bio = ["O"] * len(self.words)
        for label, start, end in self.chunks:
            bio[start:end] = [f"B-{label}"] + [f"I-{label}"] * (end - start - 1)
        return bio


def chunks_from_bio(bio_tags: Sequence[str]) -> tuple[Chunk, ...]:
    """An `I-` tag that continues nothing opens a chunk, so IOB1 and IOB2 both work."""
    chunks: list[Chunk] = []
    for word, tag in enumerate(bio_tags):
        label = tag[2:]
        if tag.startswith("I-") and word and bio_tags[word - 1][2:] == label:
            chunks[-1] = chunks[-1]._replace(end=word + 1)
        elif tag != "O":
            chunks.append(Chunk(label, word, word + 1))
    return tuple(chunks)


def check_length(words: int) -> None:
    if words > MAX_WORDS:
        raise ValueError(f"the sentence has more than {MAX_WORDS} words; split it")


def check_label(label: str) -> None:
    if label.split() != [label]:  # The rule notation separates labels with spaces.
        raise ValueError(f"the tag {label!r} is empty or contains a space")


def lookup_form(word: str) -> str:
    """The spelling under which models know a word. Output keeps the user's spelling."""
    return unicodedata.normalize("NFC", word).lower()
