"""Rows as text: aligned for a terminal, or as Markdown."""

from collections.abc import Callable, Container, Iterable
from statistics import median
from typing import Any

from bench.allocators import DEFAULT, KEPT
from bench.cases import JOBS, LOGIT_KINDS
from bench.contest import FLOOR, IMPORT_SWAP, OURS
from bench.results import Row, by_case, by_workload

# heading: width in a terminal, negative for text that is aligned left
COLUMNS = {
    "job": -20,
    "workload": -16,
    "logits": -9,
    "ours ms": 8,
    "fastest peer": -13,
    "peer ms": 8,
    "ratio": 6,
    "ratio, pages kept": 17,
    "import swap": 11,
    "swap, pages kept": 16,
    "over floor": 10,
    "ours MB": 7,
    "peer MB": 7,
    "notes": -1,
}
LEGEND = (
    "Times are medians. ratio: the fastest peer's time over ours from logits; import swap: the "
    "same with the caller's log_softmax left in; pages kept: with a malloc that keeps freed "
    "memory. MB: peak memory beyond the inputs and gradients."
)


def _number(value: float | None, unit: str = "") -> str:
    if value is None:
        return ""
    return f"{value:.0f}{unit}" if value >= 100 else f"{value:.3g}{unit}"


def _megabytes(size: float | None) -> str:
    return "" if size is None else f"{size / 1e6:.1f}"


def _median(rows: list[Row], figure: Callable[[Row], float | None]) -> float | None:
    figures = [value for row in rows if (value := figure(row)) is not None]
    return median(figures) if figures else None


def _distinct(texts: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(filter(None, texts)))


def _warnings(row: Row) -> list[str]:
    setting = " with pages kept" if row.allocator == KEPT else ""
    return [
        *(f"without {name} ({why})" for name, why in row.dropped.items()),
        f"FAILED{setting}: {row.error}" if row.error else "",
        f"UNDER THE FLOOR{setting}" if row.under_floor else "",
    ]


def _remarks(row: Row) -> list[str]:
    ours, peer = row.contenders[OURS], row.peer()
    if row.case.job == "fixed-cost":
        return [f"an empty autograd function takes {_number(row.contenders[FLOOR].seconds * 1e3)}"]
    if "scipy" in row.contenders:
        return [_number(row.contenders["scipy"].seconds / ours.seconds, "x scipy")]
    if "matmuls" in ours.figures:
        remarks = [f"{ours.figures['matmuls']:.1f} matmuls to {peer.figures['matmuls']:.1f}"]
        if (name := "relative_gradient_error") in ours.figures:
            remarks.append(f"gradient off by {ours.figures[name]:.1e} to {peer.figures[name]:.1e}")
        return remarks
    return []


def cells(rows: list[Row]) -> dict[str, str]:
    """One line for rows of one job and workload. A figure is their median under one setting."""
    measured = [row for row in rows if not row.error]
    default, kept = ([row for row in measured if row.allocator == a] for a in (DEFAULT, KEPT))
    shown = default or kept
    notes = [text for row in rows for text in (row.case.variation(), *_warnings(row))]
    if shown:
        notes += _remarks(shown[0])
    return {
        "job": rows[0].case.job,
        "workload": rows[0].case.workload,
        "logits": _distinct(row.case.logits for row in rows),
        "ours ms": _number(_median(shown, lambda row: row.contenders[OURS].seconds * 1e3)),
        "fastest peer": _distinct(row.fastest_peer() for row in shown),
        "peer ms": _number(_median(shown, lambda row: row.peer().seconds * 1e3)),
        "ratio": _number(_median(default, lambda row: row.speedup(OURS)), "x"),
        "ratio, pages kept": _number(_median(kept, lambda row: row.speedup(OURS)), "x"),
        "import swap": _number(_median(default, lambda row: row.speedup(IMPORT_SWAP)), "x"),
        "swap, pages kept": _number(_median(kept, lambda row: row.speedup(IMPORT_SWAP)), "x"),
        # Neither we nor the floor depend on malloc, so both settings measure the same thing.
        "over floor": _number(_median(measured, Row.over_floor), "x"),
        "ours MB": _megabytes(_median(shown, lambda row: row.contenders[OURS].peak_bytes)),
        "peer MB": _megabytes(_median(shown, lambda row: row.peer().peak_bytes)),
        "notes": _distinct(notes),
    }


def _aligned(texts: Iterable[str]) -> str:
    pairs = zip(texts, COLUMNS.values(), strict=True)
    return "  ".join(
        t.rjust(width) if width > 0 else t.ljust(-width) for t, width in pairs
    ).rstrip()


def heading() -> str:
    return _aligned(COLUMNS)


def line(rows: list[Row]) -> str:
    return _aligned(cells(rows).values())


def machine_line(machine: dict[str, Any]) -> str:
    return "; ".join(f"{name}: {value}" for name, value in machine.items())


def worst(rows: list[Row], count: int) -> list[list[Row]]:
    """The rows of the cases that failed, then of those with the lowest ratio under any setting."""
    return sorted(by_case(rows), key=lambda case: min(r.speedup(OURS) or 0 for r in case))[:count]


def _markdown(lines: list[list[str]], right_aligned: Container[str]) -> str:
    rule = ["---:" if name in right_aligned else "---" for name in lines[0]]
    escaped = [[text.replace("|", r"\|") for text in texts] for texts in lines]
    return "\n".join(f"| {' | '.join(texts)} |" for texts in [escaped[0], rule, *escaped[1:]])


def markdown_table(body: list[dict[str, str]], omit: tuple[str, ...] = ()) -> str:
    """Columns that are empty throughout are left out."""
    names = [name for name in COLUMNS if name not in omit and any(text[name] for text in body)]
    lines = [names, *([text[name] for name in names] for text in body)]
    return _markdown(lines, [name for name in names if COLUMNS[name] > 0])


def _ratios(rows: list[Row], contender: str) -> str:
    """The median over the kinds of logits, and in brackets the same with pages kept."""
    default, kept = (
        _median(
            [r for r in rows if r.allocator == a and not r.error], lambda r: r.speedup(contender)
        )
        for a in (DEFAULT, KEPT)
    )
    texts = [_rounded(default), f"({_rounded(kept)})" if kept else ""]
    warnings = _distinct(text for row in rows for text in _warnings(row))
    return " ".join(filter(None, [*texts, warnings]))


def _rounded(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.{0 if ratio >= 9.95 else 1}f}x"


def markdown_summary(rows: list[Row]) -> str:
    """A line for each job and call form. The usual workloads have a column each."""
    lines: dict[str, dict[str, str]] = {}
    for job, workloads in by_workload(rows).items():
        for contender, suffix in ((OURS, ""), (IMPORT_SWAP, IMPORT_SWAP)):
            for workload in workloads:
                shown = [r for r in workload if contender == OURS or contender in r.contenders]
                for form in dict.fromkeys(row.case.variation() for row in shown):
                    alike = [row for row in shown if row.case.variation() == form]
                    line = lines.setdefault(_distinct([job, form, suffix]), {})
                    line[alike[0].case.workload] = _ratios(alike, contender)
    usual = [name for name in JOBS["ctc"].workloads if any(name in each for each in lines.values())]
    body = [
        [
            title,
            *(line.get(name, "") for name in usual),
            "; ".join(f"{name} {text}" for name, text in line.items() if name not in usual),
        ]
        for title, line in lines.items()
    ]
    return _markdown([["job", *usual, "other workloads"], *body], usual)


def markdown_by_job(rows: list[Row]) -> str:
    sections = []
    for job, workloads in by_workload(rows).items():
        body = [
            cells(case)
            for workload in workloads
            for case in by_case(sorted(workload, key=lambda r: LOGIT_KINDS.index(r.case.logits)))
        ]
        sections.append(f"### {job}\n\n{markdown_table(body, ('job',))}")
    return "\n\n".join(sections)
