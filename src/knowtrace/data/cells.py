"""What cells mean: ids, numbers, right and wrong. Text is worked on once for each distinct cell."""

from collections.abc import Mapping
from typing import cast

import polars as pl

from knowtrace.data.frames import as_text
from knowtrace.data.labels import SKILL_JOINER, Labels
from knowtrace.data.options import flag
from knowtrace.outcomes import RIGHT, STUDY, WRONG

MISSING = ("", "na", "n/a", "nan", "null", "none", "nat", "<na>", "\\n", "-", "--", "–", "—", ".")
"""How programs spell "no value" where a number or a date belongs. As an id, each is a name."""

_RIGHT = "true t yes y correct right pass passed ✓ ✔ √ 对 正确 是 答对 對 正確 wahr vrai verdadero"
_WRONG = (
    "false f no n incorrect wrong fail failed ✗ ✘ × 错 错误 否 答错 不对 不正确 錯 錯誤 falsch faux falso"
)
WORDS = dict.fromkeys(_RIGHT.split(), RIGHT) | dict.fromkeys(_WRONG.split(), WRONG) | {"study": STUDY}

TICKS = ("✓", "✔", "√")

_UNSEEN = r"^[\s\x00\u200b\ufeff]+|[\s\x00\u200b\ufeff]+$"
_MANGLED = r"^(#(N/A|REF!|VALUE!|NAME\?|DIV/0!)|[1-9](\.[0-9]{1,5})?E\+[1-9][0-9])$"
_WORTH_A_LOOK = r"^$|^[ #]| $|[^ -~]|E\+"
_LOOSE_JOINER = r"(^|[ ~])~~|~~($| )"


class BadCell(Exception):
    """A cell cannot be read. Whoever knows the file and the column turns this into an `InputError`."""

    def __init__(self, row: int, problem: str) -> None:
        self.row, self.problem = row, problem


def refuse(bad: pl.Series, problem: str) -> None:
    if bad.any():
        raise BadCell(bad.arg_true()[0], problem)


def trimmed(text: pl.Series) -> pl.Series:
    """Without stray spaces, with accents in their one-character form, and null if nothing is left."""
    return (
        text.str.replace_all(_UNSEEN, "")
        .str.replace_all("[\u00a0\u202f]", " ")
        .str.normalize("NFC")
        .replace("", None)
    )


def folded(text: pl.Series) -> pl.Series:
    """For matching words: trimmed, in lower case, with full-width letters as plain ones."""
    return text.str.replace_all(_UNSEEN, "").str.normalize("NFKC").str.to_lowercase()


def distinct(column: pl.Series) -> Labels:
    return Labels.of(
        column if column.dtype in (pl.Categorical, pl.Enum) or column.dtype.is_integer() else as_text(column)
    )


def among(column: pl.Series, *words: str) -> pl.Series:
    """Whether each cell is one of some lower-case words. A blank cell is the word ""."""
    cells = column if column.dtype == pl.Categorical or column.dtype.is_integer() else as_text(column)
    values = cells.unique()
    found = values.filter(folded(values.cast(pl.String)).fill_null("").is_in(words))
    return (
        cells.is_in(found.implode(), nulls_equal=True)
        if len(found)
        else pl.repeat(False, len(cells), eager=True)
    )


def ids(column: pl.Series, several: bool = False) -> tuple[pl.Series, Labels | None]:
    """A column of ids made clean, and its labels if they were worked out on the way.

    With `several`, a cell may hold a number of ids, joined.
    """
    if column.dtype.is_float():
        column = column.fill_nan(None)
        exact = 2**53 if column.dtype == pl.Float64 else 2**24
        refuse(
            column.abs() > exact, "is too large for a floating-point id to be exact. Read the column as text"
        )
        column = column.cast(pl.Int64) if (column == column.floor()).all() else column
    if column.dtype.is_integer():
        return column, None
    labels = distinct(column)
    names = labels.names
    if names.str.contains(f"{_WORTH_A_LOOK}|{_LOOSE_JOINER}" if several else _WORTH_A_LOOK).any():
        names = trimmed(names)
        if (mangled := names.str.contains(_MANGLED)).any():
            raise BadCell(
                labels.first_row(mangled), "is what a spreadsheet left of an id. Put the id back, as text"
            )
        if several:
            names = (
                names.str.replace_all(r"\s*(~~\s*)+", SKILL_JOINER)
                .str.replace_all("^~~|~~$", "")
                .replace("", None)
            )
    if not names.equals(labels.names):
        labels = labels.renamed(names)
    elif column.dtype in (pl.String, pl.Categorical):
        return column, labels
    return labels.spread(labels.names.cast(pl.Categorical)), labels


def small_numbers(text: pl.Series) -> pl.Series:
    """`numbers` that never reach a thousand, so that a comma can only be a decimal one."""
    return numbers(text.str.normalize("NFKC").str.replace(",", ".")).cast(pl.Float64)


def numbers(text: pl.Series) -> pl.Series:
    """Text as numbers, null where a cell is none or could be two, as 1,234 can. Whole numbers stay exact."""
    for dtype in (pl.Int64, pl.Int128, pl.Float64):
        plain = text.cast(dtype, strict=False)
        if plain.null_count() == text.null_count():
            return plain.fill_nan(None) if dtype == pl.Float64 else plain
    text = folded(text).str.replace_all(r"(\d)[ '’](\d{3})", "${1}${2}").str.replace("−", "-")
    percent = text.str.ends_with("%")
    text = text.str.strip_chars_end("% ")
    if text.str.contains(
        r"^[-+]?(0?,\d+|\d+,(\d{1,2}|\d{4,}|\d+e.+)|\d{4,},\d+|\d+(\.\d{3})+[.,]\d+)$"
    ).any():
        grouped = text.str.contains(r"^[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?$")
        text = text.str.replace_all(".", "", literal=True).zip_with(grouped, text).str.replace(",", ".")
    elif text.str.contains(r"^[-+]?\d+(,\d{3})+[.,]\d+$").any():
        text = text.str.replace_all(r",(\d{3})", "${1}")
    whole, values = text.cast(pl.Int64, strict=False), text.cast(pl.Float64, strict=False).fill_nan(None)
    if percent.any():
        return (values / 100).zip_with(percent, values)
    return whole if whole.null_count() == values.null_count() else values


def is_score(text: pl.Series) -> pl.Series:
    return folded(text).str.strip_chars_end(".。").is_in(list(WORDS)) | numbers(text).is_not_null()


def outcomes(column: pl.Series, pass_mark: float | None, words: Mapping[str, int] = WORDS) -> pl.Series:
    """Right, wrong or study event, and null for a question. -1 is a study event if `words` has one."""
    studies = "study" in words
    if column.dtype == pl.Boolean or column.null_count() == len(column):
        return (
            column.cast(pl.Int8)
            if column.dtype == pl.Boolean
            else pl.Series(dtype=pl.Int8).clear(len(column))
        )
    if column.dtype.is_numeric():
        return _graded(column, pass_mark, studies)
    labels = distinct(column)
    text = folded(labels.names)
    if text.is_in(TICKS).any():  # On its own, an x may as well be the tick.
        words = {**words, "x": WRONG}
    by_word = text.str.strip_chars_end(".。").replace_strict(dict(words), default=None, return_dtype=pl.Int8)
    scores = numbers(text)
    if (unknown := by_word.is_null() & scores.is_null() & ~text.is_in(MISSING)).any():
        raise BadCell(
            labels.first_row(unknown),
            "is neither right nor wrong. Write 1 or 0, true or false, or a blank for no answer; "
            f"or name another column with {flag('correct')}",
        )
    try:
        graded = _graded(scores, pass_mark, studies)
    except BadCell as bad:
        raise BadCell(labels.first_row(scores == scores[bad.row]), bad.problem) from None
    return labels.spread(by_word.zip_with(by_word.is_not_null(), graded))


def _graded(scores: pl.Series, pass_mark: float | None, studies: bool) -> pl.Series:
    if scores.dtype.is_integer() and pass_mark is None:
        low, high = cast(int | None, scores.min()) or 0, cast(int | None, scores.max()) or 0
        if low >= (STUDY if studies else WRONG) and high <= RIGHT:
            return scores.cast(pl.Int8)
    scores = scores.cast(pl.Float64).fill_nan(None)
    refuse(scores.is_infinite(), "is not a score")
    study = (scores == STUDY) & studies
    if pass_mark is None:
        refuse(
            (scores != RIGHT) & (scores != WRONG) & ~study,
            "is neither right (1) nor wrong (0). "
            f"Give the lowest score that counts as right with {flag('pass_mark')}",
        )
        return scores.cast(pl.Int8)
    if pass_mark > 1 and (partial := (scores > 0) & (scores <= 1)).any() and not (scores > 1).any():
        refuse(partial, f"is, like every score, at most 1. Give {flag('pass_mark')} as a share, such as 0.6")
    if pass_mark < 1 and not scores.is_between(0, 1, closed="none").any():
        highest = cast(float | None, scores.max()) or 0.0
        refuse(
            scores.is_between(1, pass_mark * highest, closed="left"),
            f"would count as right, with scores up to {highest:g}. Give {flag('pass_mark')} in the "
            f"scores' own units, such as {pass_mark * highest:g}",
        )
    # Rounding can leave a score just under the pass mark that it equals.
    return (scores >= pass_mark - 1e-7 * abs(pass_mark)).cast(pl.Int8).set(study.fill_null(False), STUDY)


def plain_numbers(column: pl.Series) -> pl.Series:
    """A file's other column as numbers if that loses nothing: 007 and 1.10 stay text."""
    if column.dtype != pl.String or column.null_count() == len(column):
        return column
    for dtype in (pl.Int64, pl.Float64):
        if column.head(20).cast(dtype, strict=False).null_count() == column.head(20).null_count():
            values = column.cast(dtype, strict=False)
            if as_text(values).equals(column.str.strip_suffix(".0")):
                return values
    return column
