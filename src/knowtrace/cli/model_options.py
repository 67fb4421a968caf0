"""The options of the models, as the command line spells them."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypedDict, get_args

import typer

from knowtrace.errors import ForeignOptionError, InputError
from knowtrace.models.names import MODEL_NAMES

if TYPE_CHECKING:
    from knowtrace.models.base import Model


def _column(description: str) -> Any:
    return typer.Option(metavar="COLUMN", help=description)


class ClassOptions(TypedDict, total=False):
    """The columns whose values get BKT parameters of their own."""

    guess_slip_by: Annotated[str | None, _column("A guess and slip for each of its values, such as item.")]
    learn_by: Annotated[str | None, _column("A learn rate for each of its values.")]
    learn_by_pair: Annotated[str | None, _column("A learn rate for each value and the one before it.")]
    prior_by: Annotated[str | None, _column("A prior for each of its values, or by first-answer.")]


class ModelOptions(ClassOptions, total=False):
    """One line for each keyword that some model takes: its type, then its help or a whole `typer.Option`.

    Only what the user gave is passed on, so each model keeps its own defaults and refuses what it lacks.
    """

    shrinkage: Annotated[
        float | None, "How many observations pull a learner or class toward the skill. 0 is none."
    ]
    learner_offsets: Annotated[bool | None, "Shift prior and learn for each learner, across skills."]
    per_learner: Annotated[bool | None, "Give each learner parameters of their own on each skill."]
    standard_errors: Annotated[bool | None, "Work them out for classes and learners too, which takes time."]
    skills: Annotated[
        list[str] | None, typer.Option("--only-skill", metavar="SKILL", help="Fit only this one. Repeatable.")
    ]
    warm_start: Annotated[Path | None, typer.Option(metavar="MODEL", help="Start from this saved model.")]
    initial: Annotated[
        list[str] | None,
        typer.Option(metavar="[SKILL:]NAME=VALUE", help="Where the solver starts a parameter. Repeatable."),
    ]
    solver: Annotated[str | None, "How to fit: scoring, em, cg (conjugate gradients) or grid."]
    bounds: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[SKILL:]NAME=LOW:HIGH", help="Limit a parameter, as in guess=0:0.3. Repeatable."
        ),
    ]
    fixed: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[SKILL:]NAME=VALUE", help="Hold a parameter still, as in slip=0.1. Repeatable."
        ),
    ]
    levels: Annotated[int | None, "IRT-BKT: how many levels; 7 by default."]
    curve: Annotated[str | None, "The item curve: 1pl (irt-bkt's default), 2pl (irt's) or 3pl."]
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
    delta: Annotated[float | None, "Laplace models: difficulty is (1 - rate) (levels - delta); 2 by default."]
    item_table: Annotated[object, "Laplace models: a file of item, difficulty, discrimination and guessing."]
    transitions: Annotated[
        str | None,
        typer.Option(metavar="CHANGES", help="irt-bkt-laplace: changes of level to allow, as in -1,1,2."),
    ]
    item_prior: Annotated[
        str | None,
        typer.Option(metavar="LOGITS", help="irt: how far items differ from their skill; 1, or none."),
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
    "initial": (float, "prior=0.3"),
}

# Options given as text that is not what the model takes: how to read it, and an example.
_TEXTS: dict[str, tuple[Callable[[str], object], str]] = {
    "item_prior": (lambda text: None if text.lower() in ("none", "off") else float(text), "0.5, or none"),
    "transitions": (lambda text: [int(change) for change in text.replace(",", " ").split()], "-1,1,2"),
}


def new_model(name: str, options: ModelOptions) -> "Model":
    """The unfitted model that `--model` and the model options describe."""
    keywords: dict[str, Any] = dict(options)
    for option in _PAIRS.keys() & keywords.keys():
        keywords[option] = _by_name(option, keywords[option])
    for option in _TEXTS.keys() & keywords.keys():
        (read, example), flag = _TEXTS[option], f"--{option.replace('_', '-')}"
        try:
            keywords[option] = read(keywords[option])
        except ValueError:
            raise InputError(
                f"Cannot read {flag} {keywords[option]!r}. Write it as in {flag} {example}."
            ) from None

    from knowtrace.models.registry import make_model, takes

    try:
        return make_model(name, **keywords)
    except ForeignOptionError:
        option, value = next(entry for entry in keywords.items() if not takes(name, *entry))
        others = " or ".join(f"--model {other}" for other in MODEL_NAMES if takes(other, option, value))
        raise InputError(f"{_as_typed(option, value)} does not apply to {name}. It needs {others}.") from None


def _as_typed(option: str, value: object) -> str:
    """An option's flag. `typer.Option` keeps a name that it is given as its default."""
    own = getattr(get_args(ModelOptions.__annotations__[option])[1], "default", None)
    return own if isinstance(own, str) else f"--{'no-' if value is False else ''}{option.replace('_', '-')}"


def _by_name(option: str, texts: list[str]) -> dict[str, Any]:
    """Values by name, and for `SKILL:NAME=VALUE` by skill and then name."""
    values: dict[str, Any] = {}
    for name, value in (_pair(option, text) for text in texts):
        skill, _, name = name.rpartition(":")
        own = values.setdefault(skill, {}) if skill else values
        if not isinstance(own, dict) or isinstance(own.get(name), dict):
            raise InputError(f"--{option} uses {skill or name!r} for both a skill and a parameter.")
        own[name.strip()] = value
    return values


def _pair(option: str, text: str) -> tuple[str, object]:
    read, example = _PAIRS[option]
    try:
        name, value = text.rsplit("=", 1)
        return name.strip(), read(value)
    except ValueError:
        raise InputError(f"Cannot read --{option} {text!r}. Write it as in --{option} {example}.") from None
