"""From a log to one self-contained page."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Unpack

import numpy as np
from markupsafe import Markup

from knowtrace.data.options import FilePath, ReadOptions, flag
from knowtrace.data.read import Source, read_log
from knowtrace.errors import InputError
from knowtrace.files import replacing
from knowtrace.models.base import Model
from knowtrace.models.checks import check_mastery_rule
from knowtrace.models.names import DEFAULT_MODEL, MASTERY_THRESHOLD, MIN_ANSWERS
from knowtrace.models.registry import load, make_model, names_a_file
from knowtrace.report import audience
from knowtrace.report.layout import Setting, laid_out
from knowtrace.report.sitting import is_single_sitting
from knowtrace.report.study import Study

PAGE_SUFFIXES = (".html", ".htm")


@dataclass(frozen=True, eq=False)
class Report:
    """A finished page. A notebook shows it in place."""

    html: str = field(repr=False)
    model: Model = field(repr=False)
    """The fitted model behind its numbers."""
    findings: tuple[str, ...]
    """Its opening sentences, as plain text."""

    def save(self, path: FilePath) -> None:
        check_page_name(path)
        write_text(self.html, path)

    def _repr_html_(self) -> str:
        # Without a base of its own, a link within the page would load the notebook into the frame.
        page = self.html.replace("<head>", "<head><base href='about:srcdoc'>", 1)
        frame = "<iframe sandbox='allow-scripts allow-modals' style='width:100%;height:720px;border:0'"
        return str(Markup(f"{frame} srcdoc='{{}}'></iframe>").format(page))


def report(
    log: Source,
    path: FilePath | None = None,
    *,
    model: Model | FilePath | None = None,
    class_name: str | int | None = None,
    class_column: str | None = None,
    roster: audience.Roster | None = None,
    title: str | None = None,
    threshold: float = MASTERY_THRESHOLD,
    min_answers: int = MIN_ANSWERS,
    **options: Unpack[ReadOptions],
) -> Report:
    """Make a page that says who needs help, with what, and how far the figures can be trusted.

    Args:
        log: The answers, read with `read_log`'s `options`.
        path: The .html file to write, if any.
        model: A fitted model or its file; or a model to fit, or its name. By default the default model,
            or `irt` where the log is a single sitting.
        class_name: Show only this class. The model is still fitted to the whole log.
        class_column: The column of classes, if its name is not a usual one.
        roster: Show only these learners: a list, or a file that lists them.
        title: The page's heading.
        threshold: The mastery that counts as mastered.
        min_answers: The fewest answers on a skill that can show it.
    """
    check_mastery_rule(threshold, min_answers)
    if path is not None:
        check_page_name(path)
    if class_column is not None and class_name is None:
        raise InputError(
            f"{flag('class_column')} needs the class to show: give --class (class_name= in Python)."
        )
    given = None if model is None else _model(model)
    whole = read_log(log, **options)
    shown, absent = np.ones(len(whole), np.bool_), []
    if class_name is not None:
        shown = shown & audience.class_rows(whole, class_name, class_column)
    if roster is not None:
        names = audience.roster_names(roster, whole)
        shown = shown & audience.rows_of(whole, names)
        absent = names.filter(~names.is_in(whole.labels("learner").names.implode())).to_list()

    sitting = is_single_sitting(whole)
    fitted = given or make_model("irt" if sitting else DEFAULT_MODEL)
    if not fitted.is_fitted:
        fitted = fitted.unfitted().fit(whole)
    study = Study.of(fitted, whole, shown, threshold, min_answers)
    html, findings = laid_out(study, Setting(whole, shown, title, class_name, absent, sitting))
    page = Report(html, fitted, findings)
    if path is not None:
        page.save(path)
    return page


def _model(model: Model | FilePath) -> Model:
    if isinstance(model, Model):
        return model
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"model= takes a model, its name or its file, not {model!r}.")
    return make_model(model) if isinstance(model, str) and not names_a_file(model) else load(model)


def check_page_name(path: FilePath) -> None:
    """A slip here would put a page where a spreadsheet was."""
    if Path(path).suffix.lower() not in PAGE_SUFFIXES:
        raise InputError(f"A report is a web page, so its name must end in .html, which {path} does not.")


def write_text(text: str, path: FilePath) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(text.encode(errors="replace"))
