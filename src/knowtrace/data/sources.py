"""Which files a source stands for."""

import glob
import os
import re
from fnmatch import fnmatch
from pathlib import Path

from knowtrace.data.options import Files
from knowtrace.errors import InputError

SUFFIXES = {
    ".csv",
    ".tsv",
    ".txt",
    ".parquet",
    ".xlsx",
    ".xlsm",
    ".xls",
    ".ods",
    ".json",
    ".jsonl",
    ".ndjson",
}


def files_of(source: Files) -> list[Path]:
    """The files of a path, a folder, a glob or a list of those, each once.

    A list keeps its order. Those of a folder or glob go by name, with quiz2 before quiz10.
    """
    names = [source] if isinstance(source, str | os.PathLike) else source
    if not isinstance(names, list | tuple) or not all(isinstance(n, str | os.PathLike) for n in names):
        raise InputError(
            f"Cannot read a log from this {type(source).__name__}. "
            "Give a file, a folder, a list of files, or a pandas or polars DataFrame."
        )
    if not names:
        raise InputError("The list of files to read is empty.")
    try:
        return list({path.resolve(): path for name in names for path in _expanded(os.fspath(name))}.values())
    except (OSError, RuntimeError) as error:
        raise InputError(f"Cannot read {source}: {error}.") from error


def _expanded(name: str) -> list[Path]:
    path = Path(name).expanduser()
    if name and path.is_dir():
        found = [file for file in path.rglob("*") if _is_table(file.relative_to(path)) and file.is_file()]
        problem = f"The folder {name} holds no CSV, Parquet, Excel or JSON file."
    elif name and path.exists():
        return [path]
    else:
        matches = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207 (Path.glob is relative only)
        found = [file for file in matches if file.is_file() and not file.name.startswith("~$")]
        problem = f"Cannot read {name}: there is no such file."
    if not found:
        raise InputError(problem)
    return sorted(found, key=in_number_order)


def would_include(source: Path, file: Path) -> bool:
    """Whether a folder or a glob would stand for a file, given by its real path, once that is written."""
    source = source.expanduser()
    if source.is_dir():
        folder = source.resolve()
        return file.is_relative_to(folder) and _is_table(file.relative_to(folder))
    if source.exists() or not fnmatch(file.name, source.name):
        return False
    folders = source if source.name == "**" else source.parent
    matches = glob.glob(f"{folders}{os.sep}", recursive=True)  # noqa: PTH207
    return not file.name.startswith((".", "~$")) and file.parent in (Path(m).resolve() for m in matches)


def in_number_order(name: object) -> str:
    """A sort key that puts 2 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(name))


def _is_table(path: Path) -> bool:
    """Leaves out hidden files, Spark's markers and Excel's lock files."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    return suffix in SUFFIXES and not any(part.startswith((".", "_", "~$")) for part in path.parts)
