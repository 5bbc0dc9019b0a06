"""A panel for each job: bars of our speed as a multiple of the fastest peer's."""

import math
from pathlib import Path
from statistics import median
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.cases import JOBS
from bench.contest import IMPORT_SWAP, OURS
from bench.results import Row

SERIES = {OURS: ("coco_loss", "#1f6fb2"), IMPORT_SWAP: ("import swap only", "#e0a030")}
PANELS_ACROSS = 4


def _panel(axes: Axes, rows: list[Row]) -> None:
    """A bar is the median over a workload's rows, and its whisker their range."""
    workloads = list(dict.fromkeys(row.case.workload for row in rows))
    names = [name for name in SERIES if name in rows[0].contenders]
    height = 0.8 / len(names)
    for index, name in enumerate(names):
        label, colour = SERIES[name]
        for place, workload in enumerate(workloads):
            ratios = [row.speedup(name) or 0 for row in rows if row.case.workload == workload]
            middle, y = median(ratios), place - 0.4 + height * (index + 0.5)
            axes.barh(y, middle, height, color=colour, label=label)
            axes.hlines(y, min(ratios), max(ratios), color="black", linewidth=0.8)
            axes.annotate(
                f"{middle:.1f}x",
                (max(ratios), y),
                (3, 0),
                textcoords="offset points",
                va="center",
                size=8,
            )
    axes.axvline(1, color="grey", linestyle=":", linewidth=1)
    axes.set_yticks(range(len(workloads)), workloads)
    axes.set_ylim(len(workloads) - 0.4, -0.6)
    axes.margins(x=0.18)
    axes.set_title(rows[0].case.job, loc="left")
    axes.spines[["top", "right"]].set_visible(False)


def draw(machine: dict[str, Any], rows: list[Row], path: Path) -> None:
    groups = [[row for row in rows if row.case.job == job and not row.error] for job in JOBS]
    groups = [group for group in groups if group]
    if not groups:
        raise ValueError("there is no measured row to draw")
    across = min(PANELS_ACROSS, len(groups))
    down = math.ceil(len(groups) / across)
    figure = Figure(figsize=(max(7, 4 * across), 0.9 + 2.7 * down), layout="constrained")
    legend: dict[str, Any] = {}
    for index, group in enumerate(groups, 1):
        axes = figure.add_subplot(down, across, index)
        _panel(axes, group)
        legend.update(zip(*reversed(axes.get_legend_handles_labels()), strict=True))
    on_cpu = f"{machine['cpu']}, {machine['simd']}, threads: {machine['threads']}"
    hardware = on_cpu if machine["device"] == "cpu" else machine["device"]
    figure.suptitle(f"Times faster than the fastest peer ({hardware})")
    figure.legend(handles=legend.values(), loc="outside lower center", ncols=2, frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
