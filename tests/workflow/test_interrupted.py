"""The command in a process of its own, stopped from outside."""

import signal
import subprocess
import sys
import time

import pytest

from tests.workflow.cohorts import contents, differing_files, status

resource = pytest.importorskip("resource")
COMMAND = sys.executable, "-m", "prostate_da"


def assert_unfinished_then_resumes(cohort, out, baseline, cache):
    assert status(out) == "running"
    assert [name for name in contents(out) if not name.startswith(".")] == ["run.json"]
    cohort.run(out, cache=cache)
    assert differing_files(out, baseline.out) == []


@pytest.mark.parametrize(
    ("stop", "once_there_is", "exit_status"),
    [
        (signal.SIGKILL, "out/.prostate-da/*/maps/*", -signal.SIGKILL),
        (signal.SIGINT, "cache/exam-*", 130),
    ],
    ids=["kill", "ctrl-c"],
)
def test_a_stopped_run_resumes(cohort, baseline, tmp_path, out, stop, once_there_is, exit_status):
    cache = tmp_path / "cache"
    with subprocess.Popen(
        [*COMMAND, *cohort.command(out, "--cache", cache)],
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background jobs, as in CI, inherit an ignored Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not list(tmp_path.glob(once_there_is)):
            time.sleep(0.005)
        process.send_signal(stop)
        errors = process.communicate()[1]
    assert process.returncode == exit_status, errors
    assert "Traceback" not in errors
    assert_unfinished_then_resumes(cohort, out, baseline, cache)


def test_a_write_cut_short_is_told_and_resumes(cohort, baseline, tmp_path, out):
    """A limit on the size of files fails a write halfway, as a full disk does."""
    cache = tmp_path / "cache"
    done = subprocess.run(
        [*COMMAND, *cohort.command(out, "--cache", cache)],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000)),
    )
    assert done.returncode == 2, done.stderr
    assert f"while writing {cache}" in done.stderr
    assert "free space" in done.stderr
    assert "Traceback" not in done.stderr
    assert not list(cache.glob(".partial*"))
    assert_unfinished_then_resumes(cohort, out, baseline, cache)
