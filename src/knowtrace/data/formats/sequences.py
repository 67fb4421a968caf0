"""Files with no header: the sequence files of the deep-learning papers, and hmm-scalable's input."""

import re

import numpy as np
import polars as pl

from knowtrace.data.cells import numbers
from knowtrace.data.formats.sheet import Sheet, sheet_of
from knowtrace.data.formats.text import File
from knowtrace.data.options import flag
from knowtrace.data.places import Places, Rows
from knowtrace.errors import InputError

# What the lines after each learner's first one hold.
_LINES = {
    "three-line": ("skill", "correct"),
    "four-line": ("item", "skill", "correct"),
    "four-line-skills-first": ("skill", "item", "correct"),
}
SEQUENCE_FORMATS = (*_LINES, "hmm-scalable")


def format_advice(lines: list[str]) -> str:
    """The format to name, if a file's first lines look like one of these."""
    rows = [re.split(r"[,;\t]", text) for line in lines[:20] if (text := line.strip(",;\t \r\n"))][:4]
    widths = [len(row) for row in rows]
    coded = all(re.fullmatch(r"[-\d_ ]+", cell) for row in rows[1:] for cell in row)
    if widths and all(len(row) == 4 and row[0] in ("1", "2", ".") for row in rows) and "\t" in lines[0]:
        guess = "hmm-scalable"
    elif coded and len(rows) == 4 and widths[0] <= 2 and widths[0] < widths[1] == widths[2] == widths[3]:
        guess = "four-line, or --format four-line-skills-first if skills come before items"
    elif len(rows) >= 3 and rows[0] == [str(widths[1])] and widths[1] == widths[2]:
        guess = "three-line"
    else:
        return ""
    return f"It looks like a file with no header: give --format {guess} (read_log's format= in Python)."


def sequence_sheet(file: File, layout: str) -> Sheet:
    blocks = [pl.Series(block.decode().split("\n")[:-1], dtype=pl.String) for block in file.blocks()]
    lines = pl.concat([pl.Series(dtype=pl.String), *blocks]).str.strip_chars().str.strip_chars_end(",;\t ")
    filled = np.flatnonzero((lines != "").to_numpy()) + 1
    if not len(filled):
        raise InputError(f"{file.name} is empty.")
    read = _hmm_scalable if layout == "hmm-scalable" else _sequences
    sheet = read(lines.filter(lines != ""), Places(file.name, listed=filled), layout)
    sheet.layout = layout
    sheet.notes += file.notes
    return sheet


def _refuse(rows: Rows, places: Places, layout: str, problem: str) -> None:
    if len(rows):
        raise InputError(f"{places.of(rows[0])}: {problem} in the {layout} format. Check {flag('format')}.")


def _hmm_scalable(lines: pl.Series, places: Places, layout: str) -> Sheet:
    separator = next((mark for mark in "\t;," if mark in lines[0]), "\t")  # A spreadsheet may have saved it.
    cells = lines.str.split(separator)
    _refuse(
        np.flatnonzero(cells.list.len() != 4), places, layout, "a line has four cells, separated by tabs,"
    )
    observed, learner, item, skill = (cells.list.get(n).str.strip_chars(' "') for n in range(4))
    codes = numbers(observed).cast(pl.Float64)
    unknown = ~(codes.is_in([1.0, 2.0]).fill_null(False) | (observed == "."))
    _refuse(np.flatnonzero(unknown), places, layout, "an answer is 1 (right), 2 (wrong) or . (unknown)")
    correct = (2 - codes).cast(pl.Int8)
    skill = skill.replace(".", None).str.replace_all("~+", "~~")
    return sheet_of(["learner", "skill", "correct", "item"], [learner, skill, correct, item], places)


def _sequences(lines: pl.Series, places: Places, layout: str) -> Sheet:
    roles = _LINES[layout]
    step = len(roles) + 1
    cells = lines.str.replace_all('"', "").str.replace_all("[;\t]", ",").str.split(",")
    widths = cells.list.len().to_numpy().astype(np.int64)
    whole = len(lines) - len(lines) % step
    lengths = widths[step - 1 : whole : step]
    uneven = (widths[:whole] != np.repeat(lengths, step)) & (np.arange(whole) % step > 0)
    _refuse(np.flatnonzero(uneven), places, layout, "a learner's lines have as many cells as their answers")
    _refuse(np.arange(whole, len(lines)), places, layout, f"each learner has {step} lines")

    # A learner's first line is "length", "id", "id,length" or "number,id", depending on the paper.
    first, last = (cells.gather_every(step).list.get(n).str.strip_chars() for n in (0, -1))
    is_length = (last.cast(pl.Int64, strict=False) == pl.Series(lengths)).fill_null(False)
    if step == 3:
        _refuse(
            np.flatnonzero(~is_length) * step, places, layout, "a learner's first line counts their answers"
        )
    numbered = is_length.all() and bool((widths[::step] == 1).all())
    learners = pl.Series(np.arange(1, len(first) + 1)) if numbered else first if is_length.all() else last

    owners = np.repeat(np.arange(len(first)), lengths)
    columns = {role: cells.gather_every(step, n).explode() for n, role in enumerate(roles, 1)}
    sheet = sheet_of(
        ["learner", *roles],
        [learners.gather(owners), *columns.values()],
        places.take(owners * step + step - 1),
    )
    sheet.numbered_learners = numbered
    if "item" in columns and columns["skill"].n_unique() > columns["item"].n_unique():
        other = "four-line" if layout != "four-line" else "four-line-skills-first"
        sheet.notes.append(f"{places.source} has more skills than items. Should it be --format {other}?")
    return sheet
