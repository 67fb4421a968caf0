"""The options of a joint fit."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import polars as pl

from knowtrace.data.cells import numbers
from knowtrace.data.frames import as_text
from knowtrace.data.log import Log
from knowtrace.errors import InputError
from knowtrace.models.checks import check_choice, check_number, check_whole
from knowtrace.models.joint.vocabulary import Vocabulary

MOST_LEVELS = 31
MOST_COVARIATES = 100
_CURVES = {"1pl": (), "2pl": ("discrimination",), "3pl": ("discrimination", "guessing")}
_SWITCHES = ("forgets", "ability", "context", "item_effects", "item_groups", "times", "tune_shrinkage")


@dataclass(frozen=True)
class Settings:
    """`IRTBKT` says what each means."""

    levels: int = 7
    curve: str = "1pl"
    forgets: bool = True
    ability: bool = True
    context: bool = True
    item_effects: bool = True
    item_groups: bool = True
    times: bool = True
    covariates: Sequence[str] = ()
    categorical: Sequence[str] = ()
    tune_shrinkage: bool = True
    mastery_rate: float = 2 / 3
    max_iterations: int = 300

    @staticmethod
    def of(model: Any) -> "Settings":
        """From a model's options, where None stands for the default."""
        given = {
            field.name: value
            for field in fields(Settings)
            if (value := getattr(model, field.name)) is not None
        }
        for option in given.keys() & {"covariates", "categorical"}:
            names = [given[option]] if isinstance(given[option], str) else given[option]
            if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
                raise InputError(f"{option} must be a list of column names, not {names!r}.")
            given[option] = tuple(names)
        return Settings(**given)

    def __post_init__(self) -> None:
        check_whole("levels", self.levels, 2, MOST_LEVELS)
        check_choice("curve", self.curve, tuple(_CURVES))
        check_number("mastery_rate", self.mastery_rate, 0.5, 0.99)
        for switch in _SWITCHES:
            if getattr(self, switch) not in (True, False):
                raise InputError(f"{switch} must be True or False, not {getattr(self, switch)!r}.")
        if "correct" in self.users_columns:
            raise InputError("correct cannot be a covariate: each answer would predict itself.")
        if len(self.users_columns) > MOST_COVARIATES:
            raise InputError(f"A model takes at most {MOST_COVARIATES} covariates.")

    @property
    def parts(self) -> set[str]:
        """What is switched on, as `Term.needs` names it."""
        return {
            *_CURVES[self.curve],
            *(part for part in ("forgets", "ability", "context") if getattr(self, part)),
        }

    @property
    def users_columns(self) -> list[str]:
        return list(dict.fromkeys((*self.covariates, *self.categorical)))

    @property
    def columns(self) -> tuple[str, ...]:
        """Those of a log's optional columns that are used."""
        ours = {"item": self.item_effects, "item_group": self.item_groups, "time": self.times}
        return (*(name for name, used in ours.items() if used), *self.users_columns)

    def numeric_covariates(self, log: Log) -> list[str]:
        """Those that hold only numbers, unless the user says that they are categories."""
        for name in self.users_columns:
            if name not in log.frame.columns:
                raise InputError(f"{log.reading.source} has no column {name!r} to take as a covariate.")
        return [
            name
            for name in self.users_columns
            if name not in self.categorical and _holds_numbers(log.frame[name])
        ]

    def vocabulary(self, log: Log, numeric: list[str]) -> Vocabulary:
        categorical = [name for name in self.users_columns if name not in numeric]
        return Vocabulary.of(
            log, self.columns[: len(self.columns) - len(self.users_columns)], categorical, numeric
        )


def _holds_numbers(column: pl.Series) -> bool:
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Duration):
        return True
    text = as_text(column).unique().str.strip_chars().replace("", None).drop_nulls()
    return numbers(text).null_count() == 0
