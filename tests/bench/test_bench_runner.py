"""The runner on very small shapes. Nothing here depends on how long a call takes."""

import os
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from dataclasses import replace
from unittest import mock

import pytest
import torch

import coco_loss
from bench import allocators, cases, environment, inputs, machine, meters, results, runner, tables
from bench.__main__ import main
from bench.allocators import DEFAULT, KEPT
from bench.cases import Case, parse_shape
from bench.contest import FLOOR, IMPORT_SWAP, OURS, Contender
from bench.jobs import alignment, assignment, losses, make_contest
from bench.results import Measurement, Row
from bench.sweep import sweep_cases

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def without_optional_peers(monkeypatch):
    """They are slow to start, and the runner must do without them."""
    for module in (alignment, assignment, losses, machine):
        monkeypatch.setattr(module, "optional_module", lambda name: None)
    with mock.patch.dict(os.environ):
        yield


def small(job, **options):
    name = "3x5x7" if job == "assignment" else "3x12x5x11"
    return Case(job, name, parse_shape(name), hidden=8, **options).applicable()


def measure(case):
    return runner.measure(case, CPU, budget=1e-9)


@pytest.mark.parametrize("job", cases.JOBS)
@pytest.mark.parametrize(
    "options",
    [
        {"logits": "untrained", "layout": "sliced"},
        {"logits": "peaked", "layout": "batch-first", "call": "module"},
        {"dtype": "bfloat16", "layout": "class-strided", "backward": False},
    ],
)
def test_every_job_agrees_with_its_peers(job, options):
    row = measure(small(job, **options))
    assert (row.error, row.dropped) == (None, {})
    assert row.contenders[OURS].samples > 0
    assert (IMPORT_SWAP in row.contenders) == (job in ("ctc", "coco"))


@pytest.mark.parametrize(
    ("job", "function", "spoil", "complaint"),
    [
        ("ctc", "ctc_loss", lambda loss: loss * 1.01, "the loss"),
        ("ctc", "ctc_loss", lambda loss: loss + 0.01 * (loss - loss.detach()), "the gradient"),
        ("coco", "coco_loss", lambda loss: 0 * loss + loss.detach(), "the gradient"),
        ("projection", "ctc_loss", lambda loss: 2 * loss - loss.detach(), "hidden gradient"),
        ("gather", "gather_log_probs", lambda table: table.roll(1, 2), "the table"),
        ("gather", "gather_log_probs", lambda table: 2 * table - table.detach(), "the gradient"),
        ("fixed-cost", "ctc_loss", lambda loss: 2 * loss - loss.detach(), "the gradient"),
        ("ctc-align", "ctc_align", lambda a: a._replace(labels=a.labels.roll(1, 1)), "labels"),
        ("greedy-decode", "ctc_greedy_decode", lambda d: (d[0].flip(1), d[1]), "tokens"),
        ("glance-mask", "glance_mask", torch.zeros_like, "chosen frames"),
        ("assignment", "linear_assignment", lambda columns: columns.flip(1), "a total"),
        ("assignment", "linear_assignment", torch.zeros_like, "column twice"),
    ],
)
def test_a_wrong_answer_is_not_timed(monkeypatch, job, function, spoil, complaint):
    right = getattr(coco_loss, function)
    monkeypatch.setattr(coco_loss, function, lambda *a, **k: spoil(right(*a, **k)))
    row = measure(small(job))
    assert row.error.startswith("ours: Disagreement")
    assert complaint in row.error
    assert not row.contenders


def test_a_broken_further_peer_is_named_and_left_out(monkeypatch):
    def with_wrong_peer(case, device):
        contest = make_contest(case, device)
        wrong = Contender("wrong", lambda logits: (torch.tensor(0.0), logits))
        return replace(contest, contenders=[*contest.contenders, wrong])

    monkeypatch.setattr(runner, "make_contest", with_wrong_peer)
    row = measure(small("ctc"))
    assert row.fastest_peer() == "torch"
    assert "without wrong (Disagreement" in tables.line([row])


def timed_row(case, allocator=DEFAULT, **changes):
    times = {OURS: 2.0, IMPORT_SWAP: 5.0, FLOOR: 1.6, "torch": 30.0, "optax": 20.0} | changes
    contenders = {name: Measurement(name in ("torch", "optax"), t) for name, t in times.items()}
    return Row(case, allocator, contenders=contenders)


def test_ratios_are_to_the_fastest_peer_under_each_setting():
    shown = tables.cells([timed_row(small("ctc")), timed_row(small("ctc"), KEPT, torch=8.0)])
    columns = ("fastest peer", "ratio", "ratio, pages kept", "import swap", "swap, pages kept")
    assert [shown[name] for name in columns] == ["optax", "10x", "4x", "4x", "1.6x"]
    assert shown["over floor"] == "1.25x"


def test_a_case_is_as_bad_as_its_worse_setting():
    fast = [timed_row(small("ctc"), optax=10.0)]
    slow = [timed_row(small("coco")), timed_row(small("coco"), KEPT, torch=1.0)]
    failed = [Row(small("axe"), error="no")]
    assert tables.worst([*fast, *slow, *failed], 2) == [failed, slow]


def test_the_summary_takes_the_median_over_kinds_of_logits():
    rows = [
        timed_row(small("ctc", logits=kind), allocator, optax=seconds / speed)
        for kind, seconds in zip(cases.LOGIT_KINDS, (12.0, 28.0, 16.0), strict=True)
        for allocator, speed in ((DEFAULT, 1), (KEPT, 2))
    ]
    rows += [timed_row(replace(row.case, workload="nat"), row.allocator) for row in rows[:1]]
    heading, _, *lines = tables.markdown_summary(rows).splitlines()
    assert [heading, *lines] == [
        "| job | nat | other workloads |",
        "| ctc | 10x | 3x12x5x11 8.0x (4.0x) |",
        "| ctc, import swap | 4.0x | 3x12x5x11 3.2x (1.6x) |",
    ]


@pytest.mark.parametrize(
    ("over_floor", "flagged"),
    [([1.1], False), ([0.73], False), ([0.5, 1.1], False), ([0.5, 0.5], True)],
)
def test_a_row_under_the_floor_is_repeated_and_then_flagged(monkeypatch, over_floor, flagged):
    """Skipped padding and streamed stores let us be somewhat under it."""
    timings = iter(over_floor)

    def scripted_round(entrants, budget, device):
        for entrant in entrants:
            entrant.times.append(next(timings) if entrant.contender.name == OURS else 1.0)

    monkeypatch.setattr(runner, "_timing_round", scripted_round)
    monkeypatch.setattr(runner, "UNCACHED_BYTES", 0)
    row = measure(small("ctc"))
    assert row.over_floor() == over_floor[-1]
    assert ("UNDER THE FLOOR" in tables.markdown_summary([row])) == flagged


@pytest.mark.parametrize("inherited", [DEFAULT, KEPT])
def test_each_setting_runs_in_a_process_that_started_with_it(inherited):
    os.environ.update(allocators.VARIABLES[inherited])
    for allocator, most_maps in (DEFAULT, None), (KEPT, "0"):
        with closing(allocators.Host(allocator)) as host:
            assert host.run(os.getenv, "MALLOC_MMAP_MAX_") == most_maps
            assert (host.run(os.getpid) == os.getpid()) == (allocator == inherited)


def test_a_worker_that_dies_is_replaced():
    with closing(allocators.Host(KEPT)) as host:
        with pytest.raises(BrokenProcessPool):
            host.run(os._exit, 1)
        assert host.run(os.getenv, "MALLOC_MMAP_MAX_") == "0"


def test_the_peer_of_a_projection_takes_three_matmuls():
    assert measure(small("projection")).contenders["torch"].figures["matmuls"] == 3


def test_peak_memory_counts_what_was_freed_again():
    _, peak = meters.with_peak_bytes(lambda: torch.ones(10**7).sum(), CPU)
    if peak is None:
        pytest.skip("this system does not report resident memory")
    assert peak >= 35e6


@pytest.mark.parametrize("layout", cases.LAYOUTS)
def test_layouts_and_rotated_copies_hold_the_same_values(layout):
    logits = inputs.make_logits(small("ctc", layout=layout), CPU)
    assert logits.is_contiguous() == (layout == "time-major")
    copies = runner.copies_to_rotate(logits, cache_bytes=2 * logits.nbytes)
    assert len({copy.data_ptr() for copy in copies}) == 5
    for copy in copies:
        assert torch.equal(copy, inputs.make_logits(small("ctc"), CPU))
        assert copy.stride() == logits.stride()


def test_every_generated_target_has_a_ctc_path():
    shapes = {case.shape for case in sweep_cases() if case.shape.classes}
    for shape in shapes | {*cases.WORKLOADS.values(), parse_shape("50x9x9x3")}:
        batch = inputs.make_batch(shape)
        assert 0 < batch.targets.min() <= batch.targets.max() < shape.classes
        assert batch.input_lengths.min() >= 0.7 * shape.frames
        for target, frames, tokens in zip(*batch.on(CPU), strict=True):
            assert tokens + (target[:tokens].diff() == 0).sum() <= frames


def test_a_simd_target_binds_the_peers_too():
    variables = {"XLA_FLAGS": "--mine"}
    environment.configure("cpu", "baseline", variables)
    assert variables["COCO_LOSS_SIMD"] == "baseline"
    assert variables["ATEN_CPU_CAPABILITY"] == "default"
    assert variables["XLA_FLAGS"] == "--mine --xla_cpu_max_isa=SSE4_2"


@pytest.fixture(scope="module")
def saved_run(tmp_path_factory):
    if KEPT not in allocators.available("cpu"):
        pytest.skip("the second setting of malloc needs glibc")
    path = tmp_path_factory.mktemp("bench") / "run.json"
    rows = "--job coco assignment --workload 2x9x3x7 1x4x4 --logits random --dtype float32 float16"
    with mock.patch.dict(os.environ):
        assert main([*rows.split(), "--budget", "1e-9", "--json", str(path)]) == 0
    return path


def test_a_run_is_saved_and_reported(saved_run, capsys):
    description, rows = results.load(saved_run)
    assert description["threads"] == torch.get_num_threads()
    assert [(row.case.job, row.case.dtype, row.allocator, row.dropped) for row in rows] == [
        (job, dtype, allocator, {})
        for job in ("coco", "assignment")
        for dtype in ("float32", "float16")
        for allocator in (DEFAULT, KEPT)
    ]
    assert main(["report", str(saved_run)]) == 0
    assert capsys.readouterr().out.count("| 1x4x4 ") == 2
    assert main(["report", str(saved_run), "--full", "--job", "coco"]) == 0
    text = capsys.readouterr().out
    assert text.count("| 2x9x3x7 | random |") == 2
    assert "### assignment" not in text


def test_the_chart_is_drawn(saved_run, tmp_path):
    pytest.importorskip("matplotlib")
    assert main(["report", str(saved_run), "--chart", str(tmp_path / "chart.svg")]) == 0
    assert "import swap only, when malloc keeps its pages" in (tmp_path / "chart.svg").read_text()


def test_the_figure_of_time_and_memory_is_drawn(saved_run, tmp_path):
    pytest.importorskip("matplotlib")
    figure = tmp_path / "costs.svg"
    assert main(["report", str(saved_run), "--job", "coco", "--costs", str(figure)]) == 0
    assert "2 sequences of 9 frames, 7 classes" in figure.read_text()


def test_a_failed_row_fails_the_sweep(monkeypatch, capsys):
    monkeypatch.setattr(coco_loss, "linear_assignment", lambda cost, check: 1 / 0)
    assert main(["sweep", "--workload", "1x3x3", "--allocator", DEFAULT]) == 1
    assert "FAILED: ours: ZeroDivisionError" in capsys.readouterr().out.split("Worst ratios")[1]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--workload huge", "BxTxSxV"),
        ("--workload 1x3x4x9", "S <= T"),
        ("--job assignment --workload nat", "no row"),
        ("--threads 0", "positive"),
        ("--device tpu", "cpu, cuda"),
        ("--device cuda --allocator kept", "only on a CPU"),
        ("report", "report FILE"),
        (f"report {os.devnull}", "was not written by"),
    ],
)
def test_bad_options_are_explained(arguments, complaint, capsys):
    with pytest.raises(SystemExit):
        main(arguments.split())
    assert complaint in capsys.readouterr().err.splitlines()[-1]
