"""Where in its file a row came from, for messages."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Places:
    """The line, or other numbered part of a source, that each of some rows is on."""

    source: str
    unit: str = "line"
    first: int = 1
    listed: Rows | None = field(default=None, repr=False)
    """Each row's number, unless they just count up from `first`."""

    def numbers(self, rows: Rows) -> Rows:
        return rows + self.first if self.listed is None else self.listed[rows]

    def take(self, rows: Rows) -> "Places":
        return replace(self, listed=self.numbers(rows))

    def of(self, row: int) -> str:
        """Such as "answers.csv, line 7"."""
        return f"{self.source}, {self.unit} {self.numbers(np.array([row]))[0]}"

    def ranges(self, most: int | None, more: str) -> str:
        """The listed numbers, such as "lines 2-5, 9", with `more` for what is past the `most` ranges."""
        numbers = np.array([self.first]) if self.listed is None else self.listed
        numbers = np.sort(numbers) if (numbers[1:] < numbers[:-1]).any() else numbers
        starts = np.append(0, np.flatnonzero(np.diff(numbers) > 1)[:most] + 1)
        spans = zip(numbers[starts][:most], numbers[np.append(starts[1:], 0) - 1], strict=False)
        text = ", ".join(str(low) if low == high else f"{low}-{high}" for low, high in spans)
        rest = f", and {more}" if most is not None and len(starts) > most else ""
        return f"{self.unit}{'s' if numbers[-1] > numbers[0] else ''} {text}{rest}"
