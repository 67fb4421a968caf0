import importlib.util
import sys

import numba
import numpy as np
import pytest

from knowtrace import progress

SOURCE = """
from knowtrace.kernels.jit import kernel

@kernel
def first(values):
    return values[0]
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Imports a kernel from a folder of its own, as a new process would."""
    (tmp_path / "example.py").write_text(SOURCE)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))

    def imported():
        spec = importlib.util.spec_from_file_location("knowtrace.kernels.example", tmp_path / "example.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, spec.name, module)
        spec.loader.exec_module(module)
        return module.first

    return imported


@pytest.mark.parametrize(
    ("unwritable", "compilations"), [([], 1), (["__pycache__"], 1), (["__pycache__", "home"], 2)], ids=str
)
def test_kernels_are_cached_where_they_can_be_and_run_regardless(install, tmp_path, unwritable, compilations):
    for name in unwritable:
        (tmp_path / name).touch()  # Unlike a folder's permissions, a file in its place stops root too.
    stages = []
    with progress.watched_by(lambda stage, done, total: stages.append(stage)):
        assert [install()(np.array([7.0])) for _ in range(2)] == [7, 7]
    assert stages == ["Compiling (first run only)"] * compilations
