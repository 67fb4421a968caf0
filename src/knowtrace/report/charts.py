"""The charts, as SVG that needs no script or style sheet. All have one width, so that they tile."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any
from unicodedata import east_asian_width

import numpy as np
import polars as pl
from markupsafe import Markup

from knowtrace.report.items import ODDITIES
from knowtrace.report.markup import COLOURS, escaped, percent, whole
from knowtrace.wording import counted

WIDTH = 320
MOST_ANSWERS_DRAWN = 120
MOST_ITEMS_DRAWN = 1500

_INK, _MUTED, _LINE, _BLUE, _ORANGE = (COLOURS[name] for name in ("ink", "muted", "line", "blue", "orange"))
_LEFT, _RIGHT, _TOP = 38, WIDTH - 14, 10
_SHARES = {0.0: "0%", 0.5: "50%", 1.0: "100%"}
_QUARTERS = {n / 4: f"{n * 25}%" for n in range(5)}


@dataclass(frozen=True)
class Chart:
    height: int
    drawing: Markup

    def svg(self, description: str) -> Markup:
        return Markup(f"{svg_tag(self.height)}{{}}</svg>").format(description, self.drawing)


def svg_tag(height: int) -> str:
    """The opening tag, with a place for a description."""
    return f"<svg viewBox='0 0 {WIDTH} {height}' font-size='11' fill='{_MUTED}' role='img' aria-label='{{}}'>"


@dataclass(frozen=True)
class Axes:
    """From data to pixels, for numbers and for columns alike."""

    height: int
    across: tuple[float, float] = (0, 1)
    up: tuple[float, float] = (0, 1)
    top: int = _TOP
    foot: int = 36

    def x(self, value: Any) -> Any:
        return _LEFT + (value - self.across[0]) / (self.across[1] - self.across[0]) * (_RIGHT - _LEFT)

    def y(self, value: Any) -> Any:
        bottom = self.height - self.foot
        return bottom - (value - self.up[0]) / (self.up[1] - self.up[0]) * (bottom - self.top)

    def grid(self, ticks: Mapping[float, str]) -> str:
        return "".join(
            f"<path d='M{_LEFT} {self.y(at):.1f}H{_RIGHT}' stroke='{_LINE}'/>"
            + _text(_LEFT - 6, self.y(at) + 4, text, "end")
            for at, text in ticks.items()
        )

    def chart(
        self, x: tuple[str, Mapping[float, str]], y: tuple[str, Mapping[float, str]], *marks: str
    ) -> Chart:
        """`x` and `y` are each axis's title and ticks. The marks are trusted to be escaped."""
        below = [_text(self.x(at), self.height - self.foot + 16, text) for at, text in x[1].items()]
        titles = _text((_LEFT + _RIGHT) / 2, self.height - 4, x[0]) + _text(2, 11, y[0], "start")
        return Chart(self.height, Markup("".join([self.grid(y[1]), *below, titles, *marks])))


def clipped(text: str, width: int) -> str:
    """At most about `width` Latin letters wide."""
    widths = accumulate(2 if east_asian_width(sign) in "WF" else 1 for sign in text[: width + 1])
    fitting = sum(total <= width for total in widths)
    return text if fitting == len(text) else f"{text[: fitting - 1]}…"


def _text(x: float, y: float, text: str, anchor: str = "middle", colour: str = _MUTED) -> str:
    tag = f"<text x='{x:.1f}' y='{y:.1f}' text-anchor='{anchor}' fill='{colour}'>{{}}</text>"
    return str(Markup(tag).format(text))


def _dot(x: float, y: float, radius: float, tip: str, paint: str = f"fill='{_BLUE}'") -> str:
    tag = f"<circle cx='{x:.1f}' cy='{y:.1f}' r='{radius:.1f}' {paint}><title>{{}}</title></circle>"
    return str(Markup(tag).format(tip))


def _dashes(points: Iterable[tuple[float, float]]) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return (
        f"<polyline points='{path}' fill='none' stroke='{_INK}' stroke-width='1.5' stroke-dasharray='5 3'/>"
    )


_CURVE_KEY = (
    f"<circle cx='166' cy='7' r='3.5' fill='{_BLUE}'/>{_text(173, 11, 'observed', 'start')}"
    f"{_dashes([(236, 7), (250, 7)])}{_text(254, 11, 'predicted', 'start')}"
)


def learning_curve(curve: pl.DataFrame) -> Chart:
    """One skill's rows of `curves.learning_curves`."""
    last, started = curve.height, curve["learners"][0]
    axes = Axes(170, across=(0.5, last + 0.5), top=24)
    ticks = range(1, last + 1) if last <= 12 else (1, *range(5, last + 1, 5))
    points = list(curve.iter_rows(named=True))
    dots = [
        _dot(
            axes.x(point["attempt"]),
            axes.y(point["observed"]),
            1.5 + 2.7 * (point["learners"] / started) ** 0.5,
            f"Answer {point['attempt']}: {percent(point['observed'])} of "
            f"{counted(point['learners'], 'learner')} right; {percent(point['predicted'])} predicted",
        )
        for point in points
    ]
    return axes.chart(
        ("Learners’ 1st, 2nd, 3rd … answer on this skill", {n: str(n) for n in ticks}),
        ("Share right", _SHARES),
        _CURVE_KEY,
        _dashes((axes.x(point["attempt"]), axes.y(point["predicted"])) for point in points),
        *dots,
    )


def calibration(table: pl.DataFrame) -> Chart:
    """The rows of `metrics.calibration_table`."""
    axes, most = Axes(270, top=24), max(table["rows"])
    dots = [
        _dot(
            axes.x(predicted),
            axes.y(observed),
            2 + 6 * (rows / most) ** 0.5,
            f"{counted(rows, 'answer')}: {percent(predicted)} predicted, {percent(observed)} right",
        )
        for rows, predicted, observed in table.select("rows", "predicted", "observed").iter_rows()
    ]
    diagonal = _dashes((axes.x(end), axes.y(end)) for end in (0, 1))
    return axes.chart(
        ("Predicted chance of a right answer", _QUARTERS), ("Really right", _QUARTERS), diagonal, *dots
    )


def item_map(items: pl.DataFrame) -> Chart:
    """The rows of `items.item_behaviour` that have a `separation`. Draws the odd and the most answered."""
    items = items.sort(
        pl.col("oddity").to_physical(), -pl.col("answers").cast(pl.Int64), "item", nulls_last=True
    )
    items = items.head(MOST_ITEMS_DRAWN)
    reach = 0.5 if (items["separation"].abs() <= 0.5).all() else 1.0
    axes = Axes(270, up=(-reach, reach), top=24)
    radius, opacity = (4.0, 0.6) if items.height < 150 else (2.2, 0.35)
    size = 6 if items["oddity"].count() <= 20 else 3
    marks, named = [], list[float]()
    for item in items.iter_rows(named=True):
        x, y = axes.x(item["right"]), axes.y(item["separation"])
        tip = f"{item['label']}: {percent(item['right'])} of {counted(item['answers'], 'answer')} right"
        if item["oddity"] is None:
            marks.append(_dot(x, y, radius, tip, f"fill='{_BLUE}' opacity='{opacity}'"))
            continue
        outline = f"M{x:.1f} {y - size:.1f}l{size} {size}-{size} {size}-{size}-{size}z"
        diamond = (
            f"<path d='{outline}' fill='{_ORANGE}' stroke='#fff' stroke-width='.6'><title>{{}}</title></path>"
        )
        marks.append(str(Markup(diamond).format(f"{tip}. {ODDITIES[item['oddity']]}.")))
        if items["oddity"].count() <= 8 and all(abs(y - at) > 13 for at in named):
            named.append(y)
            side = (x + 9, "start") if item["right"] < 0.5 else (x - 9, "end")
            marks.append(_text(side[0], y + 4, clipped(item["label"], 20), side[1], _ORANGE))
    zero, bottom = axes.y(0), axes.y(-reach)
    return axes.chart(
        ("← harder · share answered right · easier →", _QUARTERS),
        ("↑ Stronger learners do better", {at: f"{at:g}".replace("-", "−") for at in (-reach, 0, reach)}),
        f"<path d='M{_LEFT} {zero}H{_RIGHT}V{bottom}H{_LEFT}z' fill='{_ORANGE}' opacity='.08'/>",
        _text(_RIGHT - 6, bottom - 7, "Stronger learners do worse", "end"),
        *reversed(marks),
    )


def ability_spread(abilities: Sequence[float]) -> Chart:
    """A histogram in steps of a half."""
    steps = np.rint(np.clip(abilities, -6, 6) * 2).astype(int)
    reach = max(4, int(np.abs(steps).max()))
    counts = np.bincount(steps + reach)
    unit = 2 * 10 ** (len(str(counts.max() // 2)) - 1)
    top = int(-(-counts.max() // unit) * unit)
    axes = Axes(200, across=(-reach - 0.5, reach + 0.5), up=(0, top), top=24)
    bars = [
        f"<path d='M{axes.x(step - 0.45):.1f} {axes.y(0)}V{axes.y(count):.1f}H{axes.x(step + 0.45):.1f}"
        f"V{axes.y(0)}z' fill='{_BLUE}'><title>{counted(count, 'learner')} near {step / 2:+g}</title></path>"
        for step, count in enumerate(counts.tolist(), -reach)
    ]
    ticks = {2.0 * n: f"{n:+}".replace("-", "−") if n else "0" for n in range(-(reach // 2), reach // 2 + 1)}
    return axes.chart(
        ("← weaker · ability · stronger →", ticks),
        ("Learners", {n: f"{n:,}" for n in (0, top // 2, top)}),
        *bars,
    )


_TRACE = Axes(124, foot=24)
TRACE_HEIGHT = _TRACE.height
TRACE_SYMBOLS = Markup(
    f"<defs><g id='kt-grid' font-size='11'>{_TRACE.grid(_SHARES)}</g>"
    + "".join(
        f"<circle id='kt-right{name}' r='{size}' fill='{_BLUE}'/><g id='kt-wrong{name}'>"
        f"<circle r='{size + 1}' opacity='0'/>"
        f"<path d='M-{size} -{size}L{size} {size}M-{size} {size}L{size} -{size}'"
        f" stroke='{_ORANGE}' stroke-width='{size * 0.6:.1f}' stroke-linecap='round'/></g>"
        for name, size in (("", 3.6), ("-small", 2))
    )
    + "</defs>"
)
"""What `mastery_traces` refers to, wanted once in a document."""


def mastery_traces(answers: pl.DataFrame, threshold: float) -> pl.DataFrame:
    """A `drawing` for each `learner` and `skill`, from trajectories with a `question` and a `day`."""
    attempt, count = pl.col("attempt"), pl.col("count")
    skipped = (count - MOST_ANSWERS_DRAWN).clip(0)
    marks = (
        answers.lazy()
        .with_columns(count=pl.len().over("learner", "skill").cast(pl.Int64))
        .filter(attempt > skipped)
        .with_columns(
            x=whole(_TRACE.x((attempt - skipped) / (count - skipped))),
            y=whole(_TRACE.y(pl.col("mastery_after"))),
            outcome=pl.when(pl.col("correct") == 1).then(pl.lit("right")).otherwise(pl.lit("wrong")),
        )
        .with_columns(
            point=pl.format("{},{}", "x", "y"),
            mark=pl.format(
                "<use href='#kt-{}{}' x='{}' y='{}'><title>{}: {}. Mastery {}%</title></use>",
                "outcome",
                pl.when(count > 35).then(pl.lit("-small")).otherwise(pl.lit("")),
                "x",
                "y",
                escaped("question"),
                "outcome",
                whole(pl.col("mastery_after") * 100),
            ),
        )
    )

    def end(answer: pl.Expr, day: pl.Expr) -> pl.Expr:
        return pl.concat_str(answer, day, separator=", ", ignore_nulls=True)

    goal, foot = f"{_TRACE.y(threshold):.1f}", TRACE_HEIGHT - 6
    drawing = pl.format(
        f"<use href='#kt-grid'/><path d='M{_LEFT} {goal}H{_RIGHT}' stroke='{_BLUE}' stroke-dasharray='2 3'/>"
        f"<text x='{_LEFT}' y='{foot}'>{{}}</text><text x='{_RIGHT}' y='{foot}' text-anchor='end'>{{}}</text>"
        f"<polyline points='{_LEFT},{{}} {{}}' fill='none' stroke='#8795a3' stroke-width='1.5'/>{{}}",
        end(
            pl.when(skipped > 0).then(pl.format("After answer {}", skipped)).otherwise(pl.lit("Start")),
            pl.col("since"),
        ),
        end(pl.format("Answer {}", count), pl.col("until")),
        whole(_TRACE.y(pl.col("mastery_before"))),
        "point",
        "mark",
    )
    return (
        marks.group_by("learner", "skill")
        .agg(
            pl.first("count", "mastery_before"),
            pl.col("point").str.join(" "),
            pl.col("mark").str.join(),
            since=pl.first("day"),
            until=pl.last("day"),
        )
        .select("learner", "skill", drawing=drawing)
        .collect()
    )
