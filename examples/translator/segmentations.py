"""Every way to cut a target into subword pieces, as a lattice to train on."""

from collections.abc import Sequence

from coco_loss import TargetGraph
from examples.nat.batches import BLANK, Pair
from examples.translator.vocabulary import UNKNOWN


class Segmentations:
    """A node lies between each two characters, and an arc spans each piece of the vocabulary."""

    def __init__(self, pieces: Sequence[str]) -> None:
        self._spellings = list(pieces)
        # Their names are not text. No piece holds a space, so one can stand for the unknown piece.
        self._spellings[BLANK], self._spellings[UNKNOWN] = "", " "
        self._classes = {piece: label for label, piece in enumerate(self._spellings)}
        self._prefixes = {
            piece[:end] for piece in self._spellings for end in range(1, len(piece) + 1)
        }

    def arcs(self, target: Sequence[int]) -> list[tuple[int, int, int]]:
        text = "".join(self._spellings[label] for label in target)
        arcs = []
        for start in range(len(text)):
            for end in range(start + 1, len(text) + 1):
                if (piece := text[start:end]) not in self._prefixes:
                    break
                if piece in self._classes:
                    arcs.append((start, end, self._classes[piece]))
        return arcs

    def __call__(self, pair: Pair) -> TargetGraph:
        return TargetGraph(self.arcs(pair.target))
