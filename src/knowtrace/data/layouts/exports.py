"""Exports of tutoring systems, with a row for each answer or attempt."""

import re

import polars as pl

from knowtrace.data.cells import MISSING, WORDS, among, distinct, trimmed
from knowtrace.data.draft import Draft
from knowtrace.data.formats.sheet import Sheet
from knowtrace.data.formats.xapi import LEFT_OUT
from knowtrace.data.frames import as_text
from knowtrace.data.headers import key
from knowtrace.data.layouts.layout import Layout, titled
from knowtrace.data.options import flag
from knowtrace.errors import InputError
from knowtrace.outcomes import WRONG
from knowtrace.wording import listing


def _other(draft: Draft, title: str) -> pl.Series | None:
    names = draft.sheet.by_key.get(key(title))
    return draft.others.get(names[0]) if names else None


def _name_skills_by_id(draft: Draft) -> None:
    """Some skills have an id and no name. One release joins ids with _ and names only the first."""
    numbers = _other(draft, "skill_id")
    if numbers is None or "skill" not in draft.columns or draft.options.get("skill"):
        return
    numbers = trimmed(as_text(numbers)).replace("NA", None)
    names = trimmed(as_text(draft.columns["skill"]))
    if numbers.str.contains(r"^\d+(_\d+)+$").any():
        draft.put("skill", numbers.str.replace_all("_", "~~"))
    else:
        draft.put("skill", names.zip_with((names != "NA").fill_null(False), numbers))


ASSISTMENTS = Layout(
    "assistments",
    marks=("orderid", "userid", "correct"),
    columns={
        "learner": ("user_id",),
        "skill": ("skill_name", "skill", "skill_id", "sequence_id"),
        "correct": ("correct",),
        "item": ("problem_id",),
        "item_group": ("template_id",),
        "id": ("order_id",),
        "time": ("start_time", "timestamp"),
        "order": ("order_id",),
    },
    also="skillid",
    refine=_name_skills_by_id,
)


def _kc_model(sheet: Sheet, choice: str | None) -> tuple[str, ...]:
    """The columns of one KC model. A transaction with several skills has a column for each."""
    models: dict[str, list[str]] = {}
    for title, name in zip(sheet.titles, sheet.header, strict=True):
        if match := re.fullmatch(r"(?i)KC ?[(（](.*)[)）]", title):
            models.setdefault(match[1], []).append(name)
    if choice is None and len(models) < 2:
        return tuple(next(iter(models.values()), ()))
    wanted = re.sub(r"(?i)^KC ?\((.*)\)$", r"\1", (choice or "Default").strip())
    matches = [wanted] if wanted in models else [model for model in models if key(model) == key(wanted)]
    if len(matches) == 1:
        return tuple(models[matches[0]])
    if choice and (not models or titled(sheet, choice)):
        return ()
    problem = f"no KC model {choice!r}" if choice else "several KC models and no default"
    raise InputError(f"{sheet.name} has {problem}. Pick one with {flag('skill')}: {listing(models, 200)}.")


def _tidy_datashop(draft: Draft) -> None:
    if "skill" in draft.columns:
        skills = distinct(draft.columns["skill"])
        if (skills.names == ".").any():
            draft.put("skill", skills.spread(skills.names.replace(".", None)))
    draft.leave_out(among(draft.columns["correct"], "unknown"), "an unknown outcome")


def _steps(draft: Draft) -> None:
    _tidy_datashop(draft)
    samples, views = _other(draft, "Sample"), _other(draft, "Problem View")
    if samples is not None and views is not None and samples.drop_nulls().n_unique() > 1:
        step = ("Anon Student Id", "Problem Hierarchy", "Problem Name", "Step Name", "Problem View")
        cells = pl.DataFrame({title: c for title in step if (c := _other(draft, title)) is not None})
        first = cells.with_columns(sample=samples).select(pl.first("sample").over(cells.columns)).to_series()
        draft.leave_out(first != samples, "the same step in another sample")


def _first_attempts(draft: Draft) -> None:
    draft.leave_out(among(draft.columns["correct"], *MISSING), "no outcome")
    attempts = _other(draft, "Attempt At Step")
    if attempts is None:
        step = ("Anon Student Id", "Problem Name", "Step Name", "Problem View")
        cells = pl.DataFrame({title: c for title in step if (c := _other(draft, title)) is not None})
        later = ~cells.to_struct().is_first_distinct()
    else:
        later = ~among(attempts, "1", "1.0")
    draft.leave_out(later & ~among(draft.columns["correct"], "study"), "not the first attempt at its step")
    _tidy_datashop(draft)


_STEP = {"learner": ("Anon Student Id",), "item": ("Problem Name + Step Name",), "item_group": ("Step Name",)}
_STEP_ORDER = {"time": ("First Transaction Time", "Step Start Time"), "order": ("Row",)}
_STEP_KEYS = "anonstudentid|problem(hierarchy|name|view)|stepname"
_OUTCOMES = (
    WORDS | dict.fromkeys(("hint", "initial_hint", "hint_level_change", "bug", "error"), WRONG) | {"ok": 1}
)

STEPS = Layout(
    "datashop-steps",
    marks=("anonstudentid", "firstattempt"),
    columns=_STEP | _STEP_ORDER | {"correct": ("First Attempt",)},
    skills=_kc_model,
    also=f"sample|{_STEP_KEYS}",
    refine=_steps,
    words=_OUTCOMES,
)
KDD_CUP = Layout(
    "kdd-cup",
    marks=("anonstudentid", "correctfirstattempt"),
    columns=_STEP | _STEP_ORDER | {"correct": ("Correct First Attempt",)},
    skills=_kc_model,
)
TRANSACTIONS = Layout(
    "datashop-transactions",
    marks=("anonstudentid", "outcome", "stepname"),
    columns=_STEP
    | {"correct": ("Outcome",), "id": ("Transaction Id",), "time": ("Time",), "order": ("Row",)},
    skills=_kc_model,
    also=f"attemptatstep|{_STEP_KEYS}",
    refine=_first_attempts,
    words=_OUTCOMES,
)


def _answers_only(draft: Draft) -> None:
    for reason in draft.others[LEFT_OUT].drop_nulls().unique(maintain_order=True):
        draft.leave_out(draft.others[LEFT_OUT] == reason, reason)
    del draft.others[LEFT_OUT]
    if "skill" in draft.columns and not draft.columns["skill"].count():
        del draft.columns["skill"], draft.origins["skill"]


XAPI = Layout("xapi", also=key(LEFT_OUT), refine=_answers_only)
