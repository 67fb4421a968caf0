"""`knowtrace simulate`."""

from pathlib import Path
from typing import Annotated

import typer

from knowtrace.cli.console import emit
from knowtrace.cli.inputs import load_model
from knowtrace.cli.options import Seed, TableOutput


def simulate(
    output: TableOutput = None,
    model: Annotated[
        Path | None,
        typer.Option(
            "--model", "-m", metavar="FILE", help="Draw from this saved model or table of parameters."
        ),
    ] = None,
    learners: Annotated[int, typer.Option(help="How many learners.")] = 30,
    skills: Annotated[
        str | None, typer.Option(metavar="COUNT|NAMES", help="How many skills, or their names with commas.")
    ] = None,
    answers: Annotated[int, typer.Option(help="The mean number of answers per learner and skill.")] = 12,
    skew: Annotated[float, typer.Option(help="The log-normal spread of that number.")] = 0.0,
    skills_per_learner: Annotated[
        int | None, typer.Option(help="How many skills each learner practises. By default, all.")
    ] = None,
    items: Annotated[int | None, typer.Option(help="How many items each skill has.")] = None,
    seed: Seed = 0,
) -> None:
    """Make up a log of answers, with the true state beside each.

    Example: knowtrace simulate -o answers.csv --learners 200 --skills "fractions,decimals"
    """
    from knowtrace.models import simulation

    log = simulation.simulate(
        None if model is None else load_model(model),
        learners=learners,
        skills=None if skills is None else _count_or_names(skills),
        answers=answers,
        skew=skew,
        skills_per_learner=skills_per_learner,
        items=items,
        seed=seed,
    )
    emit(log, output)


def _count_or_names(text: str) -> int | list[str]:
    try:
        return int(text)
    except ValueError:
        return [name.strip() for name in text.split(",") if name.strip()]
