"""BKT with classes or learner offsets: from the plain fit of each skill to safe parameters for them all."""

import numpy as np
import polars as pl

from knowtrace.data.labels import BLANK, positions
from knowtrace.kernels.ascent import PLATEAU_LIMIT
from knowtrace.kernels.chain import MARGIN
from knowtrace.kernels.forest import ANSWERS, FORGET, GUESS, LEARN, PRIOR, SLIP
from knowtrace.kernels.jit import Flags, Floats
from knowtrace.models.classic.climb import Landscape
from knowtrace.models.classic.limits import PARAMETER_NAMES, highest_plateau, plateau
from knowtrace.models.classic.parameters import (
    OFFSET_PARAMETERS,
    BKTParameters,
    LearnerOffsets,
    error_columns,
    skills_fitted,
)
from knowtrace.models.classic.tying import Indices, Layout
from knowtrace.models.fitted import Fit
from knowtrace.models.workers import Workers
from knowtrace.outcomes import RIGHT, WRONG

_MOST_ITERATIONS = 1000


def fit_tied(
    layout: Layout,
    tallies: Floats,
    warm: BKTParameters | None,
    workers: Workers,
    *,
    max_iterations: int | None,
    standard_errors: bool,
) -> Fit:
    """Fit all of a layout's variables together."""
    tying, chain = layout.build()
    order, place = layout.order, layout.place[:-1]
    landscape = Landscape(tying, chain, _first_values(layout, warm)[order], workers)
    if standard_errors:
        landscape.check_size_for_errors()
    values, converged, passes = landscape.climb(max_iterations or _MOST_ITERATIONS)
    errors = landscape.logit_errors()[place] if standard_errors else None
    values = values[place]
    _make_safe(layout, values)
    _order_first_answers(layout, values)
    if layout.offsets:
        ranges = _offset_ranges(layout, values)
        for parameter in OFFSET_PARAMETERS:
            shifted = layout.all_of(parameter)[:, 0]
            lowest, highest = ranges[parameter][layout.variables.skills[shifted]].T
            tying.shifted_ranges[place[shifted]] = np.column_stack(
                (lowest, np.maximum(highest, values[shifted]))
            )
    log_likelihoods = landscape.log_likelihoods(values[order])

    def errors_of(variables: Indices) -> Floats | None:
        return None if errors is None else (errors * values * (1 - values))[variables]

    plain = skills_fitted(
        layout.log.tags.names,
        values[layout.of_skills],
        errors_of(layout.of_skills),
        log_likelihoods,
        converged,
        tallies,
    )
    tables = {}
    for tie, classes in layout.classes.items():
        variables = np.column_stack(list(classes.variables.values()))
        tables[tie] = classes.ids.with_columns(
            *map(pl.Series, (PARAMETER_NAMES[index] for index in classes.variables), values[variables].T),
            *error_columns(errors_of(variables), tuple(classes.variables)),
            answers=classes.answers,
        )
    offsets = _learner_offsets(layout, values, errors, ranges, plain.values[-1]) if layout.offsets else None
    free = layout.variables.lower < layout.variables.upper
    free[layout.capped[:, 1]] = False
    return Fit(
        BKTParameters(plain.skills, plain.values, plain.notes, tables, offsets),
        float(log_likelihoods.sum()),
        int(tallies[:, ANSWERS].sum()),
        bool(converged.all()),
        passes,
        free_parameters=int(free.sum()),
    )


def _first_values(layout: Layout, warm: BKTParameters | None) -> Floats:
    """The plain fit's, except where a warm start has classes or offsets of its own to go on from."""
    values: Floats = layout.variables.values.copy()
    if warm is None or not (warm.classes.keys() & layout.classes.keys() or (warm.offsets and layout.offsets)):
        return values

    def take(variables: Indices, known: Floats) -> None:
        values[variables] = np.where(known > 0, known, values[variables])

    rows = positions(layout.log.tags.names, warm.skills)
    take(layout.of_skills[rows != BLANK], warm.values[rows[rows != BLANK]])
    for tie in layout.classes.keys() & warm.classes.keys():
        ids = layout.classes[tie].ids
        table = ids.join(
            warm.classes[tie], on=ids.columns, how="left", nulls_equal=True, maintain_order="left"
        )
        for parameter, variables in layout.classes[tie].variables.items():
            take(variables, table[PARAMETER_NAMES[parameter]].to_numpy())
    np.maximum.at(values, layout.capped[:, 1], values[layout.capped[:, 0]])
    if warm.offsets:
        rows = positions(layout.log.labels("learner").names, warm.offsets.learners["learner"])
        for parameter, variables in layout.offsets.items():
            logits = warm.offsets.learners[f"{PARAMETER_NAMES[parameter]}_offset"].to_numpy()
            take(variables, 1 / (1 + np.exp(-np.append(logits, 0.0)[rows])))
    return values


def _make_safe(layout: Layout, values: Floats) -> None:
    """The penalties leave limits slightly passed. Lowering any value helps them all, so ease those down."""
    variables = layout.variables
    # The fewer answers a value has behind it, the more it gives way.
    kept = np.where(variables.parents >= 0, 0.99, 0.999)
    highest = highest_plateau(layout.problem)[variables.skills]

    def too_high(of: Indices) -> Flags:
        settles = plateau(values[of[:, [0, 0, 1, 2]]])  # It ignores the prior's column.
        within: Flags = settles < highest[of[:, 0]]
        return ~within

    def above_one(of: Indices) -> Flags:
        sums: Floats = values[of].sum(axis=1)
        return sums > 1

    for combinations, is_passed in ((layout.plateaus, too_high), (layout.move_pairs, above_one)):
        while len(combinations := combinations[is_passed(combinations)]):
            eased = combinations.ravel()
            values[eased] = variables.lower[eased] + (values[eased] - variables.lower[eased]) * kept[eased]
    rates, ceilings = layout.capped.T
    values[rates] = np.minimum(values[rates], values[ceilings])


def _least_for_each_skill(layout: Layout, rows: Indices, numbers: Floats) -> Floats:
    least = np.full(len(layout.of_skills), np.inf)
    np.minimum.at(least, layout.variables.skills[rows[:, 0]], numbers)
    return least


def _order_first_answers(layout: Layout, values: Floats) -> None:
    """Keep the prior for a wrong first answer from making up for more than that answer costs."""
    if (tie := layout.tie_of(PRIOR)) is None or not tie.by_first_answer:
        return
    classes, plain = layout.classes[tie], layout.of_skills[:, PRIOR]
    priors = np.tile(plain, (2, 1))
    priors[classes.own, classes.skills] = classes.variables[PRIOR]
    guess, slip = np.clip(values[layout.right_pairs].T, MARGIN, 1 - MARGIN)
    cost = _least_for_each_skill(layout, layout.right_pairs, (1 - guess) * (1 - slip) / (guess * slip))
    for outcome, factor, limit in ((WRONG, cost**0.999, np.minimum), (RIGHT, cost**-0.999, np.maximum)):
        other, own = values[priors[1 - outcome]], priors[outcome] != plain
        farthest = other * factor / (other * factor + 1 - other)
        values[priors[outcome, own]] = limit(values[priors[outcome]], farthest)[own]


def _offset_ranges(layout: Layout, values: Floats) -> dict[int, Floats]:
    """(skills, 2) by parameter: the bounds, and for learn the most that is safe with any of the classes."""
    problem = layout.problem
    guess, slip = values[layout.right_pairs].T
    room = _least_for_each_skill(layout, layout.right_pairs, 1 - slip / (1 - guess))
    remembered = _least_for_each_skill(layout, layout.move_pairs, 1 - values[layout.move_pairs[:, 1]])
    upper = problem.upper.copy()
    upper[:, LEARN] = np.minimum.reduce([upper[:, LEARN], highest_plateau(problem) * room, remembered])
    return {index: np.column_stack((problem.lower[:, index], upper[:, index])) for index in OFFSET_PARAMETERS}


def _learner_offsets(
    layout: Layout, values: Floats, errors: Floats | None, ranges: dict[int, Floats], pooled: Floats
) -> LearnerOffsets:
    learners = {"learner": layout.log.labels("learner").names}
    answers = np.bincount(layout.steps.learners, layout.sequence_answers, len(learners["learner"]))
    safe = min((PLATEAU_LIMIT - 0.01) * (1 - pooled[SLIP] / (1 - pooled[GUESS])), 1 - pooled[FORGET])
    limits = {}
    for parameter, variables in layout.offsets.items():
        name, (lowest, highest) = PARAMETER_NAMES[parameter], ranges[parameter].T
        learners[f"{name}_offset"] = pl.Series(np.log(values[variables] / (1 - values[variables])))
        if errors is not None:
            learners[f"{name}_offset_se"] = pl.Series(errors[variables], nan_to_null=True)
        limits[f"lowest_{name}"] = np.append(lowest, lowest.min())
        limits[f"highest_{name}"] = np.append(highest, min(highest.max(), safe if parameter == LEARN else 1))
    table = pl.DataFrame({**learners, "answers": answers.astype(np.int64)})
    return LearnerOffsets(table.filter(pl.col("answers") > 0), pl.DataFrame(limits))
