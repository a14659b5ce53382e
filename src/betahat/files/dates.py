"""Dates, times and durations as they are written."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from betahat.files.messages import BadCell, option, refuse_first
from betahat.files.numerals import ways_out

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_STAMP = re.compile(
    rf"""(?:(?P<first>[0-9]{{4}}|[0-9]{{1,2}}|{_MONTH}) (?P<gap>[-/.]|\.?[ ])
            (?P<second>[0-9]{{1,2}}|{_MONTH}) (?P<gap2>(?P=gap)|,?[ ])
            (?P<third>[0-9]{{4}}|[0-9]{{1,2}}) (?P<join>$|T|,?[ ]+(?=[0-9])))?
        (?:(?P<clock>[0-9]{{1,2}}:[0-9]{{2}}) (?P<seconds>:[0-9]{{2}}(?:\.[0-9]+)?)?
           (?P<noon>[ ]?[ap]m)? (?P<zone>[ ]?(?:Z|UTC|GMT|[-+][0-9]{{2}}(?::?[0-9]{{2}})?))?)?""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
# As pandas writes a duration, "1 days 12:00:00", or as a spreadsheet does, "36:00:00".
_DURATION = (
    r"^(?:(?P<days>-?[0-9]{1,6}) days?,? ?\+?)?"
    r"(?:(?P<hours>[0-9]{1,7}):(?P<minutes>[0-5][0-9]):(?P<seconds>[0-5][0-9](?:\.[0-9]+)?))?$"
)
_SECONDS_IN = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}


def is_duration(cell: str) -> bool:
    """Whether the cell is a length of time that cannot be a time of day."""
    match = re.match(_DURATION, cell)
    return bool(match and match["hours"] and (match["days"] or int(match["hours"]) >= 24))


def read_durations(cells: pl.Series) -> pl.Series:
    refuse_first(~cells.str.contains(_DURATION), "is not a duration such as 36:00:00. Correct it.")
    parts = cells.str.extract_groups(_DURATION).struct.unnest().cast(pl.Float64).fill_null(0)
    seconds = pl.sum_horizontal(pl.col(unit) * size for unit, size in _SECONDS_IN.items())
    microseconds = parts.select((seconds * 1e6).round().cast(pl.Int64)).to_series()
    return microseconds.cast(pl.Duration("us")).set(cells.is_null(), None)


def _stamp(cell: str) -> re.Match[str] | None:
    match = _STAMP.fullmatch(cell)
    if match and match["first"] and all(map(_is_short, match.group("first", "second", "third"))):
        # 1.2.3 and 10 11 12 are codes, but 1/2/24 and 01.02.24 are dates.
        dated = match["gap"] == "/" or (len(match[0]) >= 8 and " " not in match["gap"])
        return match if dated and len(match["third"]) == 2 else None
    return match


def _is_short(field: str) -> bool:
    return len(field) <= 2


def is_stamp(cell: str) -> bool:
    return _stamp(cell) is not None


@dataclass(frozen=True)
class Calendar:
    """How a column writes dates, times of day, or both."""

    dated: bool
    timed: bool
    zoned: bool
    order: str | None  # of 01/02/2024: "dmy", "mdy", "ymd", or None while in doubt
    short_years: bool  # whether 01/02/24 may be read

    def read(self, cells: pl.Series) -> pl.Series:
        """Parse stripped cells, each time with the format of the first cell still unread."""
        values = pl.Series(dtype=pl.Datetime("us")).extend_constant(None, len(cells))
        unread = cells.is_not_null().arg_true()
        while len(unread):
            remaining = cells.gather(unread)
            parsed = self._parse(remaining, unread[0])
            if parsed.is_null()[0]:
                raise BadCell(unread[0], self._complaint(remaining[0]))
            values.scatter(unread, parsed)
            unread = unread.filter(parsed.is_null())
        if not self.dated:
            return values.dt.time()
        return values if self.timed else values.dt.date()

    def _parse(self, cells: pl.Series, index: int) -> pl.Series:
        match = _stamp(cells[0])
        if not match or bool(match["first"]) != self.dated:
            raise BadCell(index, self._complaint(cells[0]))
        if doubt := self._doubt(match):
            raise BadCell(index, doubt)
        layout = self._date_format(match) + _clock_format(match)
        if not self.dated:
            cells, layout = "1970-01-01 " + cells, "%Y-%m-%d " + layout
        parsed = cells.str.to_datetime(layout, time_unit="us", strict=False, cache=False)
        parsed = parsed.dt.replace_time_zone(None)
        wrong = parsed.dt.year() < 1000  # %Y also takes the 24 of 01/02/24
        if self.order is None and _needs_order(match):
            wrong |= parsed.dt.day() != parsed.dt.month()
        return parsed.set(wrong.fill_null(False), None)

    def _doubt(self, match: re.Match[str]) -> str | None:
        if match["clock"] and not self.timed:
            return "has a time of day, and the column's earlier dates have none. Write all alike."
        if bool(match["zone"]) != self.zoned:
            return "is among times with and without a time zone. Give all of them one, or none."
        orders = f'{option("date_order", "dmy")}, "mdy" or "ymd"'
        if self.dated and not self.short_years and not _has_long_year(match):
            return f"has no four-digit year. To read it as one of 1970 to 2069, pass {orders}."
        if self.order is None and _needs_order(match) and len(set(_day_and_month(match))) > 1:
            return f"could have the day or the month first. Pass {orders}."
        return None

    def _date_format(self, match: re.Match[str]) -> str:
        if not self.dated:
            return ""
        fields = match.group("first", "second", "third")
        if len(fields[0]) == 4 and fields[0].isdecimal():
            order = "ymd"
        elif fields[0].isalpha():
            order = "mdy"
        elif fields[1].isalpha():
            order = "ymd" if self.order == "ymd" and not _has_long_year(match) else "dmy"
        else:
            order = self.order or "dmy"
        year = "%Y" if _has_long_year(match) else "%y"
        codes = {"y": year, "m": "%B" if any(map(str.isalpha, fields)) else "%m", "d": "%d"}
        first, second, third = (codes[letter] for letter in order)
        return f"{first}{match['gap']}{second}{match['gap2']}{third}{match['join']}"

    def _complaint(self, cell: str) -> str:
        what = "date" if self.dated else "time of day"
        order = f" in the order {self.order!r}" if self.order else ""
        return f"is not a {what}{order}, unlike other cells of the column. {ways_out(cell)}"


def _clock_format(match: re.Match[str]) -> str:
    if not match["clock"]:
        return ""
    noon, zone = match["noon"] or "", match["zone"] or ""
    layout = "%I:%M" if noon else "%H:%M"
    if match["seconds"]:
        layout += ":%S%.f"
    return layout + re.sub("(?i)[ap]m", "%p", noon) + re.sub("[-+].*", "%#z", zone)


def _has_long_year(match: re.Match[str]) -> bool:
    return any(len(field) == 4 and field.isdecimal() for field in match.group("first", "third"))


def _needs_order(match: re.Match[str]) -> bool:
    return bool(match["first"]) and _is_short(match["first"]) and _is_short(match["second"])


def _day_and_month(match: re.Match[str]) -> tuple[int, int]:
    """Return the first two fields, which are these in one order or the other."""
    return int(match["first"]), int(match["second"])


def calendar_of(cells: Collection[str], date_order: str | None) -> tuple[Calendar, bool]:
    """Return how these cells write dates, and whether that settles the order of day and month."""
    matches = [match for cell in cells if (match := _stamp(cell))]
    pairs = [_day_and_month(match) for match in matches if _needs_order(match)]
    days_first = sum(first > 12 for first, _ in pairs)
    months_first = sum(second > 12 for _, second in pairs)
    order = date_order
    if not order and days_first + months_first:
        order = "dmy" if days_first > months_first else "mdy"
    calendar = Calendar(
        dated=any(match["first"] for match in matches),
        timed=any(match["clock"] for match in matches),
        zoned=any(match["zone"] for match in matches),
        order=order,
        short_years=bool(date_order),
    )
    return calendar, bool(order or not pairs)
