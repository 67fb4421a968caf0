"""How a notebook shows a model."""

from collections.abc import Iterator
from html import escape

import polars as pl

from knowtrace.models.fitted import FitSummary, Parameters
from knowtrace.models.intervals import ERROR
from knowtrace.wording import counted

MOST_SKILLS_SHOWN = 20


def model_html(name: str, parameters: Parameters | None, summary: FitSummary | None) -> str:
    """Plain HTML, which takes on the notebook's own theme."""
    heading = f"<strong>knowtrace model: {escape(name)}</strong>"
    if parameters is None:
        return f"<p>{heading}<br>Not fitted yet. Call <code>fit(log)</code>.</p>"
    skills = parameters.skill_table().select(pl.exclude(f"^.*{ERROR}$"))
    lines = "<br>".join(map(escape, _sentences(name, summary, parameters.item_table().height)))
    rest = skills.height - MOST_SKILLS_SHOWN
    more = f"<p>And {counted(rest, 'more skill')}: see <code>params()</code>.</p>" if rest > 0 else ""
    return f"<div><p>{heading}<br>{lines}</p>{_table(skills.head(MOST_SKILLS_SHOWN))}{more}</div>"


def _sentences(name: str, summary: FitSummary | None, items: int) -> Iterator[str]:
    if summary is None:
        yield "Its parameters were given, not fitted."
        return
    yield from summary.sentences(name)
    if items:
        yield f"It knows {counted(items, 'item')}."
    yield from (f"Left out {counted(rows, 'row')}: {reason}." for reason, rows in summary.left_out.items())
    if summary.doubtful:
        yield f"Doubtful: {counted(len(summary.doubtful), 'skill')}."


def _table(frame: pl.DataFrame) -> str:
    frame = frame.select(column for column in frame if column.count())
    head = "".join(f"<th style='padding: 0 0.5em'>{escape(name)}</th>" for name in frame.columns)
    rows = "".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in frame.iter_rows())
    return f"<table><thead><tr>{head}</tr></thead><tbody>{rows}</tbody></table>"


def _cell(value: object) -> str:
    if isinstance(value, int | float):
        return f"<td style='text-align: right'>{value:{'.3f' if isinstance(value, float) else ','}}</td>"
    return f"<td style='text-align: left'>{escape(str(value or ''))}</td>"
