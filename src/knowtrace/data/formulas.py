"""Keeping text in a CSV file from being run as a formula when a spreadsheet opens it.

We write an apostrophe before such a cell, and take it off when reading. Text that already looks
escaped gets one more, and so comes back as it was.
"""

import polars as pl

_RISKY = r"'*[=+\-@\t\r]"
ESCAPED = f"^'({_RISKY})"


def escaped(cells: pl.Series) -> pl.Series:
    risky = cells.str.contains(f"^{_RISKY}")
    if not risky.any():
        return cells
    number = cells.str.contains(r"^-(0|[1-9][0-9]{0,14})(\.[0-9]+)?$")
    return ("'" + cells).zip_with(risky & ~number, cells).alias(cells.name)


def unescaped(cells: pl.Series) -> pl.Series:
    return cells.str.replace(ESCAPED, "${1}")
