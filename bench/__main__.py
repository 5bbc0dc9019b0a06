"""Times coco_loss beside the fastest installed peer, after checking that they agree.

    python -m bench                                    every job on its workloads
    python -m bench --job ctc coco --workload nat      some rows
    python -m bench --job ctc --workload 4x900x70x501  any shape
    python -m bench sweep                              untuned shapes and call forms, and the worst
    python -m bench report run.json --chart run.png    a Markdown summary and a chart from --json
    python -m bench report run.json --full             every row, in a table for each job

On a CPU each row is measured with malloc as it is by default, and with one that keeps its pages.
The exit status is 1 if our call failed or disagreed on any row.
"""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import product
from pathlib import Path

from bench import allocators, cases, environment
from bench.sweep import sweep_cases

BUDGETS = {"run": 0.3, "sweep": 0.2}
WORST_ROWS = 20


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m bench", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("mode", nargs="?", choices=("run", "sweep", "report"), default="run")
    add("file", nargs="?", type=Path, help="the JSON to report on")

    add = parser.add_argument_group(
        "rows (run makes every combination; the others filter)"
    ).add_argument
    add("--job", nargs="+", choices=cases.JOBS, metavar="JOB", help=", ".join(cases.JOBS))
    workloads = f"{', '.join(cases.WORKLOADS)}, BxTxSxV, or BxNxM for assignment"
    add("--workload", nargs="+", help=workloads)
    add("--logits", nargs="+", choices=cases.LOGIT_KINDS)
    add("--dtype", nargs="+", choices=cases.DTYPES)
    add("--layout", nargs="+", choices=cases.LAYOUTS)
    add("--call", nargs="+", choices=cases.CALLS, help="how ours is called; peers stay eager")
    add("--forward-only", dest="backward", action="store_const", const=[False])
    add("--hidden", nargs="+", type=int, help="hidden size of the projection jobs (512)")

    add = parser.add_argument_group("measuring").add_argument
    add("--device", default="cpu", help="cpu, cuda or cuda:N")
    add("--threads", type=int, help="for every contender (torch's default)")
    add("--allocator", nargs="+", choices=allocators.VARIABLES, help="settings of malloc (both)")
    simd = "hold coco_loss, torch and jax to this instruction set ($COCO_LOSS_SIMD)"
    add(
        "--simd",
        choices=environment.SIMD_TARGETS,
        default=os.getenv("COCO_LOSS_SIMD") or None,
        help=simd,
    )
    budget = "seconds of timing a row (0.3; sweep 0.2); slow rows take longer"
    add("--budget", type=float, help=budget)

    add = parser.add_argument_group("output").add_argument
    add("--json", type=Path, help="rewritten after every row")
    add("--worst", type=int, help=f"list this many of the lowest ratios (sweep: {WORST_ROWS})")
    add("--full", action="store_true", help="report: every row instead of the summary")
    add("--chart", type=Path, help="report: where to draw the chart")
    add("--costs", type=Path, help="report: where to draw time and memory beside the peer's")
    return parser


def _passes(case: cases.Case, options: argparse.Namespace) -> bool:
    filters = ("job", "workload", "logits", "dtype", "layout", "call", "backward", "hidden")
    return all(getattr(case, f) in getattr(options, f) for f in filters if getattr(options, f))


def _cases(options: argparse.Namespace) -> list[cases.Case]:
    if options.mode == "sweep":
        return [case for case in cases.in_running_order(sweep_cases()) if _passes(case, options)]
    on_gpu = options.device != "cpu"
    plain = cases.workload_cases(options.job, options.workload, options.logits, on_gpu)
    forms = ("dtype", "layout", "call", "backward", "hidden")
    varied = {name: getattr(options, name) for name in forms if getattr(options, name)}
    changes = [dict(zip(varied, values, strict=True)) for values in product(*varied.values())]
    return cases.in_running_order(replace(case, **change) for case in plain for change in changes)


def _measure(options: argparse.Namespace) -> int:
    selected = _cases(options)
    if not selected:
        raise ValueError("no row matches these options")
    possible = allocators.available(options.device)
    if not set(options.allocator or ()) <= set(possible):
        raise ValueError("malloc's setting can be chosen only on a CPU, with glibc")
    environment.configure(options.device, options.simd)
    # Only now, since these read the environment as they load.
    import torch

    from bench import machine, results, runner, tables

    environment.share_threads(options.threads)
    device = torch.device(options.device)
    if device.type == "cuda":
        if (device.index or 0) >= torch.cuda.device_count():
            raise ValueError(f"torch {torch.__version__} does not see a GPU {options.device!r}")
        torch.cuda.set_device(device.index or 0)

    description = machine.describe(device)
    print(tables.machine_line(description), tables.LEGEND, tables.heading(), sep="\n\n", flush=True)
    budget = options.budget or BUDGETS[options.mode]
    rows: list[results.Row] = []
    with ExitStack() as stack:
        hosts = {
            name: stack.enter_context(closing(allocators.Host(name)))
            for name in options.allocator or possible
        }
        for case in selected:
            for allocator, host in hosts.items():
                try:
                    host.run(environment.share_threads, description["threads"])
                    rows.append(host.run(runner.measure, case, device, budget, allocator))
                except BrokenProcessPool:
                    rows.append(results.Row(case, allocator, error="its process died"))
            print(tables.line(rows[-len(hosts) :]), flush=True)
            if options.json:
                results.save(options.json, description, rows)
    if options.worst or options.mode == "sweep":
        worst = tables.worst(rows, options.worst or WORST_ROWS)
        print("\nWorst ratios", tables.heading(), *map(tables.line, worst), sep="\n")
    failed = sum(row.error is not None for row in rows)
    if failed:
        print(f"\n{failed} of {len(rows)} rows FAILED")
    return int(failed > 0)


def _report(options: argparse.Namespace) -> int:
    from bench import results, tables

    description, rows = results.load(options.file)
    rows = [row for row in rows if _passes(row.case, options)]
    if not rows:
        raise ValueError(f"no row of {options.file} matches these options")
    if options.worst:
        body = tables.markdown_table([*map(tables.cells, tables.worst(rows, options.worst))])
    else:
        body = tables.markdown_by_job(rows) if options.full else tables.markdown_summary(rows)
    print(tables.machine_line(description), tables.LEGEND, body, sep="\n\n")
    if options.chart or options.costs:
        from bench import chart

        for draw, path in ((chart.draw, options.chart), (chart.draw_costs, options.costs)):
            if path:
                draw(description, rows, path)
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_intermixed_args(arguments)
    reporting = options.mode == "report"
    if reporting != (options.file is not None) or (
        (options.chart or options.costs or options.full) and not reporting
    ):
        parser.error("use a JSON file as in `report FILE [--full] [--chart IMAGE]`")
    numbers = [options.threads, options.budget, options.worst, *(options.hidden or ())]
    if any(number is not None and not number > 0 for number in numbers):
        parser.error("--threads, --budget, --worst and --hidden must be positive")
    if not re.fullmatch(r"cpu|cuda(:\d+)?", options.device):
        parser.error(f"--device must be cpu, cuda or cuda:N: {options.device!r}")
    try:
        return _report(options) if reporting else _measure(options)
    except (ValueError, FileNotFoundError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    sys.exit(main())
