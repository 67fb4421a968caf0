"""Dates and times as people and programs write them."""

import re
from itertools import combinations
from typing import cast

import polars as pl

from knowtrace.data.cells import MISSING, BadCell, among, folded, numbers, refuse
from knowtrace.data.frames import as_text
from knowtrace.data.options import DateOrder, flag

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ZONES = {
    "est": -5,
    "edt": -4,
    "cst": -6,
    "cdt": -5,
    "mst": -7,
    "mdt": -6,
    "pst": -8,
    "pdt": -7,
    "cet": 1,
    "cest": 2,
    "bst": 1,
}
_WRITTEN = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?<a>[0-9]{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/.年 ]+"
    r"(?<b>[0-9]{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/.,月 ]+"
    r"(?<c>[0-9]{1,4})日?(?:[t,_ ]*(?:at )?(?<before>上午|下午)? ?"
    r"(?<hour>[0-9]{1,2})[:.](?<minute>[0-9]{2})(?:[:.](?<second>[0-9]{2})(?:[.,](?<part>[0-9]+))?)?"
    r" ?(?<after>[ap])?(?:\.?m\.?)?)?"
    rf" ?(?<zone>z|utc|gmt|{'|'.join(_ZONES)})?"
    r" ?(?:(?<sign>[-+])(?<hours>[0-9]{1,2}):?(?<minutes>[0-9]{2})?)?"
    r"(?: \(.*\))?$"
)
_DAY_NUMBERS = (36_526, 55_000)  # What a spreadsheet stores for the years 2000 to 2050.
_SPREADSHEET_1970 = 25_569
_FIRST = {"dmy": "the day", "mdy": "the month", "ymd": "the year"}
_OFFSET = re.compile(r"(?:utc|gmt)? ?([-+])([01]?[0-9]):?([0-5][0-9])?")
_WITHOUT = "give --time '' to go by the order of the rows"


class DoubtfulTime(BadCell):
    """The cell could mean more than one moment."""


def iso_times(text: pl.Series) -> pl.Series | None:
    """The column as times if it is all in one ISO 8601 form, which is quick to read."""
    sample = text.drop_nulls().head(1)
    if not sample.str.contains(r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d").any():
        return None
    form = f"%Y-%m-%d{sample[0][10]}%H:%M:%S"
    for ending in ("", "%.f", "%.f%#z"):
        if not sample.str.to_datetime(form + ending, strict=False).has_nulls():
            parsed = text.str.to_datetime(form + ending, time_unit="us", strict=False, cache=False)
            if parsed.null_count() == text.null_count():
                return parsed
    return None


def times(column: pl.Series, date_order: DateOrder | None, days: bool | None = False) -> pl.Series:
    """A column as datetimes or seconds.

    `days` says whether numbers that look like a spreadsheet's dates are that, and None that we cannot tell.
    """
    values = ranks(column, date_order)
    if not values.dtype.is_numeric() or values.null_count() == len(values):
        return values
    low, high = cast(float, values.min()), cast(float, values.max())
    for digits, form in ((8, "%Y%m%d"), (14, "%Y%m%d%H%M%S")):
        if days is not False and low / 10 ** (digits - 4) >= 1990 and high / 10 ** (digits - 4) < 2100:
            parsed = as_text(values).str.to_datetime(form, time_unit="us", strict=False)
            if parsed.null_count() == values.null_count():
                return parsed
    if days is not False and _DAY_NUMBERS[0] <= low and high <= _DAY_NUMBERS[1]:
        refuse(
            values.is_not_null() & (days is None),
            "could be seconds or a spreadsheet's number for a date. Format the column as dates, "
            f"or name it with {flag('time')} if it is in seconds",
        )
        return (
            ((values.cast(pl.Float64) - _SPREADSHEET_1970) * 86_400e3)
            .round()
            .cast(pl.Int64)
            .cast(pl.Datetime("ms"))
        )
    # No date is 10^11 seconds from 1970, so larger numbers count milli-, micro- or nanoseconds.
    for least, unit in ((1e17, "ns"), (1e14, "us"), (1e11, "ms")):
        if high >= least:
            size = values.cast(pl.Float64)
            refuse(size >= least * 90, "is too large to be a time")
            refuse(size < least, "is not in the same unit as the later times. Write them all in seconds")
            return values.cast(pl.Int64).cast(pl.Datetime(unit, "UTC"))  # type: ignore[arg-type]
    return values


def ranks(column: pl.Series, date_order: DateOrder | None) -> pl.Series:
    """A column as numbers or datetimes."""
    if column.dtype == pl.Datetime or column.dtype.is_integer():
        return column
    if column.dtype == pl.Date:
        return column.cast(pl.Datetime("us"))
    if column.dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    if column.dtype.is_numeric():
        values = column.cast(pl.Float64)
    else:
        text = as_text(column)
        if (parsed := iso_times(text)) is not None:
            return parsed
        pointed = text.str.contains(r"^[1-9][0-9]{0,2}\.[0-9]{3}$")
        if pointed.any() and not pointed.all() and text.filter(~pointed).str.contains("^[0-9]{1,3}$").all():
            refuse(pointed, "could have a decimal point or a thousands mark. Write 1200 or 1.2, not 1.200")
        values = text.cast(pl.Float64, strict=False)
        if values.null_count() == text.null_count():
            values = numbers(text)
        else:
            found = text.arg_unique().sort()  # In order, so that a message is about the first bad cell.
            try:
                parsed = _from_text(text.gather(found), date_order)
            except BadCell as bad:
                raise type(bad)(found[bad.row], bad.problem) from None
            values = text.replace_strict(text.gather(found), parsed)
    if values.dtype.is_float() and not values.is_finite().all():
        refuse(values.is_infinite(), "is not a finite number")
        return values.fill_nan(None)
    return values


def _from_text(text: pl.Series, date_order: DateOrder | None) -> pl.Series:
    text = folded(text).str.replace_all(r"\s+", " ")
    text = text.set(text.is_in(MISSING).fill_null(False), None)
    values = numbers(text)
    if values.count() * 2 >= text.count() or text.str.contains(r"^[0-9]+,[0-9]{3}$").any():
        refuse(
            values.is_null() & text.is_not_null(),
            "is not a plain number. Write it in digits, with no thousands mark",
        )
        return values
    parts = text.str.extract_groups(_WRITTEN).struct.unnest()
    parsed = _assembled(parts, date_order) if date_order else _in_any_order(text, parts)
    refuse(
        parsed.is_null() & text.is_not_null(), f"is not a date. Write it like 2024-01-31 14:30, or {_WITHOUT}"
    )
    zoned = parts["zone"].is_not_null() | parts["sign"].is_not_null()
    if not zoned.any():
        return parsed
    refuse(
        ~zoned & text.is_not_null(), "has no time zone, while other rows do. Give all of them one, or none"
    )
    return parsed.dt.replace_time_zone("UTC")


def _in_any_order(text: pl.Series, parts: pl.DataFrame) -> pl.Series:
    """The times in the order that reads most of them. Refuses dates that two orders read differently."""
    readings = {order: _assembled(parts, order) for order in ("dmy", "mdy")}
    usual = max(readings.values(), key=pl.Series.count)
    if text.str.contains(r"^\D*\d\d[-/.年 ]+\d\d?[-/.月 ]+\d\d?(\D|$)").all():
        year_first = _assembled(parts, "ymd")
        if text.str.contains("年").all():
            return year_first
        # Most of 31/01/24 and its like can be read year first too, which scatters a week over years.
        # With dashes that order is common enough to be a rival even where all are on one day.
        ours, theirs = _days_spanned(year_first), _days_spanned(usual)
        dashed = text.str.contains(r"^\d\d-").all()
        if year_first.count() > usual.count() or ours < theirs or (ours == theirs and dashed):
            readings["ymd"] = year_first
    whole = {order: times for order, times in readings.items() if times.count() == text.count()}
    for one, other in combinations(whole.values(), 2):
        if (differ := one != other).any():
            raise DoubtfulTime(
                differ.arg_true()[0],
                f"could have {' or '.join(_FIRST[order] for order in whole)} first. "
                f"Give {' or '.join(f'--date-order {order}' for order in whole)} "
                "(read_log's date_order= in Python)",
            )
    return max(readings.values(), key=pl.Series.count)


def _days_spanned(times: pl.Series) -> int:
    days = times.dt.epoch("d")
    return cast(int, days.max() or 0) - cast(int, days.min() or 0)


def _assembled(parts: pl.DataFrame, date_order: str) -> pl.Series:
    """The times that the groups of `_WRITTEN` spell, in UTC where there is a zone, and null if impossible."""

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False)

    def month_named(name: str) -> pl.Expr:
        return pl.col(name).str.head(3).replace_strict(_MONTHS, range(1, 13), default=None)

    a, b, c = number("a"), number("b"), number("c")
    year_first = pl.col("a").str.contains("^([0-9]{2}){1,2}$" if date_order == "ymd" else "^[0-9]{4}$")
    month_leads = a.is_null() | (b.is_not_null() & ~year_first & pl.lit(date_order == "mdy"))
    digits = pl.when(year_first).then("a").otherwise("c")
    given = digits.cast(pl.Int64)
    short_year = given + pl.when(given < 70).then(2000).otherwise(1900)
    year = pl.when(given >= 1000).then(given).when(digits.str.len_chars() == 2).then(short_year)
    month = pl.when(month_leads).then(a.fill_null(month_named("a"))).otherwise(b.fill_null(month_named("b")))
    day = pl.when(year_first).then(c).when(month_leads).then(b).otherwise(a)
    date = pl.concat_str(year, month, day, separator="-").str.to_datetime(
        "%Y-%m-%d", time_unit="us", strict=False
    )

    half = pl.coalesce("after", "before")
    hour, minute, second = (number(name).fill_null(0) for name in ("hour", "minute", "second"))
    possible = (hour <= 24) & (minute < 60) & (second <= 60)
    hour = (
        pl.when(half.is_null() | (hour > 12)).then(hour).otherwise(hour % 12 + 12 * half.is_in(["p", "下午"]))
    )
    offset = (number("hours") * 60 + number("minutes").fill_null(0)) * pl.when(pl.col("sign") == "-").then(
        -1
    ).otherwise(1)
    offset = offset.fill_null(pl.col("zone").replace_strict(_ZONES, default=0) * 60)
    micro = pl.col("part").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    clock = pl.duration(hours=hour, minutes=minute - offset, seconds=second, microseconds=micro)
    return parts.select(pl.when(possible).then(date + clock)).to_series()


def on_dates(clock: pl.Series, dates: pl.Series) -> pl.Series:
    """Times of day joined to the dates beside them. A column that holds anything else comes back as it is."""
    if clock.dtype.is_numeric() or clock.dtype == pl.Datetime:
        return clock
    text = (
        as_text(clock).str.strip_chars().str.replace(r"^1899-12-3[01] ", "")
    )  # Excel's day for a bare time.
    if not text.str.contains(r"^\d{1,2}:\d\d").any():
        return clock
    return as_text(dates).str.replace(r"[ T]00:00:00[.0]*$", "") + " " + text.fill_null("00:00")


def in_zones(local: pl.Series, zones: pl.Series, title: str) -> pl.Series:
    """Local times as UTC, given each row's zone, such as US/Eastern, PST or +05:30, in the column `title`."""
    if not isinstance(local.dtype, pl.Datetime) or local.dtype.time_zone or among(zones, *MISSING).all():
        return local
    utc = local.dt.replace_time_zone("UTC")
    rows = pl.DataFrame({"zone": as_text(zones)}).with_row_index("row").filter(local.is_not_null())
    for (zone,), own in rows.group_by("zone", maintain_order=True):
        there = _in_zone(local.gather(own["row"]), (zone or "").strip())
        if there is None:
            raise DoubtfulTime(
                own["row"][0],
                f"has {zone or ''!r} under {title!r}, which is no known time zone. "
                "Write one like Europe/Paris or +01:00, or remove that column",
            )
        utc = utc.scatter(own["row"], there)
    return utc


def _in_zone(local: pl.Series, zone: str) -> pl.Series | None:
    """The times in UTC, or None if the zone is unknown."""
    name = zone.lower()
    if offset := _OFFSET.fullmatch(name):
        minutes = int(f"{offset[1]}1") * (int(offset[2]) * 60 + int(offset[3] or 0))
    elif name in ("z", "utc", "gmt") or (name in _ZONES and name != "cet"):  # As a place, CET has a summer.
        minutes = _ZONES.get(name, 0) * 60
    else:
        try:
            there, unmoved = (
                times.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
                for times in (local, local.dt.offset_by("1h"))
            )
        except pl.exceptions.ComputeError:
            return None
        # A clock that was not yet put forward shows a time that the zone skips.
        return there.zip_with(there.is_not_null(), unmoved).dt.convert_time_zone("UTC") if zone else None
    return local.dt.offset_by(f"{-minutes}m").dt.replace_time_zone("UTC")
