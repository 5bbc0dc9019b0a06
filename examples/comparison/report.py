"""The comparison's results as tables."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from examples.comparison.design import SYSTEMS
from examples.comparison.intervals import bleu_of, paired_interval, sentence_counts
from examples.comparison.trial import DECODERS, Trial
from examples.nat.command import markdown_table

HEADINGS = "Greedy", "Blank penalty", "Beam and 4-gram"


class Report:
    def __init__(self, trials: Sequence[Trial], names: Sequence[str]) -> None:
        self._names = names
        references = trials[0].corpus.text("test")[1]
        self._counts = {}
        for name in names:
            results = [trial.result(name) for trial in trials]
            for decoder in results[0]:
                self._counts[name, decoder] = np.stack(
                    [sentence_counts(result[decoder]["outputs"], references) for result in results]
                )

    def tables(self) -> str:
        """Markdown."""
        parts = []
        for legend, cell in (
            (
                "Test BLEU, the mean of the seeds; the gain on the baseline [95% interval]",
                self._gain,
            ),
            ("Each seed's BLEU (output length over reference length)", self._seeds),
        ):
            rows = [["System", *HEADINGS]]
            for name in self._names:
                cells = (cell(name, d) if (name, d) in self._counts else "" for d in DECODERS)
                rows.append([SYSTEMS[name].title, *cells])
            parts += [legend, markdown_table(rows)]
        return "\n\n".join(parts)

    def _bleus(self, name: str, decoder: str) -> list[float]:
        return [bleu_of(counts.sum(axis=0)) for counts in self._counts[name, decoder]]

    def _gain(self, name: str, decoder: str) -> str:
        bleu, baseline = fmean(self._bleus(name, decoder)), SYSTEMS[name].baseline
        if baseline is None or baseline not in self._names:
            return f"{bleu:.1f}"
        gain = bleu - fmean(self._bleus(baseline, decoder))
        low, high = paired_interval(self._counts[name, decoder], self._counts[baseline, decoder])
        return f"{bleu:.1f}; {gain:+.1f} [{low:+.1f}, {high:+.1f}]"

    def _seeds(self, name: str, decoder: str) -> str:
        length, reference_length = self._counts[name, decoder][..., :2].sum(axis=(0, 1))
        bleus = ", ".join(f"{bleu:.1f}" for bleu in self._bleus(name, decoder))
        return f"{bleus} ({length / reference_length:.2f})"
