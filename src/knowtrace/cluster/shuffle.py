"""What workers do to turn parts of files into partitions, each with all the rows of some learners.

A file that is read whole is checked whole. The cells of a larger one are dealt out as they stand and checked
in each partition, since some checks need all of a learner's rows.
"""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import Any
from zlib import crc32

import numpy as np
import polars as pl

from knowtrace.cluster.allocator import reusing_buffers
from knowtrace.cluster.cutting import Part
from knowtrace.cluster.packing import Packed, packed, unpacked
from knowtrace.data import rows, several
from knowtrace.data.cells import distinct, plain_numbers
from knowtrace.data.draft import Draft
from knowtrace.data.formats import file_sheet
from knowtrace.data.formats.delimited import joined
from knowtrace.data.formats.sheet import Columns, Kind
from knowtrace.data.formats.text import WHOLE
from knowtrace.data.layouts import layout_of
from knowtrace.data.layouts.layout import Layout
from knowtrace.data.log import Log
from knowtrace.data.options import ReadOptions
from knowtrace.data.places import Places
from knowtrace.data.read import log_of
from knowtrace.data.skills_map import apply_skills_map
from knowtrace.errors import InputError
from knowtrace.models.steps import sorted_by_code


@dataclass(frozen=True, eq=False)
class Share:
    """The rows that a part of a file has for one partition."""

    file: int
    draft: Draft
    unchecked: Layout | None
    """The layout to check the rows by, unless that is done."""

    def __reduce__(self) -> tuple[Callable[..., "Share"], tuple[Any, ...]]:
        draft, lines = self.draft, self.draft.places.listed
        assert lines is not None
        bare = _like(draft, replace(draft.places, listed=None), {}, {})
        skipped = packed(pl.Series(lines - np.arange(len(lines), dtype=lines.dtype)))
        cells = ({name: packed(c) for name, c in group.items()} for group in (draft.columns, draft.others))
        return _arrived, (self.file, bare, self.unchecked, skipped, *cells)


def _arrived(
    file: int, bare: Draft, unchecked: Layout | None, skipped: Packed, *cells: dict[str, Packed]
) -> Share:
    lines = unpacked(skipped).to_numpy()
    places = replace(bare.places, listed=lines + np.arange(len(lines), dtype=lines.dtype))
    columns, others = ({name: unpacked(column) for name, column in group.items()} for group in cells)
    return Share(file, _like(bare, places, columns, others), unchecked)


@reusing_buffers()
def deal(
    parts: list[Part], count: int, keep: Collection[str] | None, options: ReadOptions
) -> list[list[Share]]:
    """Read some parts, and give each of `count` partitions its shares of them."""
    dealt = [_dealt(part, count, keep, options) for part in parts]
    return [list(shares) for shares in zip(*dealt, strict=True)]


def _dealt(part: Part, count: int, keep: Collection[str] | None, options: ReadOptions) -> list[Share]:
    sheet = file_sheet(part.open(), options, part.stretch)
    layout = layout_of(sheet, options)
    if layout.wide or sheet.numbered_learners:
        raise InputError(
            f"A cluster reads logs with a row for each answer, and {part.name} is a gradebook or a file of "
            "sequences. Use it on one machine, without a scheduler."
        )
    draft = rows.unchecked(sheet, layout, keep, options)
    if part.stretch == WHOLE:
        rows.checked(draft, layout)
    else:
        draft.clean_ids("learner")
    learners = draft.labels.get("learner") or distinct(draft.columns["learner"])
    # Unlike Python's hash and polars', a CRC is the same on every machine.
    homes = np.array([*(crc32(name.encode()) % count for name in learners.names.to_list()), 0], np.int32)
    order, offsets = sorted_by_code(homes[learners.codes], count)
    places, columns, others = draft.places, _rechunked(draft.columns), _rechunked(draft.others)
    last = places.first + len(order) if places.listed is None else places.listed.max(initial=0)
    width: Any = np.int32 if last < 2**31 else np.int64  # Less to hold and to send.
    shares = []
    for number, (first, end) in enumerate(pairwise(offsets)):
        picked = pl.Series(order[first:end].view(np.uint32))
        lines = places.numbers(order[first:end].astype(width, copy=False))
        own = _like(
            draft,
            replace(places, listed=lines.astype(width, copy=False)),
            *({name: column.gather(picked) for name, column in group.items()} for group in (columns, others)),
        )
        own.left_out = [] if number else own.left_out
        shares.append(Share(part.number, own, None if part.stretch == WHOLE else layout))
    return shares


@reusing_buffers()
def drafts_of(dealt: list[list[Share]]) -> list[Draft]:
    """A partition's checked rows of each file, from the shares that it was dealt."""
    drafts = []
    for _, group in groupby((share for shares in dealt for share in shares), lambda share: share.file):
        shares = list(group)
        parts = [share.draft for share in shares]
        lines = np.concatenate([part.places.listed for part in parts])
        draft = _like(
            parts[0],
            replace(parts[0].places, listed=lines),
            _joined([part.columns for part in parts]),
            _joined([part.others for part in parts]),
        )
        draft.sheet.notes = list(dict.fromkeys(note for part in parts for note in part.sheet.notes))
        drafts.append(rows.checked(draft, layout) if (layout := shares[0].unchecked) else draft)
    if (skills_map := drafts[0].options.get("skills_map")) is not None and any(map(len, drafts)):
        apply_skills_map(drafts, skills_map)
    several.drop_overlap(drafts)
    return drafts


def survey(drafts: list[Draft]) -> tuple[tuple[several.Span, Counter[str]], ...]:
    """What partitions must agree on: each file's span, and which of its other columns are not numbers."""
    return tuple((several.Span.of(draft), Counter(_texts(draft))) for draft in drafts)


def _texts(draft: Draft) -> list[str]:
    return [
        name
        for name, cells in draft.others.items()
        if cells.count() and plain_numbers(cells).dtype == pl.String
    ]


def partition_of(
    drafts: list[Draft], texts: list[Counter[str]], ordering: several.Ordering, keep: Collection[str] | None
) -> Log:
    """The partition as a log, which may have no rows."""
    copies = [_like(draft, draft.places, dict(draft.columns), draft.others) for draft in drafts]
    for copy, draft, text in zip(copies, drafts, texts, strict=True):
        copy.labels.update(draft.labels)
        if not copy.sheet.typed:
            copy.others = {name: c if name in text else plain_numbers(c) for name, c in copy.others.items()}
            copy.sheet.typed = True
    several.put_in_order(copies, ordering)
    return log_of(copies, keep)


def _like(draft: Draft, places: Places, columns: Columns, others: Columns) -> Draft:
    """A draft of other rows, which can travel and be changed without touching this one."""
    sheet = replace(draft.sheet, read=_read_already, places=places, notes=list(draft.sheet.notes))
    return Draft(
        sheet,
        draft.options,
        draft.layout,
        dict(draft.origins),
        others,
        columns,
        rewritten=set(draft.rewritten),
        left_out=list(draft.left_out),
    )


def _read_already(kinds: Mapping[str, Kind]) -> Columns:
    raise RuntimeError("A partition has its cells, and no file to read more from.")


def _rechunked(columns: Columns) -> Columns:
    return {name: column.rechunk() for name, column in columns.items()}


def _joined(parts: list[Columns]) -> Columns:
    """A part with no orders has read the times instead, which count only if every part has."""
    names = [name for name in parts[0] if all(name in part for part in parts)]
    return {name: joined([part[name] for part in parts]) for name in names}
