"""Reading a command's log and model."""

import sys
import warnings
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from knowtrace.cli.console import note
from knowtrace.data.options import ReadOptions
from knowtrace.data.sources import SUFFIXES
from knowtrace.errors import InputError, ReadingNote
from knowtrace.progress import report
from knowtrace.wording import counted

if TYPE_CHECKING:
    from knowtrace.data.log import Log, Reading
    from knowtrace.models.base import Model
    from knowtrace.models.irt_bkt import IRTBKT

_BLAS = "scipy.linalg.cython_blas"


def read(
    files: list[Path], reader: ReadOptions, keep: Collection[str] | None = None, carry: bool = False
) -> "Log":
    """Read a log for a model to work on, and pass on what the reader has to say about it."""
    from knowtrace.data.read import read_log

    report("Reading")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(_warm_up)  # polars reads without the interpreter, which numba can use meanwhile.
        log = read_log(files, keep=keep, carry=carry, **reader)
    pass_on(log.reading)
    return log


def pass_on(reading: "Reading") -> None:
    note(*reading.notes, *left_out(reading.left_out, f"of {reading.source}"))


def _warm_up() -> None:
    """Load numba's machinery without its search for a BLAS.

    That search imports scipy.linalg, a sixth of a short command's time, only to choose how `np.convolve`
    is compiled. No kernel uses that, and this process compiles nobody else's.
    """
    from knowtrace.kernels.jit import warm_up

    if _BLAS in sys.modules:
        return warm_up()
    sys.modules[_BLAS] = None  # type: ignore[assignment]  # Python's way to make an import fail.
    try:
        return warm_up()
    finally:
        del sys.modules[_BLAS]


def left_out(reasons: dict[str, int], of_what: str) -> list[str]:
    return [
        f"Left {counted(rows, 'row')} out {of_what}: {reason}." for reason, rows in reasons.items() if rows
    ]


def is_table(path: Path) -> bool:
    """Whether a file is named like a table rather than like a saved model."""
    return Path(path.name.lower().removesuffix(".gz")).suffix in SUFFIXES - {".json"}


def from_params(table: Path, **classes_by: Any) -> "Model":
    """BKT from a table of its parameters, passing on any doubt about them."""
    from knowtrace.models.bkt import BKT

    with warnings.catch_warnings(record=True, action="always", category=ReadingNote) as heard:
        model = BKT.from_params(table, **classes_by)
    for warning in heard:
        note(str(warning.message))
    return model


def load_model(path: Path, threads: int | None = None) -> "Model":
    """A saved model, or classic BKT from a table of its parameters."""
    from knowtrace.models.registry import load

    try:
        model = from_params(path) if is_table(path) else load(path)
    except InputError as error:
        if not _is_log(path):
            raise
        raise InputError(
            f"{path} is a log of answers, where a model is expected. Make one with "
            "`knowtrace fit LOG -o model.json`, and name it before the log."
        ) from error
    model.threads = threads
    return model


def _is_log(path: Path) -> bool:
    from knowtrace.data.read import read_log

    try:
        return not read_log(path, keep=()).reading.numbered_learners
    except InputError:
        return False


def joint_model(model: "Model", command: str) -> "IRTBKT":
    """The model, for a command that only irt-bkt has."""
    from knowtrace.models.irt_bkt import IRTBKT

    if not isinstance(model, IRTBKT):
        raise InputError(f"Only irt-bkt has {command}, and this model is {model.name}.")
    return model
