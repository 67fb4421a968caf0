"""IRT-BKT: a learner climbs a ladder of levels, and answers each item as IRT says that their level would."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

import polars as pl

from knowtrace.data.log import Log, Table
from knowtrace.data.read import Source
from knowtrace.errors import InputError
from knowtrace.models.checks import check_choice
from knowtrace.models.evidence import Evidence
from knowtrace.models.fitted import Fit, Parameters
from knowtrace.models.item_model import ItemModel
from knowtrace.models.joint.fitting import fit_joint
from knowtrace.models.joint.parameters import JointParameters
from knowtrace.models.joint.settings import Settings as JointSettings
from knowtrace.models.ladder.fit import Settings, fit_ladder
from knowtrace.models.ladder.moves import Moves
from knowtrace.models.ladder.parameters import LadderParameters
from knowtrace.models.workers import Workers

_LAPLACE_OPTIONS = ("delta", "item_table", "per_learner", "shrinkage", "transitions", "bounds")
_JOINT_OPTIONS = tuple(
    field.name for field in fields(JointSettings) if field.name not in ("levels", "max_iterations")
)


@dataclass(kw_only=True, eq=False)
class IRTBKT(ItemModel):
    """Each learner stands on a level of each skill, and may move after every answer."""

    difficulty: str = "joint"
    """"joint": fit the items together with everything else.
    "laplace": take them from smoothed rates of right answers, as published."""
    curve: str | None = None
    """Joint: "1pl" (the default), "2pl" to fit each item's discrimination, or "3pl" for guessing as well."""
    forgets: bool | None = None
    """Joint: whether a learner can move down, after an answer and as time goes by. On by default, as are the
    next five."""
    ability: bool | None = None
    """Joint: whether earlier answers on all skills count."""
    context: bool | None = None
    """Joint: whether retries, the last few items and gaps in practice count."""
    item_effects: bool | None = None
    """Joint: whether the `item` column is used."""
    item_groups: bool | None = None
    """Joint: whether the `item_group` column is used."""
    times: bool | None = None
    """Joint: whether the `time` column is used for more than the rows' order."""
    covariates: Sequence[str] | None = None
    """Joint: further columns that bear on an attempt, numbers or categories. They must be known before it."""
    categorical: Sequence[str] | None = None
    """Joint: covariates that are categories even if they look like numbers."""
    tune_shrinkage: bool | None = None
    """Joint: whether each effect's shrinkage is chosen on held-out training learners, as it is by default."""
    mastery_rate: float | None = None
    """Joint: `mastery` is the chance of getting the skill's median item right this often; 2/3 by default."""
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
            self._refuse_options(_JOINT_OPTIONS, "joint")
            self._check_scale()
            self._ladder_settings()
        else:
            self._refuse_options(_LAPLACE_OPTIONS, "laplace")
            JointSettings.of(self)

    @property
    def name(self) -> str:
        return "irt-bkt-laplace" if self.difficulty == "laplace" else "irt-bkt"

    @property
    def columns(self) -> tuple[str, ...]:
        return JointSettings.of(self).columns if self.difficulty == "joint" else super().columns

    def explain(self, log: Source, history: "Source | None" = None) -> Table:
        """The log's rows, with `p_correct` and its `logit`, which is the sum of `from_level`, `from_item`,
        `from_ability` and `from_context`.
        """
        joint = self._joint("explain")
        return self._beside_rows(lambda _, whole, workers: joint.explain(whole, workers), log, history)

    def effects(self) -> Table:
        """One row per effect: its `weight` or the `spread` of its weights, and its `shrinkage`."""
        return self._shown(self._joint("effects").effect_table(), None)

    def _joint(self, method: str) -> JointParameters:
        if not isinstance(parameters := self.parameters, JointParameters):
            raise InputError(f"Only irt-bkt has {method}, and this model is {self.name}.")
        return parameters

    def classes(self, *, interval: float | None = None) -> Table:
        """One row per learner and skill that has a start and moves of its own."""
        if not isinstance(parameters := self.parameters, LadderParameters):
            raise InputError(f"{self.name} has no parameters for single learners.")
        return self._shown(parameters.learner_table(), interval)

    def _estimate(self, log: Log, workers: Workers) -> Fit:
        if self.difficulty == "joint":
            return fit_joint(log, JointSettings.of(self), workers)
        evidence = Evidence.of(log, workers)
        return fit_ladder(evidence, self._scale().bank(evidence), self._ladder_settings(), workers)

    def _from_tables(self, tables: dict[str, pl.DataFrame]) -> Parameters:
        return (JointParameters if self.difficulty == "joint" else LadderParameters).from_tables(tables)

    def _ladder_settings(self) -> Settings:
        moves = Moves.of(self._scale().levels, self.transitions, self.bounds)
        return Settings.of(moves, self.per_learner, self.shrinkage, self.max_iterations)
