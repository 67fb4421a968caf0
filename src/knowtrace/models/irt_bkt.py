"""IRT-BKT: a learner climbs a ladder of levels, and answers each item as IRT says that their level would."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from knowtrace.data.log import Log, Table
from knowtrace.errors import InputError
from knowtrace.models.base import check_choice
from knowtrace.models.evidence import Evidence
from knowtrace.models.fitted import Fit, Parameters
from knowtrace.models.item_model import ItemModel
from knowtrace.models.ladder.fit import Settings, fit_ladder
from knowtrace.models.ladder.moves import Moves
from knowtrace.models.ladder.parameters import LadderParameters
from knowtrace.models.workers import Workers

_LAPLACE_OPTIONS = ("levels", "delta", "item_table", "per_learner", "shrinkage", "transitions", "bounds")


@dataclass(kw_only=True, eq=False)
class IRTBKT(ItemModel):
    """Each learner stands on a level of each skill, and may move after every answer."""

    difficulty: str = "joint"
    """"joint": fit the items together with everything else.
    "laplace": take them from smoothed rates of right answers, as published."""
    per_learner: bool | None = None
    """Laplace: whether each learner has their own start and moves on each skill, as they do by default."""
    shrinkage: float | None = None
    """Laplace: how many observations pull a learner toward the skill; 3 by default, and 0 for none."""
    transitions: Sequence[int] | Sequence[Sequence[int]] | None = None
    """Laplace: the changes of level allowed besides staying, `(1,)` by default; or a table of 0 and 1."""
    bounds: Mapping[str, Sequence[float]] | None = None
    """Laplace: the lowest and highest chance of moves, such as `{"up": (0, 0.3), "move_5_6": (0, 0.1)}`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("difficulty", self.difficulty, ("joint", "laplace"))
        if self.difficulty == "laplace":
            self._check_scale()
            self._ladder_settings()
        else:
            self._refuse_options(_LAPLACE_OPTIONS, "laplace")

    @property
    def name(self) -> str:
        return "irt-bkt-laplace" if self.difficulty == "laplace" else "irt-bkt"

    def classes(self) -> Table:
        """One row per learner and skill that has a start and moves of its own."""
        if not isinstance(parameters := self.parameters, LadderParameters):
            raise InputError(f"{self.name} has no parameters for single learners.")
        return self._shown(parameters.learner_table(), None)

    def _estimate(self, log: Log, workers: Workers) -> Fit:
        if self.difficulty == "joint":
            raise NotImplementedError("joint difficulties")
        evidence = Evidence.of(log, workers)
        return fit_ladder(evidence, self._scale().bank(evidence), self._ladder_settings(), workers)

    def _from_tables(self, tables: dict[str, pl.DataFrame]) -> Parameters:
        return LadderParameters.from_tables(tables)

    def _ladder_settings(self) -> Settings:
        moves = Moves.of(self._scale().levels, self.transitions, self.bounds)
        return Settings.of(moves, self.per_learner, self.shrinkage, self.max_iterations)
