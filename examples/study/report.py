"""The study's results as tables and as the three panels of the paper's figure 4."""

import io
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from coco_loss.reorder.writing import write_atomically
from examples.nat.command import markdown_table
from examples.study.design import PANELS, SYSTEMS, applies
from examples.study.grammar import Variety
from examples.study.trial import Trial

MARKERS = dict(zip(SYSTEMS, "v^osDPX*", strict=True))
MEASURES = {
    "bleu": "BLEU",
    "accuracy": "Accuracy (LCS / reference length)",
    "length": "Output / reference\nlength",
}


class Report:
    def __init__(self, trials: Sequence[Trial], losses: Sequence[str]) -> None:
        self.losses = losses
        self._by_seed: dict[tuple[str, str, Variety], list[float]] = defaultdict(list)
        for trial in trials:
            for loss in losses:
                for measure, value in (trial.result(loss) or {}).items():
                    self._by_seed[measure, loss, trial.variety].append(value)

    def cpu_minutes(self) -> float:
        times = (values for key, values in self._by_seed.items() if key[0] == "cpu_seconds")
        return sum(map(sum, times)) / 60

    def tables(self) -> str:
        """Markdown."""
        return "\n\n".join(
            [
                "BLEU ±half its range over seeds",
                self._table(self._bleu_cell),
                "The paper's accuracy (output length over reference length)",
                self._table(self._accuracy_cell),
            ]
        )

    def draw(self, path: Path) -> None:
        """Lines are means; bands run from the worst seed to the best."""
        figure = Figure(figsize=(10, 8), layout="constrained")
        axes = figure.subplots(3, len(PANELS), sharex="col", sharey="row", height_ratios=(5, 5, 2))
        for column, panel in zip(axes.T, PANELS, strict=True):
            ticks, points = list(panel.points), panel.points.values()
            for plot, measure in zip(column, MEASURES, strict=True):
                for index, loss in enumerate(self.losses):
                    if not all(applies(loss, point) for point in points):
                        continue
                    values = np.array([self._by_seed[measure, loss, point] for point in points])
                    colour = f"C{index}"
                    plot.plot(ticks, values.mean(1), marker=MARKERS[loss], color=colour, label=loss)
                    plot.fill_between(
                        ticks, values.min(1), values.max(1), color=colour, alpha=0.2, lw=0
                    )
                plot.grid(alpha=0.3)
            column[0].set_title(panel.title)
            column[-1].set_xlabel(panel.axis)
        for plot, label in zip(axes[:, 0], MEASURES.values(), strict=True):
            plot.set_ylabel(label)
        axes[0, 0].legend(loc="lower left")
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=110)
        write_atomically(path, image.getbuffer())

    def _table(self, cell: Callable[[str, Variety, str], str]) -> str:
        columns = {loss: (loss, "") for loss in self.losses}
        if "CTC" in self.losses:
            columns["CTC, no penalty"] = "CTC", "plain_"
        rows = [["Variety", "P", *columns]]
        for panel in PANELS:
            for label, variety in panel.points.items():
                cells = (
                    cell(loss, variety, prefix) if applies(loss, variety) else ""
                    for loss, prefix in columns.values()
                )
                rows.append([panel.title, label, *cells])
        return markdown_table(rows)

    def _bleu_cell(self, loss: str, variety: Variety, prefix: str) -> str:
        bleu = self._by_seed[f"{prefix}bleu", loss, variety]
        return f"{np.mean(bleu):.1f}" + (f" ±{np.ptp(bleu) / 2:.1f}" if len(bleu) > 1 else "")

    def _accuracy_cell(self, loss: str, variety: Variety, prefix: str) -> str:
        accuracy = np.mean(self._by_seed[f"{prefix}accuracy", loss, variety])
        return f"{accuracy:.3f} ({np.mean(self._by_seed[f'{prefix}length', loss, variety]):.2f})"
