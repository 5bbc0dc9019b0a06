"""Charts of a run: our speed as a multiple of the fastest peer's, and plain times and memory."""

import math
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.allocators import DEFAULT, KEPT
from bench.cases import Case
from bench.contest import IMPORT_SWAP, OURS
from bench.results import Measurement, Row, by_workload

SERIES = {
    (OURS, DEFAULT): ("coco_loss", "#8fbbe0"),
    (OURS, KEPT): ("coco_loss, when malloc keeps its pages", "#1f6fb2"),
    (IMPORT_SWAP, DEFAULT): ("import swap only", "#f0d098"),
    (IMPORT_SWAP, KEPT): ("import swap only, when malloc keeps its pages", "#d08a10"),
}
PANELS_ACROSS = 4
COSTS: dict[str, tuple[str, Callable[[Measurement], float]]] = {
    "Time for the loss and its gradient": ("ms", lambda found: found.seconds * 1e3),
    "Memory beyond logits and gradient": ("MB", lambda found: (found.peak_bytes or 0) / 1e6),
}
JOB_NAMES = {"ctc": "CTC", "coco": "CoCO"}


def _panel(axes: Axes, workloads: list[list[Row]]) -> None:
    """A bar is the median over a workload's rows, and its whisker their range."""
    present = {
        (name, row.allocator) for rows in workloads for row in rows for name in row.contenders
    }
    series = [key for key in SERIES if key in present]
    height = 0.8 / len(series)
    for index, (name, allocator) in enumerate(series):
        label, colour = SERIES[name, allocator]
        for place, rows in enumerate(workloads):
            ratios = [row.speedup(name) or 0 for row in rows if row.allocator == allocator]
            if not ratios:
                continue
            middle, y = median(ratios), place - 0.4 + height * (index + 0.5)
            axes.barh(y, middle, height, color=colour, label=label)
            axes.hlines(y, min(ratios), max(ratios), color="black", linewidth=0.8)
            axes.annotate(
                f"{middle:.1f}x",
                (max(ratios), y),
                (3, 0),
                textcoords="offset points",
                va="center",
                size=7,
            )
    axes.axvline(1, color="grey", linestyle=":", linewidth=1)
    axes.set_yticks(range(len(workloads)), [rows[0].case.workload for rows in workloads])
    axes.set_ylim(len(workloads) - 0.4, -0.6)
    axes.margins(x=0.18)
    axes.set_title(workloads[0][0].case.job, loc="left")
    axes.spines[["top", "right"]].set_visible(False)


def draw(machine: dict[str, Any], rows: list[Row], path: Path) -> None:
    groups = list(by_workload([row for row in rows if not row.error]).values())
    if not groups:
        raise ValueError("there is no measured row to draw")
    across = min(PANELS_ACROSS, len(groups))
    down = math.ceil(len(groups) / across)
    figure = Figure(figsize=(max(7, 4 * across), 0.9 + 3.2 * down), layout="constrained")
    legend: dict[str, Any] = {}
    for index, group in enumerate(groups, 1):
        axes = figure.add_subplot(down, across, index)
        _panel(axes, group)
        legend.update(zip(*reversed(axes.get_legend_handles_labels()), strict=True))
    figure.suptitle(f"Times faster than the fastest peer ({_hardware(machine)})")
    figure.legend(handles=legend.values(), loc="outside lower center", ncols=2, frameon=False)
    _save(figure, path)


def draw_costs(machine: dict[str, Any], rows: list[Row], path: Path) -> None:
    """A pair of bars for each job and workload, from the rows with malloc as it is by default."""
    usable = [row for row in rows if not row.error and row.allocator == DEFAULT]
    groups = [workload for workloads in by_workload(usable).values() for workload in workloads]
    if not groups:
        raise ValueError("there is no measured row to draw")
    figure = Figure(figsize=(9, 1.2 + 0.62 * len(groups)), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, (title, (unit, figure_of)) in zip(panels, COSTS.items(), strict=True):
        for offset, label, colour, pick in (
            (-0.2, "the fastest other way", "#b0b0b0", Row.peer),
            (0.2, "coco_loss", "#1f6fb2", lambda row: row.contenders[OURS]),
        ):
            values = [median(figure_of(pick(row)) for row in group) for group in groups]
            places = [place + offset for place in range(len(groups))]
            bars = axes.barh(places, values, 0.38, color=colour, label=label)
            texts = [f"{value:,.{0 if value >= 10 else 1}f} {unit}" for value in values]
            axes.bar_label(bars, texts, padding=3, size=9)
        axes.set(title=title, xticks=[], ylim=(len(groups) - 0.5, -0.5))
        axes.margins(x=0.25)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].set_yticks(range(len(groups)), [_in_words(group[0].case) for group in groups], size=9)
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    figure.suptitle(_hardware(machine), size=9, color="grey")
    _save(figure, path)


def _in_words(case: Case) -> str:
    batch, frames, _, classes = case.shape
    name = JOB_NAMES.get(case.job, case.job)
    return f"{name}\n{batch:,} sequences of {frames:,} frames, {classes:,} classes"


def _hardware(machine: dict[str, Any]) -> str:
    on_cpu = f"{machine['cpu']}, {machine['simd']}, threads: {machine['threads']}"
    return on_cpu if machine["device"] == "cpu" else machine["device"]


def _save(figure: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
