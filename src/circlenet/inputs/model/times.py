"""Times: detecting their unit or format, and parsing them as numbers.

A numeric time keeps the file's unit. A date becomes microseconds since 1970 in UTC.
"""

import math
import re
import time as system_time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from fractions import Fraction

import polars as pl

from circlenet.errors import UsageError, require_text
from circlenet.inputs.model.dates import YEAR_1000_MICROSECONDS, is_date, parse_dates
from circlenet.inputs.model.read_options import SECONDS_PER_UNIT, format_time_option_value
from circlenet.inputs.model.series import compute_min_max, mask_values, narrow_integers
from circlenet.inputs.model.vocabulary import NULL_TOKENS

type TimeValue = str | int | float | date | datetime

# For each unit that can be inferred, the range of plausible values.
_UNIT_RANGES = {
    "s": (10**9, 10**10),
    "ms": (10**12, 10**13),
    "us": (10**15, 10**16),
    "hours": (0, 10**7),
}
EPOCH_NANOSECONDS_RANGE = (10**18, 4 * 10**18)
_ABSOLUTE_UNIT_NAMES = {
    "us": "epoch microseconds",
    "ms": "epoch milliseconds",
    "s": "epoch seconds",
    "date": "dates in UTC",
}
_SECONDS_PER_DAY = 86400
_MICROSECONDS_PER_UNIT = {"s": 10**6, "ms": 10**3, "us": 1, "date": 1}
_NUMBER = re.compile(r"-?\d+(\.\d+)?([eE][+-]?\d+)?", re.ASCII)


@dataclass(frozen=True)
class TimeEncoding:
    """How a table writes its times. `unit` is "date" or one of --time-unit's values."""

    unit: str
    # The unit was inferred from the numbers' magnitude, so every number must be in its range.
    is_inferred: bool = False
    is_fractional: bool = False
    format: str | None = None
    day_first: bool | None = None
    # Other parts of the table have other units, so these times are converted to dates.
    converts_to_dates: bool = False
    # The source has epoch nanoseconds, as pandas and Go store them. They are read as dates.
    has_nanoseconds: bool = False

    def __str__(self) -> str:
        return _ABSOLUTE_UNIT_NAMES.get(self.unit, self.unit)

    @property
    def dtype(self) -> pl.DataType:
        return pl.Float64() if self.is_fractional and not self.converts_to_dates else pl.Int64()

    @property
    def is_absolute(self) -> bool:
        """Whether its times are calendar timestamps, rather than offsets from an unknown epoch."""
        return self.unit in _ABSOLUTE_UNIT_NAMES

    @property
    def microseconds_per_unit(self) -> int:
        """Microseconds per unit of the numbers that `parse` returns, if `is_absolute`."""
        return 1 if self.converts_to_dates else _MICROSECONDS_PER_UNIT[self.unit]

    def is_comparable(self, other: TimeEncoding) -> bool:
        """Whether times in the two encodings can be compared."""
        return (self.is_absolute and other.is_absolute) or self.unit == other.unit

    def convert_time(self, time: float, target: TimeEncoding) -> float:
        """Convert a time to the encoding `target`, which must satisfy `is_comparable`."""
        if not self.is_absolute:
            return time
        ticks = Fraction(time) * self.microseconds_per_unit / target.microseconds_per_unit
        return int(ticks) if ticks.denominator == 1 and abs(ticks) < 2**63 else float(ticks)

    def get_future_threshold(self) -> float:
        """24 hours from now. A later time is in the future in every time zone."""
        if not self.is_absolute:
            return math.inf
        return (system_time.time() + _SECONDS_PER_DAY) * 10**6 / self.microseconds_per_unit

    def parse(self, values: pl.Series) -> pl.Series:
        """Each time as a number, or null where it cannot be read. Fractions make them floats."""
        if values.dtype.is_temporal():
            return values.cast(pl.Datetime("us")).to_physical()
        if self.has_nanoseconds:
            numbers = values.cast(pl.String).str.strip_chars().cast(pl.Int64, strict=False)
            return mask_values(numbers, numbers >= EPOCH_NANOSECONDS_RANGE[0]) // 1000
        if self.unit == "date":
            texts = values.cast(pl.String)
            times = parse_dates(texts, self.format, self.day_first)
            # A number that fails a format such as %Y%m%d%H is a bad date, and not an epoch time.
            is_compact = self.format and re.fullmatch(r"(%\w)+", self.format)
            return times if is_compact else _fill_unparsed(times, texts, _parse_epoch_times)
        numbers = self._validate_range(self._parse_numbers(values))
        if self.is_absolute and values.dtype == pl.String:
            numbers = _fill_unparsed(numbers, values, self._parse_dates_in_unit)
        if not self.converts_to_dates:
            return numbers
        scale = _MICROSECONDS_PER_UNIT[self.unit]
        widened = numbers if numbers.dtype.is_float() else numbers.cast(pl.Int64)
        return (mask_values(widened, widened.abs() < (2**63 - 1) // scale) * scale).cast(pl.Int64)

    def _parse_dates_in_unit(self, texts: pl.Series) -> pl.Series:
        return parse_dates(texts, None, None) // _MICROSECONDS_PER_UNIT[self.unit]

    def _validate_range(self, numbers: pl.Series) -> pl.Series:
        """Replace numbers outside an inferred unit's range by null, or else narrow integers."""
        if numbers.dtype.is_float():
            if not self.is_inferred:
                return numbers
            return mask_values(numbers, numbers.is_between(*_UNIT_RANGES[self.unit]))
        minimum, maximum = compute_min_max(numbers)
        if self.is_inferred:
            lower_bound, upper_bound = _UNIT_RANGES[self.unit]
            if minimum < lower_bound or maximum > upper_bound:
                is_in_range = numbers.cast(pl.Int64).is_between(lower_bound, upper_bound)
                return mask_values(numbers, is_in_range)
        return narrow_integers(numbers, minimum, maximum)

    def _parse_numbers(self, values: pl.Series) -> pl.Series:
        if values.dtype.is_integer() and not self.is_fractional:
            return values if values.dtype == pl.Int32 else values.cast(pl.Int64, strict=False)
        if values.dtype == pl.String:
            numbers = values.cast(pl.Int64, strict=False)
            if not self.is_fractional and numbers.null_count() == values.null_count():
                return numbers
            values = values.str.strip_chars()
        floats = values.cast(pl.Float64, strict=False)
        floats = mask_values(floats, floats.abs() < 2**63)
        is_integral = floats == floats.floor()
        # Hours are inferred only from integers, so a fraction among them is unreadable.
        has_fractions = not (is_integral.all() or (self.is_inferred and self.unit == "hours"))
        if self.is_fractional or has_fractions:
            return floats
        # Floats are inexact above 2^53, so use the integer parse where it succeeds.
        integers = values.cast(pl.Int64, strict=False)
        return mask_values(integers.fill_null(floats.cast(pl.Int64, strict=False)), is_integral)

    def format_parse_error(self, value: object, table: str) -> str:
        if value is None or str(value).strip() in ("", *NULL_TOKENS):
            return "the time is blank"
        subject = f"the time {str(value)[:60]!r}"
        if self.format:
            return f"{subject} does not match --time-format {self.format}"
        if self.unit != "date" and not self.is_inferred:
            return f"{subject} is not a number, as {self} are"
        problem = f"{subject} is not like the others, which are {self}"
        # A number outside the ranges of epoch times may be an early time in the same unit.
        if (
            self.is_inferred
            and is_number(str(value))
            and infer_time_unit(float(str(value))) in (None, "hours")
        ):
            argument = format_time_option_value(table, self.unit)
            return f"{problem}. If it is in that unit all the same, give --time-unit {argument}"
        return f"{problem}. Use the same format as the other rows"

    def subtract_days(self, time: float, days: float) -> float:
        seconds_per_unit = Fraction(str(SECONDS_PER_UNIT.get(self.unit, "0.000001")))
        cutoff = Fraction(time) - Fraction(str(days)) * _SECONDS_PER_DAY / seconds_per_unit
        # For an integer t, t < x exactly when t < ceil(x).
        return float(cutoff) if self.is_fractional else max(math.ceil(cutoff), -(2**63))

    def parse_option(self, option: str, value: TimeValue) -> float:
        """Parse the argument of an option, such as --since, as a number in this encoding."""
        text = value.isoformat() if isinstance(value, date) else str(value).strip()
        require_text(option, text)
        if self.unit != "date" and _NUMBER.fullmatch(text):
            number = min(max(float(text), -1e300), 1e300)
            if (
                self.is_inferred
                and self.unit != "hours"
                and number
                and infer_time_unit(number) != self.unit
            ):
                raise UsageError(f"{option} cannot be {text}: the times are {self}.")
            return int(number) if number.is_integer() and abs(number) < 2**63 else number
        if self.unit not in _ABSOLUTE_UNIT_NAMES:
            raise UsageError(
                f"{option} cannot be {text!r}. Give a number of {self}, as the log does."
            )
        for encoding in (
            DATE_ENCODING,
            TimeEncoding("date", format=self.format, day_first=self.day_first),
        ):
            if (microseconds := encoding.parse(pl.Series([text]))[0]) is not None:
                return DATE_ENCODING.convert_time(microseconds, self)
        raise UsageError(f"{option} cannot be {text!r}. Give a date, such as 2024-06-30.")

    def format_time(self, time: float) -> str:
        if self.unit != "date":
            return str(time)
        timestamp = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(
            microseconds=max(time, YEAR_1000_MICROSECONDS)
        )
        return timestamp.isoformat().replace("+00:00", "Z")


DATE_ENCODING = TimeEncoding("date")


def _fill_unparsed(
    times: pl.Series, texts: pl.Series, parse: Callable[[pl.Series], pl.Series]
) -> pl.Series:
    """Apply `parse` to the `texts` whose `times` are null.

    A column may mix dates and epoch times, as when two programs write to one SQLite database.
    """
    if times.null_count() == texts.null_count():
        return times
    indexes = (times.is_null() & (texts != "")).arg_true()
    parsed = parse(texts.gather(indexes).str.strip_chars())
    if parsed.null_count() == len(parsed):
        return times
    dtype = pl.Float64 if times.dtype.is_float() else pl.Int64
    return times.cast(dtype).clone().scatter(indexes, parsed.cast(dtype))


def _parse_epoch_times(texts: pl.Series) -> pl.Series:
    """As microseconds, the numbers whose magnitude shows their unit, as for `is_time_like`."""
    number = pl.first().cast(pl.Float64, strict=False)
    microseconds = (
        pl.when(number.is_between(_UNIT_RANGES[unit][0], 4 * _UNIT_RANGES[unit][0])).then(
            number * _MICROSECONDS_PER_UNIT[unit]
        )
        for unit in ("s", "ms", "us")
    )
    return texts.to_frame().select(pl.coalesce(microseconds).round().cast(pl.Int64)).to_series()


def is_time_like(text: str) -> bool:
    """True for a date, or an epoch time from 2001 to 2096. Larger numbers are more often ids."""
    if not _NUMBER.fullmatch(text):
        return is_date(text)
    minimums = (_UNIT_RANGES[unit][0] for unit in ("s", "ms", "us"))
    return any(minimum <= float(text) <= 4 * minimum for minimum in minimums)


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def infer_time_unit(number: float) -> str | None:
    """The unit that a number's magnitude suggests."""
    for unit, (minimum, maximum) in _UNIT_RANGES.items():
        if minimum <= number <= maximum:
            return None if unit == "hours" and not number.is_integer() else unit
    return None
