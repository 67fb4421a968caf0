"""The models' own solvers, given sums over partitions."""

from collections import Counter
from collections.abc import Callable
from dataclasses import astuple

import numpy as np
import polars as pl

from knowtrace.cluster.remote import RemotePieces
from knowtrace.data.labels import positions
from knowtrace.data.log import Log
from knowtrace.errors import InputError
from knowtrace.kernels import forest
from knowtrace.kernels.context import Rates
from knowtrace.kernels.jit import Flags, Floats
from knowtrace.kernels.joint_gradient import Design
from knowtrace.models.base import Model, check_answers
from knowtrace.models.bkt import BKT
from knowtrace.models.classic import options as bkt_options
from knowtrace.models.classic.two_state import Groups, Sequences, Trees
from knowtrace.models.fitted import Census, Fit
from knowtrace.models.irt_bkt import IRTBKT
from knowtrace.models.joint.design import Piece, design_of
from knowtrace.models.joint.fitting import fit_pieces
from knowtrace.models.joint.layout import Layout
from knowtrace.models.joint.settings import Settings
from knowtrace.models.joint.vocabulary import Vocabulary
from knowtrace.models.pieces import added
from knowtrace.models.steps import shards_of
from knowtrace.models.workers import Workers

Fitter = Callable[[RemotePieces[Log], str], tuple[Fit, Census]]
"""Takes partitions, and what to call their source."""


def fitter_of(model: Model) -> Fitter:
    """Refuses a model that a cluster cannot fit."""
    if isinstance(model, BKT) and not model.tied:
        return lambda logs, source: _fit_bkt(model, logs, source)
    if isinstance(model, IRTBKT) and model.difficulty == "joint":
        return lambda logs, source: _fit_joint(model, logs, source)
    name = "bkt with classes or learner offsets" if model.name == "bkt" else model.name
    raise InputError(
        f"A cluster fits bkt and irt-bkt, and not {name}. Fit that on one machine; "
        "predict and mastery can then use it on the cluster."
    )


def _census(logs: RemotePieces[Log], source: str) -> tuple[Census, pl.Series, RemotePieces[Log]]:
    """The whole log's census and skills, and the partitions that have a skill."""
    censuses, names = zip(*logs.map(_counted), strict=True)
    counts = added([astuple(census)[:-1] for census in censuses])
    census = Census(*counts, dict(added([Counter(census.left_out) for census in censuses])))  # type: ignore[call-arg]
    check_answers(census, source)
    return census, pl.concat(names).unique().sort(), logs.only([len(own) for own in names])


def _counted(log: Log) -> tuple[Census, pl.Series]:
    return Census.of(log), log.tags.names


def _fit_bkt(model: BKT, logs: RemotePieces[Log], source: str) -> tuple[Fit, Census]:
    census, skills, skilled = _census(logs, source)
    if model.skills is not None:
        model.check_skills(skills)
        census, skills, skilled = _census(logs.derive(bkt_options.with_only, pl.Series(model.skills)), source)
    with Workers(model.threads) as workers:
        return model.fit_likelihood(_Likelihood(skilled.derive(_trees, skills)), skills, workers), census


class _Likelihood:
    """A `two_state.Likelihood`."""

    def __init__(self, trees: RemotePieces[Trees]) -> None:
        self._trees = trees
        self.tallies: Floats = trees.total(_tallies)
        self._sums = np.zeros((len(self.tallies), forest.SUMS, forest.LANES))

    def sums(self, values: Floats, wanted: Flags) -> Floats:
        self._sums[wanted] = self._trees.total(_sums, values[wanted], wanted.copy())
        return self._sums


def _trees(log: Log, skills: pl.Series) -> Trees:
    workers = Workers(1)  # Dask has the threads.
    sequences = Sequences.of(shards_of(log), workers)
    groups = positions(log.tags.names, skills)[sequences.skills]
    return Trees(Groups.of(sequences.outcomes, sequences.offsets, groups, len(skills)), workers)


def _tallies(trees: Trees) -> Floats:
    return trees.tallies


def _sums(trees: Trees, wanted_values: Floats, wanted: Flags) -> Floats:
    values = np.zeros((len(wanted), *wanted_values.shape[1:]))
    values[wanted] = wanted_values
    return trees.sums(values, wanted)[wanted]


def _fit_joint(model: IRTBKT, logs: RemotePieces[Log], source: str) -> tuple[Fit, Census]:
    census, _, logs = _census(logs, source)
    settings = Settings.of(model)
    numeric = settings.users_columns
    if numeric:  # A covariate is a number only if it is one in every partition.
        found = logs.map(_numeric, settings)
        numeric = [name for name in numeric if all(name in names for names in found)]
    vocabulary = logs.reduce(_vocabulary, Vocabulary.merged, settings, numeric)
    pieces = logs.derive(_piece, vocabulary)

    def designer(layout: Layout, rates: Rates) -> RemotePieces[Design]:
        return pieces.derive(design_of, layout, rates, Workers(1))

    with Workers(model.threads) as workers:
        return fit_pieces(pieces, designer, vocabulary, settings, workers), census


def _numeric(log: Log, settings: Settings) -> list[str]:
    return settings.numeric_covariates(log)


def _vocabulary(log: Log, settings: Settings, numeric: list[str]) -> Vocabulary:
    return settings.vocabulary(log, numeric)


def _piece(log: Log, vocabulary: Vocabulary) -> Piece:
    return Piece(vocabulary.attempts(log), shards_of(log))
