"""Detecting a column's time encoding: from its type, then from options, then from its values."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

import polars as pl

from circlenet.errors import UsageError
from circlenet.inputs.formats.parts import Part, get_first_nonempty
from circlenet.inputs.model.ambiguity import Ambiguity, DetectionError, Resolution
from circlenet.inputs.model.dates import DAY_AND_MONTH, detect_date_format, is_date, parse_dates
from circlenet.inputs.model.read_options import (
    SECONDS_PER_UNIT,
    ReadOptions,
    format_time_option_value,
)
from circlenet.inputs.model.schema import SourceSchema
from circlenet.inputs.model.times import (
    EPOCH_NANOSECONDS_RANGE,
    TimeEncoding,
    infer_time_unit,
    is_number,
    is_time_like,
)
from circlenet.inputs.model.vocabulary import NULL_TOKENS, normalize_name
from circlenet.inputs.parsing.parse import read_raw_column

_SAMPLE_SIZE = 100
# The fraction of sampled values that must be numbers, or dates, for the column to count as such.
_MIN_TYPE_FRACTION = 0.5
_MONTH_COUNT = 12
# The CircleNet layout's names for time columns, whose small numbers are hours.
_HOUR_COLUMN_NAMES = ("actiontime", "dateofrelation")
_COMPACT_FORMATS_BY_LENGTH = {8: "%Y%m%d", 14: "%Y%m%d%H%M%S"}
_UNIT_LABELS = {"us": "microseconds", "ms": "milliseconds", "s": "seconds"}


def assign_time_encodings(parts: Sequence[Part], role: str, options: ReadOptions) -> list[Part]:
    """Set each part's time encoding from its `role` column. If that is ambiguous, drop the role."""
    indexes = [part.schema.columns.roles.get(role) for part in parts]
    if _is_format_for_other_column(parts, role, options):
        options = replace(options, time_format=None)
    try:
        encodings = _unify_units(detect_time_encodings(parts, indexes, options))
    except DetectionError as error:
        return [part.drop_role(role, error.ambiguity) for part in parts]
    default_encoding = next(filter(None, encodings), None)
    field = "last_seen_encoding" if role == "last_seen" else "time_encoding"
    return [
        replace(part, schema=part.schema.with_columns(**{field: encoding or default_encoding}))
        for part, encoding in zip(parts, encodings, strict=True)
    ]


def _is_format_for_other_column(parts: Sequence[Part], role: str, options: ReadOptions) -> bool:
    """Whether --time-format fits only the other one of the two time columns that pages may have."""
    part = get_first_nonempty(parts)
    roles = part.schema.columns.roles
    if not (options.time_format and {"joined", "last_seen"} <= roles.keys()):
        return False

    def fits_format(role: str) -> bool:
        texts = _drop_blanks(part.sample[:, roles[role]])
        return parse_dates(texts, options.time_format, None).is_not_null().any()

    try:
        return not fits_format(role) and any(map(fits_format, ("joined", "last_seen")))
    except pl.exceptions.PolarsError:  # `_get_declared_encoding` reports an invalid format
        return False


def _unify_units(encodings: list[TimeEncoding | None]) -> list[TimeEncoding | None]:
    """If the parts have different units, convert all to dates, which requires absolute times."""
    known_encodings = list(filter(None, encodings))
    if len({encoding.unit for encoding in known_encodings}) <= 1:
        return encodings
    if not all(encoding.is_absolute for encoding in known_encodings):
        units = " and ".join(dict.fromkeys(map(str, known_encodings)))
        reason = f"its parts have times in different units: {units}"
        raise DetectionError(Ambiguity(reason, hint="Save them all in one unit."))
    return [
        replace(encoding, converts_to_dates=True) if encoding else None for encoding in encodings
    ]


def detect_time_encodings(
    parts: Sequence[Part], column_indexes: Sequence[int | None], options: ReadOptions
) -> list[TimeEncoding | None]:
    """Each part's time encoding. Parts may differ in unit, but share one order of day and month."""
    columns = list(zip(parts, column_indexes, strict=True))

    @cache
    def is_day_first() -> bool:
        blocks = (
            block
            for part, index in columns
            if index is not None
            for block in read_column_blocks(part, index)
        )
        return _detect_day_first(blocks, parts[0].schema.table)

    return [
        None if index is None else _detect_time_encoding(part, index, options, is_day_first)
        for part, index in columns
    ]


def _detect_time_encoding(
    part: Part, index: int, options: ReadOptions, is_day_first: Callable[[], bool]
) -> TimeEncoding | None:
    """The encoding of the column at `index`, or None if the part has no rows."""
    if encoding := _get_declared_encoding(part, index, options):
        return encoding
    sample = part.sample[:, index]
    if sample.is_empty():
        return None
    unit = options.time_unit or _get_stored_unit(part)
    values = _drop_blanks(sample)
    if values.is_empty():
        values = next(filter(len, read_column_blocks(part, index)), values)
    if values.is_empty():  # all are blank, so any encoding is valid
        return TimeEncoding(unit or "date")

    texts = values.head(_SAMPLE_SIZE).to_list()
    min_count = _MIN_TYPE_FRACTION * len(texts)
    is_numeric = sum(map(is_number, texts)) >= min_count
    is_mixed = not unit and any(map(is_date, texts)) and sum(map(is_time_like, texts)) >= min_count
    if is_mixed or (not is_numeric and sum(map(is_date, texts)) >= min_count):
        has_numeric_month = values.str.contains(DAY_AND_MONTH).any()
        return TimeEncoding("date", day_first=is_day_first() if has_numeric_month else None)
    if unit:  # a value that is not a number then makes a bad row
        return TimeEncoding(unit, is_fractional=any("." in text for text in texts))
    if not is_numeric:
        reason = f"times such as {texts[0][:60]!r} are in an unknown format"
        argument = format_time_option_value(part.schema.table, "FORMAT")
        hint = f"Give their format, in strftime codes, with --time-format {argument}."
        raise DetectionError(Ambiguity(reason, hint=hint))
    return _infer_numeric_encoding(texts, part.schema, index)


def _get_declared_encoding(part: Part, index: int, options: ReadOptions) -> TimeEncoding | None:
    """The encoding that the column's type or --time-format determines, if any."""
    dtype = part.sample.dtypes[index]
    # Any encoding is valid for a withheld column, since reading it raises.
    is_withheld = part.schema.columns.names[index] in part.schema.metadata.withheld_columns
    if is_withheld or dtype in (pl.Date, pl.Datetime):
        return TimeEncoding("date")
    if options.time_format:
        try:
            parse_dates(pl.Series(["0"]), options.time_format, None)
        except pl.exceptions.PolarsError as error:
            raise UsageError(f"--time-format cannot be used: {error}") from None
        return TimeEncoding("date", format=options.time_format)
    if dtype.is_temporal():
        reason = f"its times are of type {dtype}"
        raise DetectionError(Ambiguity(reason, hint="Give dates or numbers."))
    return None


def _infer_numeric_encoding(texts: list[str], schema: SourceSchema, index: int) -> TimeEncoding:
    """Infer the encoding of numeric times from their magnitude."""
    numbers = [float(text) for text in texts if is_number(text)]
    min_nanoseconds, max_nanoseconds = EPOCH_NANOSECONDS_RANGE
    if all(min_nanoseconds <= number <= max_nanoseconds for number in numbers):
        return TimeEncoding("date", has_nanoseconds=True)
    if format := _detect_compact_format(texts):
        return TimeEncoding("date", format=format)
    units = list(map(infer_time_unit, numbers))
    modal_unit = max(units, key=units.count)
    may_be_hours = (
        schema.columns.is_circlenet_layout
        or normalize_name(schema.columns.names[index]) in _HOUR_COLUMN_NAMES
    )
    if modal_unit and (may_be_hours or modal_unit != "hours"):
        return TimeEncoding(modal_unit, is_inferred=True)
    resolutions = tuple(
        Resolution(
            f"they count {_UNIT_LABELS.get(unit, unit)}",
            ("--time-unit", format_time_option_value(schema.table, unit)),
        )
        for unit in reversed(SECONDS_PER_UNIT)
    )
    reason = f"the unit of times such as {texts[0][:60]!r} is not known"
    raise DetectionError(Ambiguity(reason, resolutions))


def _detect_compact_format(texts: list[str]) -> str | None:
    """The format, if every number is a date without delimiters, such as 20240131."""
    format = _COMPACT_FORMATS_BY_LENGTH.get(len(texts[0]))
    if format and all(text.startswith(("19", "20")) for text in texts):
        return None if parse_dates(pl.Series(texts), format, None).has_nulls() else format
    return None


def _get_stored_unit(part: Part) -> str | None:
    """The unit in the `time_unit` column that `convert` writes, if there is one."""
    names = part.schema.columns.names
    unit = part.sample[0, names.index("time_unit")] if "time_unit" in names else None
    return unit if unit in SECONDS_PER_UNIT else None


def _detect_day_first(blocks: Iterable[pl.Series], table: str) -> bool:
    """Whether the day comes first, so that 01/02/2024 is in February.

    Stops reading at the first block that has a day above 12.
    """
    ambiguous_text = None
    for texts in blocks:
        first, second = (texts.str.extract(DAY_AND_MONTH, group).cast(pl.Int8) for group in (1, 2))
        day_first_count = (first > _MONTH_COUNT).sum()
        month_first_count = (second > _MONTH_COUNT).sum()
        if day_first_count or month_first_count:
            return day_first_count >= month_first_count
        ambiguous_text = ambiguous_text or texts.filter(first != second).first()
    if not ambiguous_text:
        return True
    resolutions = []
    for first_field in ("day", "month"):
        format = detect_date_format(str(ambiguous_text), day_first=first_field == "day")
        options = ("--time-format", format_time_option_value(table, str(format)))
        resolutions.append(Resolution(f"the {first_field} comes first", options))
    reason = f"day and month cannot be told apart in times such as {ambiguous_text!r}"
    raise DetectionError(Ambiguity(reason, tuple(resolutions)))


def read_column_blocks(part: Part, index: int) -> Iterator[pl.Series]:
    """The non-blank values of the entire column at `index`, as blocks of text."""
    schema = part.schema.with_columns(
        roles={"column": index}, direction_index=None, list_role=None
    ).with_row_filter(predicates=(), status_columns=())
    for block in replace(part, schema=schema).read_blocks(["column"]):
        yield _drop_blanks(read_raw_column(block, schema, "column"))


def _drop_blanks(values: pl.Series) -> pl.Series:
    """The non-blank values, as stripped text."""
    texts = values.cast(pl.String).str.strip_chars()
    return texts.filter(~texts.is_in(["", *NULL_TOKENS]))
