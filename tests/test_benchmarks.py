"""That the harness measures what it says. No speed is asserted."""

import subprocess
import sys
from pathlib import Path

import pytest

import knowtrace as kt

ROOT = Path(__file__).resolve().parents[1]
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="peak memory comes from getrusage")


def python(*arguments):
    return subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True, check=True
    ).stdout


def test_peak_memory_is_the_commands_own():
    script = """
import sys
from benchmarks.timing import run
ballast = b"x" * 300_000_000
print(run(sys.executable, "-c", "held = b'x' * 100_000_000").peak_mb)
"""
    assert 100 < float(python("-c", script)) < 150


def test_the_table_has_our_held_out_log_loss_and_says_who_is_missing(tmp_path):
    train, test = tmp_path / "train.csv", tmp_path / "test.csv"
    log = kt.simulate(learners=30)
    log.head(len(log) // 2).write_csv(train)
    log.tail(len(log) // 2).write_csv(test)
    printed = python("-m", "benchmarks.real_logs", tmp_path, "--repeats", "1")
    assert f"{kt.compare(train, ['bkt'], test=test)['log_loss'].item():.4f}" in printed
    assert "pyBKT is left out" in printed
