"""The driver of `make gpu-check`, on stand-in stages that need no GPU."""

import fcntl
import subprocess
import sys

import pytest

from tools import gpu_check
from tools.gpu_check import Stage, run_stages


def stage(name, code, share=1, **options):
    return Stage(name, [sys.executable, "-S", "-c", code], share, **options)


def report(folder):
    return (folder / "report.md").read_text()


def test_passing_stages_are_reported_with_their_output(tmp_path):
    stages = [
        stage("first", "import os; print(os.environ['WORD'] * 2)", environment={"WORD": "ab"}),
        stage("second", "import sys; print(6 * 7, file=sys.stderr)"),
    ]
    assert run_stages(stages, tmp_path, 600)
    assert report(tmp_path).startswith("# GPU check: PASSED")
    assert [s.output for s in stages] == ["abab\n", "42\n"]
    assert "\nabab\n" in report(tmp_path)


def test_later_stages_run_after_a_failure(tmp_path):
    stages = [
        stage("broken", "raise SystemExit(3)"),
        Stage("absent", [str(tmp_path / "no-such-tool")], 1),
        stage("last", "pass"),
    ]
    assert not run_stages(stages, tmp_path, 600)
    text = report(tmp_path)
    assert text.startswith("# GPU check: NOT PASSED")
    assert "| broken | failed: exit status 3 |" in text
    assert "| absent | failed: cannot run" in text
    assert "| last | passed |" in text


def test_nothing_runs_after_a_failed_build(tmp_path):
    stages = [stage("build", "raise SystemExit(1)", essential=True), stage("tests", "pass")]
    assert not run_stages(stages, tmp_path, 600)
    assert "| tests | not run |" in report(tmp_path)


def test_the_report_is_current_while_a_stage_runs(tmp_path):
    reader = stage("reader", f"print(open({str(tmp_path / 'report.md')!r}).read())")
    run_stages([stage("first", "pass"), reader], tmp_path, 600)
    assert "NOT PASSED" in reader.output
    assert "| first | passed |" in reader.output
    assert "| reader | did not finish |" in reader.output


def test_a_hung_stage_is_ended_and_the_next_one_runs(tmp_path):
    stages = [stage("hung", "import time; time.sleep(600)", share=0.2), stage("next", "pass", 600)]
    assert not run_stages(stages, tmp_path, 600)
    assert stages[0].status.startswith("timed out")
    assert stages[1].status == "passed"


def test_what_a_stage_leaves_running_is_killed(tmp_path):
    lock = tmp_path / "lock"
    # The child inherits both the lock and the deafness to SIGINT.
    leaver = f"""
import fcntl, os, signal, time
signal.signal(signal.SIGINT, signal.SIG_IGN)
held = open({str(lock)!r}, "w")
fcntl.flock(held, fcntl.LOCK_EX)
if os.fork() == 0:
    time.sleep(60)
    print("survived", file=held, flush=True)
"""
    assert run_stages([stage("leaver", leaver)], tmp_path, 600)
    with lock.open() as released:
        fcntl.flock(released, fcntl.LOCK_EX)
        assert released.read() == ""


def test_a_long_output_is_cut_in_the_report_and_whole_in_the_log(tmp_path):
    run_stages([stage("chatty", "for n in range(1000): print(f'line {n}.')")], tmp_path, 600)
    assert "line 999." in report(tmp_path)
    assert "line 0." not in report(tmp_path)
    assert "line 0." in (tmp_path / "output.log").read_text()


def test_one_stage_runs_alone(tmp_path):
    command = [sys.executable, "-m", "tools.gpu_check", "memcheck", "--out", tmp_path / "out"]
    without_toolkit = {"PATH": str(tmp_path), "CUDA_HOME": str(tmp_path)}
    run = subprocess.run(command, cwd=gpu_check.ROOT, env=without_toolkit, capture_output=True)
    assert run.returncode == 1
    assert "| memcheck | failed: cannot run compute-sanitizer" in report(tmp_path / "out")
    assert "| build |" not in report(tmp_path / "out")


def test_an_unknown_stage_is_refused(capsys):
    with pytest.raises(SystemExit):
        gpu_check.main(["memchek"])
    assert "no stage memchek" in capsys.readouterr().err
