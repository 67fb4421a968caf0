"""What the models with item curves have in common."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from knowtrace.errors import ForeignOptionError
from knowtrace.models.base import Model
from knowtrace.models.checks import check_whole
from knowtrace.models.laplace import Scale, read_items


@dataclass(kw_only=True, eq=False)
class ItemModel(Model):
    """Which options apply depends on where `difficulty` comes from. None stands for an option's default."""

    difficulty: str
    levels: int | None = None
    """How many levels there are; 7 by default."""
    delta: float | None = None
    """A Laplace difficulty is (1 - rate of right answers) (levels - delta); 2 by default."""
    item_table: Any = field(default=None, repr=False)
    """A table or file in place of Laplace difficulties: `item`, `difficulty` on the scale of the levels,
    and perhaps `discrimination` and `guessing`."""
    max_iterations: int | None = None
    """When to give up."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_iterations is not None:
            check_whole("max_iterations", self.max_iterations, 1, 10**6)

    @property
    def columns(self) -> tuple[str, ...]:
        return ("item",)

    def _refuse_options(self, names: tuple[str, ...], belong_to: str) -> None:
        """Refuse any of these options that was given, since it would be ignored."""
        for option in dataclasses.fields(self):
            value = getattr(self, option.name)
            untouched = value is option.default or (np.isscalar(value) and value == option.default)
            if option.name in names and not untouched:
                raise ForeignOptionError(
                    f"{option.name} does not apply to {self.name}. It is an option of "
                    f"{type(self).__name__}(difficulty={belong_to!r})."
                )

    def _check_scale(self) -> None:
        """Read the item table now, so that the model no longer depends on a file."""
        if self.item_table is not None:
            self.item_table = read_items(self.item_table)
        self._scale()

    def _scale(self) -> Scale:
        return Scale.of(self.levels, self.delta, self.item_table)

    def _stored_options(self) -> dict[str, Any]:
        table = None if self.item_table is None else self.item_table.to_dict(as_series=False)
        return super()._stored_options() | {"item_table": table}
