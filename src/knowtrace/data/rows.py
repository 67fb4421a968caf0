"""The one reader behind every layout: from a sheet to a draft with valid columns."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl

from knowtrace.data.cells import among, folded, outcomes, refuse, trimmed
from knowtrace.data.draft import Draft, Origins
from knowtrace.data.formats.sheet import Kind, Sheet
from knowtrace.data.frames import as_text
from knowtrace.data.headers import key
from knowtrace.data.labels import SKILL_JOINER
from knowtrace.data.layouts import layout_of
from knowtrace.data.layouts.gradebooks import SUMMARY_ROWS
from knowtrace.data.layouts.layout import Layout, lacking, misspelling
from knowtrace.data.options import ReadOptions
from knowtrace.data.times import DoubtfulTime, in_zones, on_dates, ranks, times
from knowtrace.errors import InputError
from knowtrace.wording import listing

_KINDS: dict[str, Kind] = {"correct": "score", "time": "number", "order": "number", "id": "other"}
_JOINERS = {"skill": SKILL_JOINER, "learner": " ", "time": " "}


def draft_of(sheet: Sheet, keep: Collection[str] | None, options: ReadOptions) -> Draft:
    layout = layout_of(sheet, options)
    return checked(unchecked(sheet, layout, keep, options), layout)


def unchecked(sheet: Sheet, layout: Layout, keep: Collection[str] | None, options: ReadOptions) -> Draft:
    """The cells that are needed, as they stand."""
    origins = layout.origins(sheet, options)
    if not layout.wide:
        for role in ("learner", "correct"):
            if role not in origins:
                raise lacking(sheet, role)
        if "skill" not in origins and options.get("skill") is None and misspelling(sheet, "skill"):
            raise lacking(sheet, "skill")
    draft = _read(sheet, layout, origins, keep, options)
    if keep is not None and "time" in origins and "order" in origins and not draft.columns["order"].count():
        draft = _read(sheet, layout, origins, {*keep, "time"}, options)
    return draft


def checked(draft: Draft, layout: Layout) -> Draft:
    """The draft, cleaned and validated. It must have all of its learners' rows in the sheet."""
    sheet = draft.sheet
    if layout.name != "xapi":
        _drop_furniture(draft, layout)
    if layout.refine:
        layout.refine(draft)
    if "learner" not in draft.columns:
        raise lacking(sheet, "learner")
    _validate(draft, layout)
    if "id" in draft.columns:
        _merge_repeats(draft)
    _check_blanks(draft)
    if not sheet.typed:
        _note_respellings(draft)
    return draft


def _read(
    sheet: Sheet, layout: Layout, origins: Origins, keep: Collection[str] | None, options: ReadOptions
) -> Draft:
    needed = {"learner", "skill", "correct", "id", "order" if "order" in origins else "time"}
    if "id" in origins:
        needed |= {"item", "time"}  # To tell whether rows that share an id are one answer.
    if options.get("skills_map") is not None:
        needed.add("item")
    roles = {role: names for role, names in origins.items() if keep is None or role in needed or role in keep}
    helps = [layout.also or "(?!)", *(["date|日期|timezone"] if "time" in roles else [])]
    pattern = re.compile("|".join(helps))
    helpers = [name for title, names in sheet.by_key.items() if pattern.fullmatch(title) for name in names]
    ours = {name for names in origins.values() for name in names}
    carried = [name for name in sheet.header if name not in ours and (keep is None or name in keep)]

    kinds: dict[str, Kind] = dict.fromkeys(helpers + carried, "other")
    uses: dict[str, set[Kind]] = {}
    for role, names in roles.items():
        for name in names:
            uses.setdefault(name, set()).add(_KINDS.get(role, "label") if len(names) == 1 else "label")
    kinds |= {name: kind.pop() if len(kind) == 1 else "other" for name, kind in uses.items()}
    cells = sheet.read(kinds)
    beside = {*helpers, *carried}
    others = {name: column for name, column in cells.items() if name in beside}
    draft = Draft(sheet, options, layout.name, origins, others)
    for role, names in roles.items():
        draft.columns[role] = cells[names[0]] if len(names) == 1 else _joined([cells[n] for n in names], role)
    return draft


def _joined(columns: list[pl.Series], role: str) -> pl.Series:
    parts = pl.DataFrame(
        {str(n): c if c.dtype == pl.Categorical else as_text(c) for n, c in enumerate(columns)}
    )
    texts = [pl.col(name).cast(pl.String).str.strip_chars() for name in parts.columns]
    joined = pl.concat_str(texts, separator=_JOINERS.get(role, " | "), ignore_nulls=True)
    return parts.lazy().select(joined.cast(pl.Categorical)).collect(engine="streaming").to_series()


def _blank(column: pl.Series) -> pl.Series:
    if column.dtype.is_numeric():
        return column.fill_nan(None).is_null() if column.dtype.is_float() else column.is_null()
    return among(column, "")


def _drop_furniture(draft: Draft, layout: Layout) -> None:
    """Leave out empty rows, headers met again and a closing total. Each costs nothing where there is none."""
    if layout.wide:
        if draft.others:
            draft.leave_out(
                pl.select(pl.all_horizontal(map(_blank, draft.others.values()))).to_series(), "empty"
            )
        return
    correct = draft.columns["correct"]
    is_text = not (correct.dtype.is_numeric() or correct.dtype == pl.Boolean)
    if is_text or correct.has_nulls():
        said = [draft.columns[role] for role in ("skill", "learner") if role in draft.columns]
        rows = _blank(correct).arg_true()
        for column in said:
            rows = rows.filter(_blank(column.gather(rows)))
        draft.leave_out(pl.repeat(False, len(draft), eager=True).scatter(rows, True), "empty")
    if draft.sheet.typed:
        return
    if is_text and not draft.sheet.layout:
        again = among(draft.columns["correct"], draft.origins["correct"][0].lower())
        if again.any():
            titles = (draft.origins["learner"][0].lower(), "\ufeff" + draft.origins["learner"][0].lower())
            draft.leave_out(again & among(draft.columns["learner"], *titles), "the header again")
    if len(draft) > 1 and "skill" in draft.columns:
        last = {
            role: (as_text(column.tail(1))[0] or "").strip().lower() for role, column in draft.columns.items()
        }
        learner, skill = last["learner"], last["skill"]
        total = not (learner and skill) and (learner or skill).rstrip(":") in SUMMARY_ROWS
        if total or (learner == "```" and not skill):
            draft.leave_out(pl.Series(np.arange(len(draft)) == len(draft) - 1), "a summary row")


def _validate(draft: Draft, layout: Layout) -> None:
    columns, options = draft.columns, draft.options
    for role in ("learner", "skill", "item", "item_group"):
        if role in columns:
            draft.clean_ids(role)
    if columns["learner"].has_nulls():
        with draft.blaming("learner"):
            refuse(
                columns["learner"].is_null(),
                "is blank. Every row needs a learner: fill it in, or name another column with --learner",
            )
    if "id" in columns and not columns["id"].dtype.is_integer():
        columns["id"] = trimmed(as_text(columns["id"]))
    with draft.blaming("correct"):
        graded = outcomes(columns["correct"], options.get("pass_mark"), layout.words)
    if options.get("pass_mark") is not None or not (
        columns["correct"].dtype.is_numeric() or columns["correct"].dtype == pl.Boolean
    ):
        draft.rewritten.add("correct")
    columns["correct"] = graded
    if not draft.sheet.typed and graded.min() == -1 and not (graded == 0).any() and graded.max() == 1:
        draft.note(
            "no answer is 0, and -1 is read as a study event. If it means wrong here, write 0 instead."
        )
    if "order" in columns:
        with draft.blaming("order"):
            order = ranks(columns["order"], options.get("date_order"))
        columns["order"] = order.dt.epoch("us") if order.dtype.is_temporal() else order
    if "time" in columns:
        _validate_times(draft)


def _validate_times(draft: Draft) -> None:
    sheet, columns = draft.sheet, draft.columns
    beside = {key(name): cells for name, cells in draft.others.items() if name not in draft.origins["time"]}
    if (dates := beside.get("date", beside.get("日期"))) is not None:
        joined = on_dates(columns["time"], dates)
        if joined is not columns["time"]:
            draft.put("time", joined)
    is_date = key(draft.origins["time"][0]) in ("date", "日期")
    days = is_date or (False if sheet.typed or draft.options.get("time") else None)
    with draft.blaming("time"):
        try:
            parsed = times(columns["time"], draft.options.get("date_order"), days)
            if "timezone" in beside:
                parsed = in_zones(parsed, beside["timezone"], sheet.by_key["timezone"][0])
        except DoubtfulTime as doubt:
            if "order" not in columns or draft.layout == "long" or draft.options.get("time"):
                raise
            # An export numbers its rows, so it can be read rightly without its dates.
            draft.note(
                f"its times are not used, since {as_text(columns['time'])[doubt.row]!r} {doubt.problem}."
            )
            del columns["time"], draft.origins["time"]
            return
    if parsed.dtype != columns["time"].dtype and not parsed.dtype.is_numeric():
        draft.rewritten.add("time")
    columns["time"] = parsed


def _merge_repeats(draft: Draft) -> None:
    """Rows of a learner that share an id are one answer, with the skills of them all."""
    columns = draft.columns
    if columns["id"].drop_nulls().n_unique() == columns["id"].count():
        return
    rows = pl.DataFrame({role: columns[role] for role in ("learner", "id")}).with_row_index()
    earliest = pl.when(pl.col("id").is_null()).then("index").otherwise(pl.min("index").over("learner", "id"))
    first = rows.select(earliest).to_series()
    repeated = first != rows["index"]
    if not repeated.any():
        return
    for role in ("correct", "item", "time"):
        if role in columns and (differs := columns[role].ne_missing(columns[role].gather(first))).any():
            row = differs.arg_true()[0]
            raise InputError(
                f"{draft.places.of(row)} has the same {draft.origins['id'][0]!r} as {draft.places.unit} "
                f"{draft.places.numbers(first[row])}, but another {role!r}. "
                "If that column does not identify an answer, give --id '' (id='' in Python)."
            )
    if "skill" in columns:
        skills = pl.DataFrame({"skill": as_text(columns["skill"]), "first": first})
        merged = pl.col("skill").unique(maintain_order=True).str.join(SKILL_JOINER).over("first")
        draft.put("skill", skills.select(merged.cast(pl.Categorical)).to_series())
    draft.leave_out(repeated, "part of the same answer as an earlier row")
    if "skill" in columns:
        draft.clean_ids("skill")


def _check_blanks(draft: Draft) -> None:
    """An answer with no time or order can keep its place only if the rest stand in order."""
    columns = draft.columns
    role = next((role for role in ("order", "time") if role in columns and columns[role].count()), None)
    if role is None or not columns[role].has_nulls():
        return
    blank = columns[role].is_null() & columns["correct"].is_not_null()  # A question with none is about now.
    if not blank.any():
        return
    rows = pl.DataFrame({"learner": columns["learner"], "rank": columns[role]})
    latest = pl.col("rank").forward_fill().shift()
    shuffled = rows.select((pl.col("rank") < latest).any().over("learner")).to_series()
    with draft.blaming(role):
        refuse(
            blank & shuffled,
            f"is blank, and this learner's rows are not in order, so the answer has no place. "
            f"Fill it in, or give --{role} '' ({role}='' in Python) to do without the column",
        )


def _note_respellings(draft: Draft) -> None:
    """Ids are labels, so Ann and ANN are two learners. In a typed file that is seldom meant."""
    for role in ("learner", "skill"):
        if role in draft.labels:
            names = draft.labels[role].names
            plain = folded(names).str.strip_chars_end(".")
            if plain.n_unique() < len(names):
                spellings = names.filter(plain == plain.filter(plain.is_duplicated())[0])
                draft.note(
                    f"{listing(spellings)} count as different {role}s. If they are one, spell them alike."
                )
