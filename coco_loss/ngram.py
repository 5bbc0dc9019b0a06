"""N-gram language models for beam search."""

import gzip
import os
import warnings
import zlib
from collections.abc import Callable, Iterable
from typing import Any

from ._core.arguments import as_number
from ._core.native import native

_PIECE_BYTES = 1 << 20
_GZIP_MAGIC = b"\x1f\x8b"
_LEAST_OVERLAP = 0.25
# In a model of this many words, a log10 probability of <unk> above this is no single word's.
_MANY_WORDS, _LIKELY_UNKNOWN = 1000, -2


class NgramModel:
    r"""A back-off n-gram model of order 1 to 6, for `ctc_beam_decode`.

    It never changes, so threads may share it. It can be pickled for worker processes, which then
    do not need the file.

    Args:
        path: An ARPA file in UTF-8, plain or gzipped.
        vocabulary: A string for each class, in order. The blank's is not used.
        word_boundary: With `None`, the model's units are the tokens. With a string such as `"|"`,
            `" "` or `"▁"` they are words, and a token that starts with it begins a new one.
        unknown_score: The log10 probability of a unit that the model lacks, in place of its
            `<unk>`. A file without `<unk>` gives such units -100.

    Raises:
        ValueError: If the file is cut off or malformed, or if the vocabulary can spell hardly any
            of the model's units.

    Example:
        >>> header = "\\data\\\nngram 1=4\n\\1-grams:\n"
        >>> with open("tokens.arpa", "w") as file:
        ...     print(header + "-99 <s>\n-0.5 </s>\n-0.2 b\n-1.3 a\n\\end\\", file=file)
        >>> lm = NgramModel("tokens.arpa", ["<blank>", "a", "b"])
        >>> ctc_beam_decode(torch.tensor([[0.0, 0.6, 0.4]]).log(), lm=lm).tokens
        tensor([[2]])
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        vocabulary: Iterable[str],
        word_boundary: str | None = None,
        *,
        unknown_score: float | None = None,
    ) -> None:
        self.path = os.fspath(path)
        self.vocabulary = _as_vocabulary(vocabulary)
        self.word_boundary = word_boundary
        self.unknown_score = _as_unknown_score(unknown_score)
        _check_boundary(word_boundary, self.vocabulary)
        arpa = _read(self.path)
        self.order: int = arpa.order
        self._check_fit(arpa)
        self._native = native.LanguageModel(
            arpa, self.vocabulary, word_boundary, self.unknown_score
        )

    def _can_spell(self) -> Callable[[str], bool]:
        if self.word_boundary is None:
            return set(self.vocabulary).__contains__
        texts = [token.removeprefix(self.word_boundary) for token in self.vocabulary]
        return set("".join(texts)).issuperset

    def _check_fit(self, arpa: Any) -> None:
        """A model that does not fit would quietly score nearly everything as <unk>."""
        scores, markers = arpa.unigram_scores(), (arpa.start, arpa.end, arpa.unknown)
        can_spell, total, lacking = self._can_spell(), 0.0, []
        for number, encoded in enumerate(arpa.words()):
            if number not in markers:
                word, probability = encoded.decode(errors="replace"), 10 ** scores[number]
                total += probability
                if not can_spell(word):
                    lacking.append((probability, word))
        missed = sum(probability for probability, _ in lacking)
        lacks_most = 2 * len(lacking) > len(scores) - len(markers)
        if lacks_most and missed > (1 - _LEAST_OVERLAP) * total:
            examples = ", ".join(repr(word) for _, word in sorted(lacking, reverse=True)[:5])
            units = "tokens" if self.word_boundary is None else "words"
            raise ValueError(
                f"{self.path} does not fit the vocabulary: {units} with {missed / total:.0%} of "
                f"its probability cannot be spelt, such as {examples}. Check the letter case, and "
                f"that word_boundary={self.word_boundary!r} is right for it"
            )
        if (
            self.word_boundary is not None
            and self.unknown_score is None
            and len(scores) >= _MANY_WORDS
            and scores[arpa.unknown] > _LIKELY_UNKNOWN
        ):
            warnings.warn(
                f"{self.path} gives <unk> a probability of {10 ** scores[arpa.unknown]:.0%}, so "
                "misspelt words will beat real ones. Pass unknown_score, such as -10",
                stacklevel=3,
            )

    def __repr__(self) -> str:
        return (
            f"NgramModel({self.path!r}, order={self.order}, classes={len(self.vocabulary)}, "
            f"word_boundary={self.word_boundary!r})"
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_native": self._native.to_bytes()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _native=native.LanguageModel.from_bytes(state["_native"]))


def _as_vocabulary(vocabulary: Iterable[str]) -> tuple[str, ...]:
    # A tokenizer's get_vocab() would pass for a list, in an order that is not the classes'.
    if hasattr(vocabulary, "keys") or isinstance(vocabulary, (set, frozenset)):
        raise TypeError(
            f"vocabulary must list the classes' strings in order, not be a "
            f"{type(vocabulary).__name__}: for a dict of numbers, use sorted(vocab, key=vocab.get)"
        )
    tokens = tuple(vocabulary)
    for index, token in enumerate(tokens):
        if not isinstance(token, str):
            raise TypeError(f"vocabulary: class {index} is {token!r}, not a string")
    return tokens


def _as_unknown_score(value: float | None) -> float | None:
    score = None if value is None else as_number(value, "unknown_score")
    if score is not None and not -1e18 <= score <= 0:
        raise ValueError(f"unknown_score is a log10 probability in [-1e18, 0], not {score}")
    return score


def _check_boundary(word_boundary: str | None, vocabulary: tuple[str, ...]) -> None:
    if word_boundary is None:
        return
    if not isinstance(word_boundary, str):
        raise TypeError(f"word_boundary must be a string or None, not {word_boundary!r}")
    if not word_boundary:
        raise ValueError("word_boundary is empty: for a model of tokens, pass None")
    if not any(token.startswith(word_boundary) for token in vocabulary):
        raise ValueError(f"word_boundary is {word_boundary!r}, but no token starts with that")


def _read(path: str) -> Any:
    with open(path, "rb") as file:
        is_gzipped = file.peek(len(_GZIP_MAGIC)).startswith(_GZIP_MAGIC)
        size = os.fstat(file.fileno()).st_size
        reader = native.ArpaReader(size * (8 if is_gzipped else 1))  # such text packs less tightly
        text = gzip.GzipFile(fileobj=file) if is_gzipped else file
        try:
            while piece := text.read1(_PIECE_BYTES):
                reader.feed(piece)
            return reader.finish()
        except ValueError as error:
            raise ValueError(f"{path}, {error}") from None
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(
                f"{path}, line {reader.line()}: the gzip data is cut off or damaged ({error})"
            ) from None
