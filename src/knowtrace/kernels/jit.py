"""How every kernel is compiled and cached."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.registry import cpu_target
from numpy.typing import NDArray

from knowtrace import progress

Floats: TypeAlias = NDArray[np.float64]
Codes: TypeAlias = NDArray[np.int32]
Offsets: TypeAlias = NDArray[np.int64]
Outcomes: TypeAlias = NDArray[np.int8]
Flags: TypeAlias = NDArray[np.bool_]

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Threads come from a pool outside the kernels, which is safe under fork and inside a server. No flag
# here assumes away NaN or infinity, or lets sums be reordered.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "nsz"}, "no_cfunc_wrapper": True}
# Kernels allocate nothing, so they do without reference counts, which would cost more than the arithmetic.
# numba documents this option only under `register_jitable`, and as private. It changes nothing but speed.
if hasattr(cpu_target.options, "_nrt"):
    _OPTIONS["_nrt"] = False


def kernel(function: _Function, **options: bool) -> _Function:
    """Compile a function that Python calls, keeping the machine code on disk where that is possible."""
    # numba names its cache files after the function, and checks only that function's own file for changes.
    function.__qualname__ += "_" + _digest(function.__module__, Path(function.__code__.co_filename))
    try:
        compiled = numba.njit(cache=True, **_OPTIONS | options)(function)
    except RuntimeError:  # Neither the install nor the user's cache folder can be written.
        compiled = numba.njit(**_OPTIONS | options)(function)
    return cast(_Function, compiled)


def brief_kernel(function: _Function) -> _Function:
    """A kernel so short that it keeps the interpreter lock, which would take longer to win back."""
    return kernel(function, nogil=False)


def inlined(function: _Function) -> _Function:
    """Compile a function that only kernels call, into each of them."""
    return cast(_Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def subroutine(function: _Function) -> _Function:
    """Compile a function that only kernels call, once, because it is too long to gain from inlining."""
    return cast(_Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


@cache
def _digest(module: str, file: Path) -> str:
    """Of all that a module imports from its package, since kernels compile in its functions and constants."""
    package, root, files = module.partition(".")[0], file.parents[module.count(".")], [file]
    digest = hashlib.sha256()
    for source in files:  # It grows as imports are found.
        text = source.read_bytes() if source.is_file() else b""
        digest.update(b"" if source == file else text)
        for origin, names in re.findall(rf"\nfrom ({package}\b\S*) import (\([^)]*|.*)", text.decode()):
            path = root.joinpath(*origin.split("."))
            modules = [path / name for name in re.findall(r"\w+", names)] if path.is_dir() else [path]
            files += [found for each in modules if (found := each.with_suffix(".py")) not in files]
    return digest.hexdigest()[:10]


def warm_up() -> None:
    """Load numba's own machinery, which the first kernel call would otherwise wait for."""
    with numba.core.compiler_lock.global_compiler_lock:
        cpu_target.target_context.refresh()


class _CompileNotice(event.Listener):  # type: ignore[misc]
    def on_start(self, compiling: event.Event) -> None:
        if compiling.data["dispatcher"].py_func.__module__.startswith(__package__):
            progress.report("Compiling (first run only)")

    def on_end(self, compiling: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
