"""The report's figures, one at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from markupsafe import Markup

from knowtrace.data.findings import FEW_LEARNERS
from knowtrace.data.log import Log
from knowtrace.data.options import FilePath
from knowtrace.data.read import Source, read_log
from knowtrace.errors import InputError
from knowtrace.models.base import Model
from knowtrace.models.names import MASTERY_THRESHOLD, MIN_ANSWERS
from knowtrace.models.trajectories import trajectories
from knowtrace.report import charts
from knowtrace.report.audience import clean_ids, full_names, rows_of
from knowtrace.report.curves import learning_curves
from knowtrace.report.items import FEWEST_LEARNERS, item_behaviour
from knowtrace.report.learners import captioned, with_questions
from knowtrace.report.markup import percent, rendered
from knowtrace.report.mastery_map import MasteryMap
from knowtrace.report.page import PAGE_SUFFIXES, write_text
from knowtrace.report.standing import Standing
from knowtrace.report.study import models_learning, with_skills
from knowtrace.report.trust import held_out
from knowtrace.wording import counted, listing, suggestion

MOST_ROWS, MOST_PANELS = 100, 24


@dataclass(frozen=True, eq=False)
class Figure:
    """A notebook shows it, with no script and no plotting library."""

    markup: str = field(repr=False)
    data: pl.DataFrame = field(repr=False)
    """The numbers behind it, uncut, to plot in your own way."""

    def save(self, path: FilePath) -> None:
        """Write an .html file or, for a chart, an .svg file."""
        suffixes = (".svg",) * self.markup.startswith("<svg") + PAGE_SUFFIXES
        if (suffix := Path(path).suffix.lower()) not in suffixes:
            raise InputError(f"Cannot write {path}: this figure is saved as {listing(suffixes)}.")
        write_text(("" if suffix == ".svg" else "<!doctype html><meta charset='utf-8'>") + self.markup, path)

    def _repr_html_(self) -> str:
        return self.markup


class _Panel(NamedTuple):
    title: str
    caption: str
    chart: charts.Chart


def plot_mastery(
    model: Model,
    log: Source,
    learners: Iterable[object] | None = None,
    *,
    threshold: float = MASTERY_THRESHOLD,
    min_answers: int = MIN_ANSWERS,
) -> Figure:
    """The map of learners by skills, for these learners or the 100 who most need help."""
    read = _read(log, learners)
    standing = Standing.of(model, read, threshold, min_answers, full_names(read))
    shown = standing.learners.head(MOST_ROWS) if learners is None else standing.learners
    table = MasteryMap.of(standing, shown, models_learning(model))
    note = _cut(shown.height, standing.learners.height, "learner") + _cut(
        table.skills.height, standing.skills.height, "skill"
    )
    return Figure(
        str(rendered("notebook_map.html", table=table.table(shown.height), note=note)), standing.cells
    )


def plot_learner(
    model: Model,
    log: Source,
    learner: object,
    *,
    threshold: float = MASTERY_THRESHOLD,
    min_answers: int = MIN_ANSWERS,
) -> Figure:
    """One learner's mastery of each skill after each answer, with right and wrong answers marked."""
    read = _read(log, [learner])
    standing, answers = Standing.of(model, read, threshold, min_answers, {}), trajectories(model, read)
    traces = charts.mastery_traces(with_questions(answers, read), threshold)
    cells = captioned(standing, standing.cells).join(traces, on="skill", maintain_order="left")
    panels = [
        _Panel(label, f"{verdict} · {figures}", charts.Chart(charts.TRACE_HEIGHT, Markup(drawing)))
        for label, verdict, figures, drawing in cells.select("label", "verdict", "figures", "drawing").rows()
    ]
    return _tiled(panels, answers, "● right, ✕ wrong. The dotted line is the bar for mastery.")


def plot_learning_curves(model: Model, log: Source, skills: Iterable[object] | None = None) -> Figure:
    """The share right at each attempt, observed and predicted, for these skills or the 24 most practised."""
    curves = learning_curves(trajectories(model, _read(log)))
    starts = curves.filter(attempt=1).sort("learners", descending=True, maintain_order=True)
    chosen = starts["skill"].head(MOST_PANELS) if skills is None else _among(skills, starts["skill"], "skill")
    panels = [
        _Panel(skill, counted(curve["learners"][0], "learner"), charts.learning_curve(curve))
        for skill, curve in ((skill, curves.filter(skill=skill)) for skill in chosen)
    ]
    return _tiled(panels, curves, _cut(len(panels), starts.height, "skill") if skills is None else "")


def plot_items(model: Model, log: Source) -> Figure:
    """Items by share right and by how well they tell stronger learners from weaker. Odd ones are marked."""
    if not (read := _read(log)).has("item"):
        raise InputError(f"{read.reading.source} has no items. Name their column with item= in read_log.")
    items = item_behaviour(model, read)
    judged = items.drop_nulls("separation")
    caption = f"{judged.height:,} with {FEWEST_LEARNERS} learners or more; ◆ {items['oddity'].count():,} odd"
    return _tiled([_Panel("Items", caption, charts.item_map(judged))], items.drop("label"))


def plot_abilities(model: Model, log: Source) -> Figure:
    """How learners' abilities are spread, under a model that has them."""
    learners = Standing.of(model, _read(log), MASTERY_THRESHOLD, MIN_ANSWERS, {}).learners
    if "ability" not in learners.columns:
        raise InputError(f"The model {model.name} has no abilities. Fit IRT() instead.")
    abilities = learners.select("learner", "ability").drop_nans("ability")
    chart = charts.ability_spread(abilities["ability"].to_list())
    return _tiled([_Panel("Ability", counted(abilities.height, "learner"), chart)], abilities)


def plot_calibration(model: Model, log: Source) -> Figure:
    """Predicted against observed, on learners held out from copies of the model that are fitted anew."""
    read = _read(log)
    if (trust := held_out(model, read, np.ones(len(read), np.bool_))) is None:
        raise InputError(f"Checking a model takes at least {FEW_LEARNERS} learners.")
    title = f"Calibration on {counted(trust.learners, 'held-out learner' if trust.refitted else 'learner')}"
    caption = (
        f"Accuracy {percent(trust.model['accuracy'])}; the average alone {percent(trust.average['accuracy'])}"
    )
    return _tiled([_Panel(title, caption, charts.calibration(trust.calibration))], trust.calibration)


def _read(source: Source, learners: Iterable[object] | None = None) -> Log:
    log = read_log(source)
    if learners is not None:
        log = log.take(rows_of(log, _among(learners, log.labels("learner").names, "learner")))
    return with_skills(log, np.ones(len(log), np.bool_))[0]


def _among(wanted: Iterable[object], known: pl.Series, kind: str) -> pl.Series:
    names = clean_ids([wanted] if isinstance(wanted, str | int) else wanted).fill_null("")
    if names.is_empty():
        raise InputError(f"Name at least one {kind}.")
    for name in names.filter(~names.is_in(known.implode())):
        raise InputError(f"The log has no {kind} {name!r}.{suggestion(name, known)}")
    return names


def _cut(shown: int, total: int, noun: str) -> str:
    return f"Showing {shown:,} of {counted(total, noun)}. " if shown < total else ""


def _tiled(panels: Sequence[_Panel], data: pl.DataFrame, note: str = "") -> Figure:
    markup = rendered(
        "tiles.svg",
        panels=panels,
        note=note,
        width=charts.WIDTH,
        symbols=charts.TRACE_SYMBOLS,
        clipped=charts.clipped,
    )
    return Figure(str(markup), data)
