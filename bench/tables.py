"""Rows as text: aligned for a terminal, or as Markdown."""

from collections.abc import Iterable
from typing import Any

from bench.cases import JOBS, LOGIT_KINDS
from bench.contest import FLOOR, IMPORT_SWAP, OURS
from bench.results import Row

# heading: width in a terminal, negative for text that is aligned left
COLUMNS = {
    "job": -20,
    "workload": -16,
    "logits": -9,
    "ours ms": 8,
    "fastest peer": -12,
    "peer ms": 8,
    "ratio": 6,
    "import swap": 11,
    "over floor": 10,
    "ours MB": 7,
    "peer MB": 7,
    "notes": -1,
}
LEGEND = (
    "Times are medians. ratio: the fastest peer's time over ours from logits; import swap: the "
    "same with the caller's log_softmax left in. MB: peak memory beyond the inputs and gradients."
)


def _number(value: float | None, unit: str = "") -> str:
    if value is None:
        return ""
    return f"{value:.0f}{unit}" if value >= 100 else f"{value:.3g}{unit}"


def _megabytes(size: int | None) -> str:
    return "" if size is None else f"{size / 1e6:.1f}"


def cells(row: Row) -> dict[str, str]:
    case = row.case
    text = dict.fromkeys(COLUMNS, "")
    text |= {"job": case.job, "workload": case.workload, "logits": case.logits}
    notes = [case.variation(), *(f"without {name} ({why})" for name, why in row.dropped.items())]
    if row.error:
        notes.append(f"FAILED: {row.error}")
    else:
        ours, peer = row.contenders[OURS], row.contenders[row.fastest_peer()]
        floor, scipy = row.contenders.get(FLOOR), row.contenders.get("scipy")
        text |= {
            "ours ms": _number(ours.seconds * 1e3),
            "fastest peer": row.fastest_peer(),
            "peer ms": _number(peer.seconds * 1e3),
            "ratio": _number(row.speedup(OURS), "x"),
            "import swap": _number(row.speedup(IMPORT_SWAP), "x"),
            "over floor": _number(ours.seconds / floor.seconds if floor else None, "x"),
            "ours MB": _megabytes(ours.peak_bytes),
            "peer MB": _megabytes(peer.peak_bytes),
        }
        if scipy:
            notes.append(_number(scipy.seconds / ours.seconds, "x scipy"))
        if "matmuls" in ours.figures:
            notes.append(f"{ours.figures['matmuls']:.1f} matmuls to {peer.figures['matmuls']:.1f}")
    return text | {"notes": ", ".join(filter(None, notes))}


def _aligned(texts: Iterable[str]) -> str:
    pairs = zip(texts, COLUMNS.values(), strict=True)
    return "  ".join(
        t.rjust(width) if width > 0 else t.ljust(-width) for t, width in pairs
    ).rstrip()


def heading() -> str:
    return _aligned(COLUMNS)


def line(row: Row) -> str:
    return _aligned(cells(row).values())


def machine_line(machine: dict[str, Any]) -> str:
    return "; ".join(f"{name}: {value}" for name, value in machine.items())


def worst(rows: list[Row], count: int) -> list[Row]:
    """Failures first, then the lowest ratios."""
    return sorted(rows, key=lambda row: row.speedup(OURS) or 0)[:count]


def markdown_table(rows: list[Row], omit: str = "") -> str:
    """Columns that are empty throughout are left out."""
    body = [cells(row) for row in rows]
    names = [name for name in COLUMNS if name != omit and any(text[name] for text in body)]
    rule = ["---:" if COLUMNS[name] > 0 else "---" for name in names]
    lines = [names, rule, *([text[name].replace("|", r"\|") for name in names] for text in body)]
    return "\n".join(f"| {' | '.join(texts)} |" for texts in lines)


def markdown_by_job(rows: list[Row]) -> str:
    workloads = list(dict.fromkeys(row.case.workload for row in rows))

    def place(row: Row) -> tuple[int, int]:
        return workloads.index(row.case.workload), LOGIT_KINDS.index(row.case.logits)

    groups = {job: sorted((row for row in rows if row.case.job == job), key=place) for job in JOBS}
    return "\n\n".join(
        f"### {job}\n\n{markdown_table(group, omit='job')}"
        for job, group in groups.items()
        if group
    )
