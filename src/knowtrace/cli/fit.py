"""`knowtrace fit`."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from knowtrace.cli.cluster import PartitionSize, Scheduler, connected, uses_cluster
from knowtrace.cli.console import note
from knowtrace.cli.inputs import is_table, left_out, read
from knowtrace.cli.model_options import ModelOptions, new_model
from knowtrace.cli.options import LogFiles, ModelName
from knowtrace.data.options import ReadOptions
from knowtrace.errors import InputError
from knowtrace.models.names import DEFAULT_MODEL
from knowtrace.wording import counted, listing

if TYPE_CHECKING:
    from knowtrace.models.base import Model


def fit(
    log: LogFiles,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Where to save the model, as JSON.")
    ],
    options: ModelOptions,
    reader: ReadOptions,
    model: ModelName = DEFAULT_MODEL,
    scheduler: Scheduler = None,
    partition_mb: PartitionSize = None,
) -> None:
    """Fit a model to a log of answers, and save it.

    Afterwards it says which rows were used, how well the model fits, and which skills are doubtful.

    Example: knowtrace fit answers.csv -o model.json --learner Student
    """
    check_model_output(output)
    unfitted = new_model(model, options)
    if uses_cluster(scheduler, partition_mb):
        with connected(scheduler, partition_mb) as cluster:
            fitted, reading = cluster.fit(unfitted, log, **reader), cluster.readings[0]
    else:
        answers = read(log, reader, unfitted.columns)
        fitted, reading = unfitted.fit(answers), answers.reading
        if model == DEFAULT_MODEL and reading.layout == "wide" and len(reading.places) == 1:
            note(
                f"{model} reads a gradebook as practice from left to right, so later questions count for "
                "more. If it is one test, give --model irt, which is what `knowtrace report` uses."
            )
    fitted.save(output)
    note(*summary_lines(fitted, already_said=reading.left_out), f"Saved the model to {output}.")


def check_model_output(output: Path) -> None:
    if is_table(output):
        raise InputError(
            f"A model is saved as JSON, but {output} is named like a table. Use -o model.json; "
            "`knowtrace params` then writes the table."
        )


def summary_lines(model: "Model", already_said: dict[str, int] | None = None) -> list[str]:
    """What a fit used, how good it is, and what to doubt."""
    if (summary := model.summary) is None:
        return []
    unsaid = {reason: rows for reason, rows in summary.left_out.items() if reason not in (already_said or {})}
    lines = summary.sentences(model.name)
    lines[1:1] = left_out(unsaid, "of the fit")
    if summary.free_parameters is not None:
        lines.append(
            f"Log-likelihood {summary.log_likelihood:,.1f} with "
            f"{counted(summary.free_parameters, 'parameter')}: "
            f"AIC {summary.aic:,.1f}, BIC {summary.bic:,.1f}."
        )
    skills_by_reason = defaultdict(list)
    for skill, reason in summary.doubtful.items():
        skills_by_reason[reason].append(skill)
    if skills_by_reason:
        lines.append(
            f"Doubtful: {counted(len(summary.doubtful), 'skill')} (`knowtrace params` has them all)."
        )
    commonest = sorted(skills_by_reason.items(), key=lambda entry: -len(entry[1]))[:10]
    return lines + [f"  {listing(skills, 5)}: {reason}" for reason, skills in commonest]
