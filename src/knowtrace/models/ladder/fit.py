"""Fitting IRT-BKT as published: all skills as one, then each skill, then each learner on it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import polars as pl

from knowtrace import progress
from knowtrace.errors import InputError
from knowtrace.kernels.chain import MARGIN
from knowtrace.kernels.forest import ANSWERS, STEPS
from knowtrace.kernels.jit import Codes, Flags, Floats
from knowtrace.models.checks import check_number
from knowtrace.models.classic.individual import FEWEST_ANSWERS
from knowtrace.models.doubts import doubts
from knowtrace.models.evidence import Evidence
from knowtrace.models.fitted import Fit
from knowtrace.models.item_bank import ItemBank, chances, safe_bars
from knowtrace.models.ladder.em import Problem, Progress, climb
from knowtrace.models.ladder.moves import Moves
from knowtrace.models.ladder.parameters import LadderParameters, Packing, Pairs
from knowtrace.models.steps import sorted_by_code
from knowtrace.models.workers import Workers, cuts_apart, even_cuts
from knowtrace.outcomes import STUDY

SHRINKAGE = 3.0
MAX_ITERATIONS = 500

_SKILL_SHRINKAGE = 3.0
_SMALLEST_PIECE, _LARGEST_PIECE = 10_000, 120_000
_FEW_SKILLS = 500


@dataclass(frozen=True)
class Settings:
    moves: Moves
    per_learner: bool
    shrinkage: float
    max_iterations: int

    @staticmethod
    def of(
        moves: Moves, per_learner: bool | None, shrinkage: float | None, max_iterations: int | None
    ) -> "Settings":
        """From options, with None for the default."""
        if per_learner not in (True, False, None):
            raise InputError(f"per_learner must be True or False, not {per_learner!r}.")
        per_learner = per_learner is None or bool(per_learner)
        if shrinkage is not None:
            check_number("shrinkage", shrinkage, 0, 10**9)
            if not per_learner:
                raise InputError("shrinkage pulls learners toward their skill, so it needs per_learner=True.")
        return Settings(
            moves,
            per_learner,
            SHRINKAGE if shrinkage is None else shrinkage,
            max_iterations or MAX_ITERATIONS,
        )


def fit_ladder(evidence: Evidence, bank: ItemBank, settings: Settings, workers: Workers) -> Fit:
    """Each stage starts from the one before, and is pulled toward it."""
    steps, packing = evidence.steps, Packing(settings.moves.upper > 0)
    levels = len(packing.allowed)
    right = np.clip(chances(bank.curves, np.arange(levels, dtype=np.float64)), MARGIN, 1 - MARGIN)
    problem = Problem(
        packing.ladder, steps.offsets, steps.outcomes, right, bank.rows_of_steps(evidence), settings.moves
    )
    order, starts = sorted_by_code(steps.skills, len(evidence.skills))

    def finish(sequences: Codes, groups: Codes, centres: Floats, among: Workers) -> tuple[Progress, int]:
        path = climb(problem, sequences, groups, centres, _SKILL_SHRINKAGE, among)
        return _followed(path, settings.max_iterations, "Fitting" if among is workers else None)

    first = np.vstack((np.full(levels, 1 / levels), settings.moves.first))
    pooled, _ = finish(order, np.zeros_like(order), first[None], workers)

    def fit_skills(cut: tuple[int, int], among: Workers) -> tuple[Progress, int]:
        sequences = order[starts[cut[0]] : starts[cut[1]]]
        groups = steps.skills[sequences] - np.int32(cut[0])
        return finish(sequences, groups, pooled.values.repeat(cut[1] - cut[0], 0), among)

    costs = evidence.tallies[:, STEPS].astype(np.int64) + packing.mask.size
    if cuts := cuts_apart(costs, _FEW_SKILLS, _SMALLEST_PIECE, _LARGEST_PIECE):
        results = workers.map(partial(fit_skills, among=Workers(1)), cuts, "Fitting skills")
    else:
        results = [fit_skills((0, len(evidence.skills)), workers)]
    skills = Progress(*map(np.concatenate, zip(*(now for now, _ in results), strict=True)))
    iterations = max(taken for _, taken in results)
    log_likelihood, converged, pairs = float(skills.log_likelihoods.sum()), skills.converged, None
    if settings.per_learner:
        own = _fit_pairs(evidence, problem, skills.values, packing, settings, workers)
        pairs, log_likelihood, iterations = (
            own.pairs,
            log_likelihood + own.gain,
            max(iterations, own.iterations),
        )
        converged = converged & own.converged

    values = np.concatenate((skills.values, pooled.values))
    bars = safe_bars(bank.mastery_abilities(evidence), values[:, 0])
    notes = evidence.skill_notes(_doubts(evidence, bank, bars, levels, converged))
    parameters = LadderParameters(evidence.skills, bank, packing, values[:, packing.mask], bars, notes, pairs)
    groups = len(evidence.skills) + (len(pairs.keys) if pairs else 0)
    free = groups * (int(packing.mask.sum()) - levels - 1)  # Each row adds up to 1.
    answers = int(evidence.tallies[:, ANSWERS].sum())
    return Fit(parameters, log_likelihood, answers, bool(converged.all()), iterations, free)


def _followed(path: Iterator[Progress], limit: int, stage: str | None) -> tuple[Progress, int]:
    """Where a climb ends, and after how many iterations."""
    iterations = 0
    for now in islice(path, limit):
        iterations += 1
        if stage:
            progress.report(stage, int(now.converged.sum()), len(now.converged))
    return now, iterations


@dataclass(frozen=True, eq=False)
class _OwnFit:
    pairs: Pairs
    gain: float
    """In log-likelihood, over the skills' parameters."""
    converged: Flags
    """For each skill."""
    iterations: int


def _fit_pairs(
    evidence: Evidence,
    problem: Problem,
    of_skills: Floats,
    packing: Packing,
    settings: Settings,
    workers: Workers,
) -> _OwnFit:
    """Pairs are independent, so a thread takes a piece of them all the way, and memory stays small."""
    steps = evidence.steps
    studied = np.searchsorted(steps.offsets, np.flatnonzero(steps.outcomes == STUDY), side="right") - 1
    answers = steps.lengths - np.bincount(studied, minlength=len(steps.skills))
    chosen = np.flatnonzero(answers >= FEWEST_ANSWERS).astype(np.int32)
    learners, codes = np.unique(steps.learners[chosen], return_inverse=True)
    keys = codes * len(of_skills) + steps.skills[chosen]
    chosen, keys = chosen[np.argsort(keys)], np.sort(keys)
    values, converged = np.empty((len(chosen), int(packing.mask.sum()))), np.ones(len(of_skills), np.bool_)

    def fit_piece(cut: tuple[int, int]) -> tuple[float, int]:
        sequences = chosen[slice(*cut)]
        groups, centres = np.arange(len(sequences), dtype=np.int32), of_skills[steps.skills[sequences]]
        with Workers(1) as alone:
            before = problem.expect(sequences, groups, centres, alone)[0]
            path = climb(problem, sequences, groups, centres, settings.shrinkage, alone)
            end, iterations = _followed(path, settings.max_iterations, None)
        values[slice(*cut)] = end.values[:, packing.mask]
        converged[steps.skills[sequences[~end.converged]]] = False
        return float((end.log_likelihoods - before).sum()), iterations

    # A pair's own bookkeeping costs about as much as a step for each of its values.
    costs = np.append(0, np.cumsum(steps.lengths[chosen] + packing.mask.size))
    results = workers.map(fit_piece, even_cuts(costs, _SMALLEST_PIECE, _LARGEST_PIECE), "Fitting learners")
    pairs = Pairs(evidence.log.labels("learner").names.gather(learners), keys, values)
    return _OwnFit(
        pairs, sum(gain for gain, _ in results), converged, max((n for _, n in results), default=0)
    )


def _doubts(evidence: Evidence, bank: ItemBank, bars: Floats, levels: int, converged: Flags) -> pl.Series:
    of_the_fit = {
        "out of reach: even the top level does not master the median item": bars[:-1] > levels - 1.45,
        "off the scale: the items are easier than the lowest level, 0": bank.stand_ins[:-1, 0] < 0,
        "the solver did not converge": ~converged,
    }
    return doubts(evidence.tallies, of_the_fit)
