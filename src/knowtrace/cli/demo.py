"""`knowtrace demo`."""

from knowtrace.cli.console import show
from knowtrace.cli.fit import summary_lines
from knowtrace.cli.model_options import new_model
from knowtrace.cli.options import ModelName, Seed
from knowtrace.models.names import DEFAULT_MODEL

SKILLS = ["adding fractions", "decimals", "negative numbers", "percentages", "solving equations"]


def demo(model: ModelName = DEFAULT_MODEL, seed: Seed = 0) -> None:
    """Simulate a class, fit it and show the result."""
    import polars as pl

    from knowtrace.data.tables import as_polars
    from knowtrace.models.simulation import simulate

    unfitted = new_model(model, {})
    log = simulate(learners=30, skills=SKILLS, answers=12, skew=0.3, items=8, seed=seed)
    fitted = unfitted.fit(log)
    mastery = as_polars(fitted.mastery(log))
    by_skill = mastery.group_by("skill").agg(
        learners=pl.len(), mastered=pl.sum("mastered"), mean_mastery=pl.mean("mastery")
    )

    show(log.head(5), f"A simulated class: the first 5 of its {len(log):,} answers")
    print("", *summary_lines(fitted), sep="\n")
    show(fitted.params(), "What the model learned about each skill")
    show(by_skill.sort("skill"), "Where the class stands")
    show(mastery.sort("mastery", "learner", "skill").head(5), "Who needs help most")
    print(
        "\nWith a file of your own, or one from `knowtrace simulate -o answers.csv`:",
        "  knowtrace fit answers.csv -o model.json",
        "  knowtrace mastery model.json answers.csv",
        sep="\n",
    )
