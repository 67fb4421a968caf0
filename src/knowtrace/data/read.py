"""From files or a frame to a `Log`."""

import math
import warnings
from collections import Counter
from collections.abc import Collection
from numbers import Real
from typing import Any, TypeAlias, Unpack, get_args

import polars as pl

from knowtrace.data.cells import distinct, plain_numbers
from knowtrace.data.draft import Draft
from knowtrace.data.forks import refuse_broken_fork
from knowtrace.data.formats import is_frame, open_sheet
from knowtrace.data.frames import is_pandas, pandas_values
from knowtrace.data.headers import distinct_names
from knowtrace.data.layouts.layout import JOIN
from knowtrace.data.log import COLUMNS, NAME_JOINER, Log, Reading, Table, end_to_end, stacked
from knowtrace.data.options import DateOrder, Files, Format, ReadOptions, flag
from knowtrace.data.rows import draft_of
from knowtrace.data.several import Ordering, Span, put_in_order, reconcile, repeats_order
from knowtrace.data.skills_map import apply_skills_map, give_one_skill
from knowtrace.data.sources import files_of
from knowtrace.errors import InputError, ReadingNote, UnknownOptionError
from knowtrace.wording import listing, suggestion

Source: TypeAlias = Log | Files | Table | pl.LazyFrame

_CHOICES = {"format": get_args(Format), "date_order": get_args(DateOrder)}


def read_log(
    source: Source,
    *,
    keep: Collection[str] | None = None,
    carry: bool = False,
    **options: Unpack[ReadOptions],
) -> Log:
    """Read a log of answers from a file, a folder, a glob, a list of files, or a pandas or polars frame.

    Known exports and common column names are recognised. Otherwise name columns by keyword:
    `read_log("answers.csv", learner="Student", skill="Topic", correct="Right?")`. The other columns
    are `item`, `item_group`, `id`, `time` and `order`, and the other options `format`, `skills_map`,
    `pass_mark`, `date_order`, `encoding` and `sheet`; `ReadOptions` describes each.

    `keep` names the columns to read besides learner, skill, correct and what orders the rows. None
    reads them all. With `carry`, the rest still come back beside results.

    What had to be assumed is in the log's `reading.notes`, and is also warned of as a `ReadingNote`.
    """
    check_options(options)
    refuse_broken_fork()
    if isinstance(source, Log):
        if given := [name for name, value in options.items() if value is not None]:
            raise InputError(
                f"This log has been read already, so {given[0]}= cannot apply. Give it with the source."
            )
        return source
    keep = None if keep is None else {keep} if isinstance(keep, str) else set(keep)
    in_memory = is_frame(source) and not isinstance(source, pl.LazyFrame)
    keep = None if carry and not in_memory else keep
    sources = [source] if is_frame(source) else files_of(source)  # type: ignore[arg-type]
    keep = kept_of_files(keep, len(sources), options)
    drafts = [draft_of(open_sheet(one, options), keep, options) for one in sources]
    if options.get("skills_map") is not None:
        apply_skills_map(drafts, options["skills_map"])
    if len(drafts) > 1:
        reconcile(drafts)
    put_in_order(drafts, Ordering.of(list(map(Span.of, drafts)), lambda: repeats_order(drafts)))
    log = log_of(drafts, keep)
    announce(log.reading, len(log))
    if not in_memory:
        return log
    given_rows = _given(source, drafts[0])
    index = given_rows.index if is_pandas(given_rows) else None
    return Log(log.frame, log.reading, index, given_rows).knowing(drafts[0].labels)


def kept_of_files(keep: Collection[str] | None, files: int, options: ReadOptions) -> Collection[str] | None:
    """Each file's order may start again, so several files need their times too."""
    return {*keep, "time"} if files > 1 and keep is not None and options.get("time") != "" else keep


def announce(reading: Reading, rows: int) -> None:
    """Refuse a log with no rows, and warn of what was assumed."""
    if not rows:
        causes = "; ".join(f"{count:,} left out as {reason}" for reason, count in reading.left_out.items())
        raise InputError(f"{reading.source} has no rows to use{f' ({causes})' if causes else ''}.")
    for note in reading.notes:
        warnings.warn(note, ReadingNote, stacklevel=3)


def log_of(drafts: list[Draft], keep: Collection[str] | None) -> Log:
    """One log from drafts that have been checked and reconciled."""
    if not any("skill" in draft.columns for draft in drafts):
        give_one_skill(drafts)
    reading = _reading(drafts)
    frames = [_frame(draft, keep) for draft in drafts]
    full_names = end_to_end([(_full_names(draft), len(draft)) for draft in drafts])
    if len(drafts) > 1:
        names = dict.fromkeys([*COLUMNS, *(name for frame in frames for name in frame.columns)])
        whole = [stacked(name, frames) for name in names if any(name in frame.columns for frame in frames)]
        return Log(pl.DataFrame(whole), reading, full_names=full_names)
    return Log(frames[0], reading, full_names=full_names).knowing(drafts[0].labels)


def check_options(options: ReadOptions) -> None:
    """Refuse a misspelt option, or a value of the wrong kind."""
    for name, value in options.items():
        if name not in ReadOptions.__annotations__:
            raise UnknownOptionError(
                f"read_log has no option {name!r}.{suggestion(name, ReadOptions.__annotations__)}"
            )
        if value is None or name == "skills_map":
            continue
        if name == "pass_mark":
            if not isinstance(value, Real) or not math.isfinite(value) or float(value) <= 0:
                raise InputError(f"{flag(name)} must be a number above 0, not {value!r}.")
        elif not isinstance(value, str):
            raise InputError(f"{name}= takes text, not {value!r}.")
        elif name in _CHOICES and value not in _CHOICES[name]:
            raise InputError(f"{flag(name)} is one of {listing(_CHOICES[name])}, not {value!r}.")


def _reading(drafts: list[Draft]) -> Reading:
    first = drafts[0]
    left_out: Counter[str] = Counter()
    for draft in drafts:
        for reason, places in draft.left_out:
            left_out[reason] += 0 if places.listed is None else len(places.listed)
    return Reading(
        source=first.sheet.name + (f" and {len(drafts) - 1:,} more" if len(drafts) > 1 else ""),
        files=tuple(draft.sheet.file for draft in drafts if draft.sheet.file),
        layout=", ".join(dict.fromkeys(draft.layout for draft in drafts)),
        columns={role: JOIN.join(first.origins[role]) for role in COLUMNS if role in first.origins},
        left_out=dict(left_out),
        notes=tuple(dict.fromkeys(note for draft in drafts for note in draft.sheet.notes)),
        numbered_learners=any(draft.sheet.numbered_learners for draft in drafts),
        left_out_at=tuple(entry for draft in drafts for entry in draft.left_out),
        places=tuple((len(draft), draft.places) for draft in drafts),
    )


def _full_names(draft: Draft) -> pl.Series | None:
    if not (draft.unpivoted and draft.sheet.file):
        return None
    items = draft.labels.get("item") or distinct(draft.columns["item"])
    titles = items.names.str.strip_prefix(draft.item_prefix)
    names = [NAME_JOINER.join(draft.full_names(title)) for title in titles]
    return items.spread(pl.Series(names, dtype=pl.Categorical))


def _riding_name(name: str) -> str:
    """The name of a column that rides along, which must not pass for one of ours."""
    return f"{name}_input" if name in COLUMNS else name


def _frame(draft: Draft, keep: Collection[str] | None) -> pl.DataFrame:
    sheet = draft.sheet
    columns = {role: draft.columns[role] for role in COLUMNS if role in draft.columns}
    ours = {names[0] for names in draft.origins.values() if len(names) == 1}
    titles = set(sheet.titles)
    for name, cells in draft.others.items():
        nameless = name not in titles and not cells.count()
        if name not in ours and (keep is None or name in keep) and not nameless:
            columns[_riding_name(name)] = cells if sheet.typed else plain_numbers(cells)
    return pl.DataFrame(columns)


def _given(table: Any, draft: Draft) -> Any:
    """The caller's frame with the log's rows, and our columns beside any that it names differently."""
    header, origins = draft.sheet.header, draft.origins
    kept = [n for n, name in enumerate(header) if not draft.unpivoted or name in draft.others]
    names = distinct_names(
        [h if origins.get(h) == (h,) else _riding_name(h) for h in map(header.__getitem__, kept)]
    )
    same = {
        role: header.index(of[0])
        for role, of in origins.items()
        if len(of) == 1 and role not in draft.rewritten
    }
    made = {role: column for role, column in draft.columns.items() if role not in same}
    for role, position in same.items():
        if role not in names:
            kept, names = [*kept, position], [*names, role]
    if not is_pandas(table):
        columns = {name: table.to_series(n) for name, n in zip(names, kept, strict=True)}
        return pl.DataFrame(
            {k: c if draft.rows is None else c[draft.rows] for k, c in columns.items()} | made
        )
    rows = table.copy(deep=False) if kept == list(range(len(header))) else table.iloc[:, kept]
    if (labels := list(rows.columns)) != names:
        stays = [name == header[n] and name not in COLUMNS for name, n in zip(names, kept, strict=True)]
        rows.columns = [old if stay else new for old, new, stay in zip(labels, names, stays, strict=True)]
    rows = rows if draft.rows is None else rows.iloc[draft.rows]
    rows = rows.reset_index(drop=True) if draft.unpivoted else rows
    return rows.assign(**{role: pandas_values(column) for role, column in made.items()}) if made else rows
