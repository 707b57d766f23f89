"""Dates that are not written as ISO 8601, which pandas parses."""

from datetime import date

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

EITHER_ORDER = r"^(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)[-/.](?P<year>\d{4}|\d\d)\b"
"""A date that begins with its day in some countries, and with its month in others."""

_MONTH, _YEAR = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?", r"[12]\d{3}"
_DAYS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}",
    r"\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d",
    rf"(?:[a-z]+,? )?(?:\d\d?\W?{_MONTH}|{_MONTH}\W?\d\d?\W)\W?(?:\d{{4}}|\d\d)",
    rf"{_YEAR}(?:[-/]\d\d|\W{_MONTH}(?:\W\d\d?)?)|(?:\d\d/|{_MONTH}\W?){_YEAR}",
)
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?(?P<zone> ?(?:utc|gmt|z|[-+]\d\d(?::?\d\d)?))?"
DATE = rf"(?i)^(?P<day>{'|'.join(_DAYS)})(?:[ t:,]+(?P<time>{_TIME}))?$"
"""What names a year and a month. The parser alone would make dates of 1.2.3, 12:30 and MARCH1."""
_START = "1970-01-01"


def parsed(text: pa.Array, day_first: bool | None) -> pa.Array:
    """The dates of some entries, with a null for each that is none, or has two readings."""
    day, time, zone = pc.extract_regex(text, DATE).flatten()
    # The parser is slow, but days and times of day each have few distinct values.
    day, time = day.dictionary_encode(), time.dictionary_encode()
    days = _days(day.dictionary, day_first).take(day.indices)
    clock = _by_pandas([f"{_START} {own}".upper() for own in time.dictionary.to_pylist()], False)
    dates = pc.add(days, clock.cast(pa.int64()).cast(pa.duration("us")).take(time.indices))
    zoned = pc.not_equal(zone, "")
    if not zoned.true_count:
        return dates
    return pc.if_else(zoned, dates, None).cast(pa.timestamp("us", "UTC"))


def _days(text: pa.Array, day_first: bool | None) -> pa.Array:
    days = _in_their_order(text, day_first)
    # The parser puts a year of two digits within 50 years of today, so 1950 would become 2050.
    short = pc.invert(pc.match_substring_regex(text, r"\d{4}"))
    return pc.if_else(pc.and_(short, pc.greater(pc.year(days), date.today().year)), None, days)


def _in_their_order(text: pa.Array, day_first: bool | None) -> pa.Array:
    first, mark, second, _ = pc.extract_regex(text, EITHER_ORDER).flatten()
    if first.null_count == len(text):
        return _by_pandas(text.to_pylist(), False)
    if day_first is None and pc.all(pc.equal(mark, ".")).as_py():
        day_first = True  # no country puts the month first between points
    days = _by_pandas(text.to_pylist(), bool(day_first))
    # The parser takes the order as a hint, and swaps the parts where it does not fit.
    fits = pc.equal(pc.day(days), (first if day_first else second).cast(pa.int64()))
    if day_first is None:
        fits = pc.and_(fits, pc.equal(pc.day(days), pc.month(days)))
    return pc.if_else(fits, days, None)


def _by_pandas(entries: list[str], day_first: bool) -> pa.Array:
    dates = pd.to_datetime(entries, errors="coerce", dayfirst=day_first, utc=True, format="mixed")
    return pa.array(dates.tz_convert(None).as_unit("us"))
