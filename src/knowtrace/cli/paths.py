"""Refusing a bad output path before any long work is done."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import typer

from knowtrace.cli.console import inert
from knowtrace.data.sources import files_of, would_include
from knowtrace.errors import InputError


def table_output(context: typer.Context, path: Path | None) -> Path | None:
    """The callback of an option that names a table to write. A cluster writes a folder instead."""
    if path is not None and context.params.get("scheduler") is None:
        from knowtrace.data.tables import table_format

        try:
            table_format(path)
        except InputError as error:
            raise typer.BadParameter(inert(str(error))) from None
    return path


def check_outputs(arguments: dict[str, Any]) -> None:
    """Check a command's outputs, which are `output` and any `save_...`, against its other paths."""
    outputs = {
        name: path
        for name, path in arguments.items()
        if isinstance(path, Path) and (name == "output" or name.startswith("save_"))
    }
    if len({os.path.realpath(path) for path in outputs.values()}) < len(outputs):
        raise InputError("Two outputs would go to the same file. Give each a name of its own.")
    others = [value for name, value in arguments.items() if name not in outputs]
    values = [each for value in others for each in (value if isinstance(value, list) else [value])]
    inputs = [value for value in values if isinstance(value, Path)]
    as_folder = arguments.get("scheduler") is not None and isinstance(arguments.get("model"), Path)
    for output in outputs.values():
        if as_folder:  # A table from a cluster, of which the library checks the rest.
            _check_apart(output, _real(output) / "part-00000.parquet", inputs)
        else:
            check_output(output, inputs)


def check_output(output: Path, inputs: Sequence[Path]) -> None:
    """Refuse a file that cannot be written, is one of the inputs under any name, or would become one."""
    target = _real(output)
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {output}: there is no folder {output.parent}.")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"Cannot write {output}: you may not write in {target.parent}.")
    if target.exists():
        if not target.is_file():
            raise InputError(f"Cannot write {output}: it is not a regular file. Give the name of a file.")
        if any(target.samefile(file) for path in inputs for file in _existing(path)):
            raise InputError(f"Will not write {output}: this command reads that file. Choose another name.")
    _check_apart(output, target, inputs)


def _check_apart(output: Path, target: Path, inputs: Sequence[Path]) -> None:
    for path in inputs:
        with suppress(OSError, RuntimeError):  # Whatever reads an odd name says so better.
            if would_include(path, target):
                raise InputError(
                    f"Will not write {output}: the next command to read {path} would take it for part of "
                    "the log. Write it somewhere else."
                )


def _real(output: Path) -> Path:
    return Path(os.path.realpath(os.path.expanduser(output)))  # noqa: PTH111 - Path's own raise on odd names.


def _existing(path: Path) -> list[Path]:
    with suppress(InputError):  # Whatever reads a missing input says so better.
        return files_of(path)
    return []
