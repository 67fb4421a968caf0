"""Templates, and HTML built a column at a time where a template's loop would be too slow."""

import re
from functools import cache
from typing import Any

import jinja2
import polars as pl
from markupsafe import Markup

from knowtrace.report.standing import HELP_MASTERY
from knowtrace.wording import counted

# Blue and orange stay apart under every common colour blindness. Shape or lightness says the same again.
COLOURS = {
    "ink": "#1b2733",
    "muted": "#586674",
    "line": "#dde3e9",
    "blue": "#1769aa",
    "orange": "#bf4a04",
    "pale-blue": "#a9cdee",
    "pale-orange": "#fce8cf",
}


def percent(share: float) -> str:
    return f"{share:.0%}"


def with_code(note: str) -> Markup:
    """A note written for the terminal, with its commands and options set as code."""
    pieces = re.split(r"(`[^`]+`|(?<= )--[a-z-]+)", note)
    return Markup().join(
        Markup("<code>{}</code>").format(piece.strip("`")) if at % 2 else piece
        for at, piece in enumerate(pieces)
    )


def escaped(text: str | pl.Expr) -> pl.Expr:
    """A column as text that is safe between tags and in a quoted attribute."""
    column = pl.col(text) if isinstance(text, str) else text
    return column.str.replace_many(list("&<>\"'"), ["&amp;", "&lt;", "&gt;", "&#34;", "&#39;"])


def whole(number: pl.Expr) -> pl.Expr:
    return number.round().cast(pl.Int32)


def shown_mastery(threshold: float) -> pl.Expr:
    """`mastery` in percent, with a decimal where rounding would carry it up to a bar that it is under."""
    exact = pl.col("mastery") * 100
    short = pl.any_horizontal(
        (pl.col("mastery") < bar) & (exact.round() >= round(bar * 100, 6))
        for bar in (HELP_MASTERY, threshold)
    )
    return (
        pl.when(short)
        .then(((exact * 10).floor() / 10).round(1).cast(pl.String))
        .otherwise(whole(exact).cast(pl.String))
    )


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("knowtrace.report", "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(with_code=with_code, percent=percent, counted=counted, number="{:,}".format)
    environment.globals.update(colours=COLOURS)
    return environment


def rendered(asset: str, **values: Any) -> Markup:
    return Markup(_environment().get_template(asset).render(values))
