"""The options of the models, as the command line spells them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, TypedDict

import typer

from knowtrace.errors import InputError

if TYPE_CHECKING:
    from knowtrace.models.base import Model


class ModelOptions(TypedDict, total=False):
    """One line for each keyword that some model takes: its type, then its help or a whole `typer.Option`.

    Only what the user gave is passed on, so each model keeps its own defaults and refuses what it lacks.
    """

    solver: Annotated[str | None, "How to fit: scoring, em, cg (conjugate gradients) or grid."]
    bounds: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=LOW:HIGH", help="Limit a parameter, as in guess=0:0.3. Repeatable."),
    ]
    fixed: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Hold a parameter still, as in slip=0.1. Repeatable."),
    ]
    levels: Annotated[int | None, "IRT-BKT: how many levels; 7 by default."]
    curve: Annotated[str | None, "irt and irt-bkt: the item curve, 1pl (the default), 2pl or 3pl."]
    forgets: Annotated[bool | None, "Whether a skill can be forgotten: on for irt-bkt, off for bkt."]
    ability: Annotated[bool | None, "irt-bkt: share ability across skills. On by default."]
    context: Annotated[bool | None, "irt-bkt: allow for retries, recent items and gaps. On by default."]
    item_effects: Annotated[bool | None, "irt-bkt: use the item column. On by default."]
    item_groups: Annotated[bool | None, "irt-bkt: use the item_group column. On by default."]
    times: Annotated[bool | None, "irt-bkt: use elapsed time. On by default."]
    covariates: Annotated[
        list[str] | None,
        typer.Option(
            "--covariate", metavar="COLUMN", help="irt-bkt: a column that bears on an attempt. Repeatable."
        ),
    ]
    categorical: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="irt-bkt: a covariate whose numbers are categories. Repeatable."),
    ]
    tune_shrinkage: Annotated[bool | None, "irt-bkt: choose shrinkage from the data. On by default."]
    mastery_rate: Annotated[
        float | None, "irt-bkt: how often a master gets the median item right; 2/3 by default."
    ]
    max_iterations: Annotated[int | None, "Stop after this many steps, converged or not."]
    threads: Annotated[int | None, "How many cores to use. By default, all."]


def _range(text: str) -> tuple[float, float]:
    low, high = text.replace(",", ":").split(":")
    return float(low), float(high)


# Options given as NAME=VALUE: how to read a value, and an example of one.
_PAIRS: dict[str, tuple[Callable[[str], object], str]] = {
    "bounds": (_range, "guess=0:0.3"),
    "fixed": (float, "slip=0.1"),
}


def new_model(name: str, options: ModelOptions) -> "Model":
    """The unfitted model that `--model` and the model options describe."""
    keywords: dict[str, Any] = dict(options)
    for option in _PAIRS.keys() & keywords.keys():
        keywords[option] = dict(_pair(option, text) for text in keywords[option])

    from knowtrace.models.registry import make_model

    return make_model(name, **keywords)


def _pair(option: str, text: str) -> tuple[str, object]:
    read, example = _PAIRS[option]
    try:
        name, value = text.split("=")
        return name.strip(), read(value)
    except ValueError:
        raise InputError(f"Cannot read --{option} {text!r}. Write it as in --{option} {example}.") from None
