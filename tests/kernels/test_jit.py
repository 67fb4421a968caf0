import importlib
import sys

import numba
import pytest

from knowtrace.kernels import jit

SOURCES = {
    "numbers": "FACTOR = 2\n",
    "steps": '''"""Inlined."""
from knowtrace.kernels.jit import inlined
from example.numbers import (
    FACTOR,
)

@inlined
def scaled(value):
    return FACTOR * value
''',
    "outer": '''"""Cached."""
from knowtrace.kernels.jit import kernel
from example import steps

@kernel
def run(value):
    return steps.scaled(value)
''',
}


@pytest.fixture
def package(tmp_path, monkeypatch):
    (folder := tmp_path / "example").mkdir()
    for name, text in SOURCES.items():
        (folder / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(folder / "home"))
    return folder


def run_afresh():
    """As in a new process: the kernel's result, and whether it came from the disk."""
    jit._digest.cache_clear()
    try:
        kernel = importlib.import_module("example.outer").run
        return kernel(7), bool(kernel.stats.cache_hits)
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "example"]:
            del sys.modules[name]


@pytest.mark.parametrize(
    ("unwritable", "cached"), [([], True), (["__pycache__"], True), (["__pycache__", "home"], False)], ids=str
)
def test_kernels_are_cached_where_they_can_be_and_run_regardless(package, unwritable, cached):
    for name in unwritable:
        (package / name).touch()  # Unlike a folder's permissions, a file in its place stops root too.
    assert [run_afresh(), run_afresh()] == [(14, False), (14, cached)]


def test_a_kernel_is_compiled_again_when_anything_that_it_imports_changes(package):
    assert run_afresh() == (14, False)
    (package / "unrelated.py").write_text("FACTOR = 5\n")
    assert run_afresh() == (14, True)
    (package / "numbers.py").write_text("FACTOR = 3\n")
    assert run_afresh() == (21, False)
