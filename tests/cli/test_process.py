"""What only a real process shows: imports, pipes, signals and terminals."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

COMMAND = [sys.executable, "-m", "knowtrace"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and terminals")


def on_a_terminal(*arguments, columns=120):
    ours, theirs = os.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": str(columns)}
    with subprocess.Popen([*COMMAND, *arguments], stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # How Linux says that the other end has closed.
            while chunk := os.read(ours, 65536):
                shown += chunk
    os.close(ours)
    return process.returncode, shown.decode()


@pytest.mark.parametrize("arguments", [["--help"], ["fit", "--help"], ["--version"]])
def test_help_imports_nothing_heavy(arguments):
    done = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:], *arguments], text=True, **PIPES)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "typer" in imported
    assert not imported & {"numba", "polars", "numpy"}


@posix_only
def test_a_closed_pipe_ends_quietly():
    with subprocess.Popen([*COMMAND, "simulate", "--learners", "5000"], **PIPES) as process:
        assert process.stdout.readline().startswith(b"learner,")
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
    assert process.returncode == 0


@posix_only
def test_a_first_run_says_it_is_compiling_and_ctrl_c_leaves_no_trace(knowtrace, tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    with subprocess.Popen(
        [*COMMAND, "fit", "log.csv", "-o", "m.json"],
        env=environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job inherits SIG_IGN.
        **PIPES,
    ) as process:
        assert process.stderr.readline() == b"Compiling (first run only)...\n"
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert not Path("m.json").exists()


@posix_only
def test_a_terminal_gets_a_table_in_which_text_stays_text(knowtrace):
    Path("odd.csv").write_text("learner,skill,correct\n[bold]x[/] :smile:,a\x1b]0;title\x07b,1\n")
    status, shown = on_a_terminal("mastery", "r.csv", "odd.csv")
    assert status == 0
    assert "Reading" in shown
    assert "[bold]x[/] :smile:" in shown
    assert "0.7268" in shown
    assert r"a\x1b]0;title\x07b" in shown
    assert "\x07" not in shown


@posix_only
def test_a_narrow_terminal_gets_every_column_with_no_value_broken(knowtrace):
    status, shown = on_a_terminal("predict", "r.csv", "log.csv", columns=50)
    assert status == 0
    assert shown.count("skill_1_item_") + shown.count("skill_2_item_") == 360
    assert "0.4100" in shown
    assert "fallback" in shown
