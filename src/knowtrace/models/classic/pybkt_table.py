"""The table that pyBKT's `Model.params()` gives, as ours."""

import polars as pl

from knowtrace.data.options import flag
from knowtrace.errors import InputError
from knowtrace.models.classic.classes import TIED, Tie
from knowtrace.models.classic.limits import PARAMETER_NAMES

COLUMNS = ("skill", "param", "class", "value")
NAMES = dict(zip(("prior", "learns", "guesses", "slips", "forgets"), PARAMETER_NAMES, strict=True))

# The class of a step that has no pair, and of every step but the one that multiprior puts first.
_ORDINARY = "Default"
# It numbers the answers from 1 before it makes classes of them.
_FIRST_ANSWERS = {"1": "wrong", "2": "right"}
# Two one-element arrays as numpy prints them: the item, then the one before.
_PAIR = r"""^\[\s*['"]?(.*?)['"]?\s*\] \[\s*['"]?(.*?)['"]?\s*\]$"""

_THEIR_OPTIONS = {
    "guess_slip_by": "multigs",
    "learn_by": "multilearn",
    "learn_by_pair": "multipair",
    "prior_by": "multiprior",
}


def converted(table: pl.DataFrame, ties: list[Tie]) -> tuple[pl.DataFrame, dict[Tie, pl.DataFrame]]:
    """A row per skill, and each tie's classes. `value` must be numbers already."""
    table = table.select("skill", "class", "value", param=pl.col("param").str.to_lowercase().replace(NAMES))
    priors, rates, answers = (_wide(table, option) for option in ("prior_by", "learn_by", "guess_slip_by"))
    found = {tie.option: tie for tie in ties}
    _check_options(rates, answers, set(found))
    classes = {}
    ordinary = pl.col("class") == _ORDINARY
    if tie := found.get("guess_slip_by"):
        classes[tie] = answers
    if tie := found.get("learn_by"):
        classes[tie] = rates
    elif found.keys() & {"learn_by_pair", "prior_by"}:
        rates, others = rates.filter(ordinary), rates.filter(~ordinary)
    # Classes that pyBKT has not seen it refuses. Here they get the average of those that it has.
    skills = table.select("skill").unique(maintain_order=True)
    for part in (priors, rates, answers):
        means = part.drop("class").group_by("skill").mean()
        skills = skills.join(means, on="skill", how="left", maintain_order="left")
    if len(lacking := skills.filter(pl.any_horizontal(pl.all().is_null()))):
        raise InputError(f"pyBKT's table lacks some parameters of the skill {lacking['skill'][0]!r}.")
    if tie := found.get("learn_by_pair"):
        own, earlier = (pl.col("class").str.extract(_PAIR, group) for group in (1, 2))
        classes[tie] = others.select("skill", own, earlier.alias("previous"), "learn", "forget")
    elif tie := found.get("prior_by"):
        skills, classes[tie] = _priors(skills, others, tie)
    return skills, classes


def _wide(table: pl.DataFrame, option: str) -> pl.DataFrame:
    """A row per skill and class, with the parameters that an option ties together."""
    names = [PARAMETER_NAMES[parameter] for parameter in TIED[option]]
    wide = (
        table.filter(pl.col("param").is_in(names))
        .group_by("skill", "class", maintain_order=True)
        .agg(pl.col("value").filter(pl.col("param") == name).first().alias(name) for name in names)
        .with_columns(pl.col("^forget$").fill_null(0.0))
    )
    if len(lacking := wide.filter(pl.any_horizontal(pl.col(names).is_null()))):
        skill, name = lacking.row(0)[:2]
        raise InputError(f"pyBKT's table lacks some parameters of the skill {skill!r}, class {name!r}.")
    return wide


def _check_options(rates: pl.DataFrame, answers: pl.DataFrame, given: set[str]) -> None:
    """The table does not say which column its classes came from, so the user must."""
    has = {"guess_slip_by"} if (answers["class"] != "default").any() else set()
    if (rates["class"] == _ORDINARY).any():
        others = rates["class"].filter(rates["class"] != _ORDINARY)
        paired = others.str.contains(_PAIR).all()
        has.add(
            "learn_by" if "learn_by" in given and not paired else "learn_by_pair" if paired else "prior_by"
        )
    elif (rates["class"] != "default").any():
        has.add("learn_by")
    for option in sorted(has - given):
        first = ", or 'first answer' if that was left as it comes" if option == "prior_by" else ""
        raise InputError(
            f"pyBKT fitted this table with {_THEIR_OPTIONS[option]}. Name the column that its classes come "
            f"from with {flag(option)}{first}. On the command line, `knowtrace import-params` takes that."
        )
    for option in sorted(given - has):
        raise InputError(
            f"{flag(option)} does not apply: this table has no {_THEIR_OPTIONS[option]} classes."
        )


def _priors(skills: pl.DataFrame, openings: pl.DataFrame, tie: Tie) -> tuple[pl.DataFrame, pl.DataFrame]:
    """multiprior's classes are the rates of a made-up step before the first, so take that step."""
    prior, guess, slip = pl.col("prior"), pl.col("guess"), pl.col("slip")
    classes = openings.join(skills.select("skill", "prior"), on="skill", maintain_order="left").select(
        "skill", "class", prior=prior * (1 - pl.col("forget")) + (1 - prior) * pl.col("learn")
    )
    plain = prior.mean()
    if tie.by_first_answer:
        if not classes["class"].is_in(["0", *_FIRST_ANSWERS]).all():
            raise InputError("This table's multiprior classes are not first answers. Name their column.")
        named = pl.col("class").replace_strict(_FIRST_ANSWERS, default=None)
        classes = classes.with_columns(named).drop_nulls()
        # The one prior that is the average of the two, when each is weighted by how often it predicts them.
        wrong, right = (
            prior.filter(pl.col("class") == name).first().fill_null(plain) for name in _FIRST_ANSWERS.values()
        )
        plain = (wrong + (right - wrong) * guess.first()) / (1 - (right - wrong) * (1 - guess - slip).first())
    means = classes.join(skills.drop("prior"), on="skill").group_by("skill").agg(prior=plain.fill_nan(0.5))
    return skills.update(means, on="skill"), classes
