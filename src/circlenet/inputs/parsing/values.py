"""Cleaning one column of ids or labels, identically for text and typed sources.

In order: the names of the parser's own columns, the functions on ids, and those on labels.
`role_columns` applies them to a block.
"""

import operator
from collections.abc import Sequence
from functools import reduce

import polars as pl

from circlenet.inputs.model.schema import SourceSchema
from circlenet.inputs.model.series import compute_min_max, mask_values, narrow_integers
from circlenet.inputs.model.vocabulary import (
    EXACT_EXPONENT,
    FORMULA_PATTERN,
    NULL_TOKENS,
    TOTAL_LABEL,
    UNAMBIGUOUS_NULL_TOKENS,
)

# The column of 1-based line numbers.
LINE = "line"
# A pseudo-role of pages: a hash of the row, to check that rows with one id agree. Adds LINE too.
FINGERPRINT = "fingerprint"
# A pseudo-role of pages: whether the page passes --where.
IS_SELECTED = "is_selected"
# A pseudo-role of links, which adds no column: collect `ParseStats.restricted_pairs`.
RESTRICTED = "restricted"
# The column whose value marks a link as undirected.
DIRECTION = "direction"

_DAMAGED_ID_PATTERN = r"^\s*(\d+([.,]\d+)?[eE]\+\d+|\d+\.0)\s*$"


def get_key_column(role: str) -> str:
    """The name of the column with a label's comparison key: lower case, without leading zeros."""
    return f"{role}_key"


def add_line_numbers(rows: pl.DataFrame) -> pl.DataFrame:
    """Add LINE as 1, 2, 3..., unless `rows` has that column."""
    return rows if LINE in rows.columns else rows.with_row_index(LINE, offset=1)


def list_header_forms(schema: SourceSchema, role: str) -> list[str]:
    """The forms that the column name of `role` takes in a repeated header."""
    name = schema.columns.names[schema.columns.roles[role]]
    return [name, f" {name}", f"\ufeff{name}"]


# Ids. A canonical integer is non-negative, below 2^63, and has no sign or leading zero.


def parse_source_ids(values: pl.Series, schema: SourceSchema) -> pl.Series:
    """`parse_ids`, plus the conversions that detection recorded in `schema.columns`."""
    if schema.columns.has_numeric_ids and values.dtype == pl.String:
        if (integers := _parse_canonical_integers(values)) is not None:
            return integers
        values = _expand_exponents(parse_labels(values))
        if values.name in schema.columns.float_id_roles:
            values = values.str.replace(r"^(\d{1,15})\.0+$", "$1")
    if schema.columns.folds_ids and not values.dtype.is_numeric():
        return parse_ids(clean_ids(values, schema))
    ids = parse_ids(values)
    return _normalize_ids(ids, schema) if ids.dtype == pl.String else ids


def parse_ids(values: pl.Series) -> pl.Series:
    """Return integers if every id is a canonical integer, else trimmed text. A blank is null."""
    if values.dtype.is_float():
        # Past its mantissa's range a float has lost digits, so it no longer identifies a person.
        exact_limit = 2 ** (24 if values.dtype == pl.Float32 else 53)
        is_exact = (values == values.floor()) & (values.abs() < exact_limit)
        values = pl.select(pl.when(is_exact).then(values.cast(pl.Int64, strict=False))).to_series()
    if values.dtype.is_decimal():
        values = values.cast(pl.String).str.replace(r"\.0*$", "")
    if values.dtype.is_integer():
        min_id, max_id = compute_min_max(values)
        if min_id >= 0 and max_id < 2**63:
            return narrow_integers(values, min_id, max_id)
    texts = values.cast(pl.String)
    if (integers := _parse_canonical_integers(texts)) is not None:
        return integers
    texts = trim_ids(texts)
    integers = _parse_canonical_integers(texts)
    return texts if integers is None else integers


def clean_ids(values: pl.Series, schema: SourceSchema) -> pl.Series:
    """Return text ids as they are compared: trimmed, in NFC, and folded under --id-case fold."""
    ids = _normalize_ids(trim_ids(values), schema)
    return trim_ids(fold_ids(ids)) if schema.columns.folds_ids else ids


def trim_ids(values: pl.Series) -> pl.Series:
    # Concatenated files keep their byte order marks.
    texts = values.cast(pl.String).str.strip_prefix("\ufeff").str.strip_chars()
    return _replace_with_null(texts, ("", *UNAMBIGUOUS_NULL_TOKENS))


def fold_ids(ids: pl.Series) -> pl.Series:
    return normalize_unicode(ids.str.strip_chars_start("@").str.to_lowercase())


def is_text_id(value: str) -> bool:
    """Whether `value` is certainly neither a number nor a blank."""
    value = value.removeprefix("\ufeff").strip()
    return value not in ("", *UNAMBIGUOUS_NULL_TOKENS) and not value.isdecimal()


def is_damaged_id(ids: pl.Series) -> pl.Series:
    """Whether each id seems rewritten by a spreadsheet or a float column: 9.06e+17 or 12.0."""
    # A cheap filter for the regular expression: short text that may start with a digit.
    is_candidate = (ids < ":") & (ids.str.len_bytes() < 32)
    if not is_candidate.any():
        return is_candidate
    return mask_values(ids, is_candidate).str.contains(_DAMAGED_ID_PATTERN)


def is_total_label(texts: pl.Series) -> pl.Series:
    """Whether each text could be the first cell of a spreadsheet's row of totals."""
    return texts.str.contains(TOTAL_LABEL).fill_null(False)


def find_damaged_id(values: pl.Series) -> str | None:
    texts = values.cast(pl.String)
    return next((text.strip() for text in texts.filter(is_damaged_id(texts))), None)


def _normalize_ids(ids: pl.Series, schema: SourceSchema) -> pl.Series:
    """Convert `ids` to NFC, and in delimited text remove the formula guard that output adds."""
    if schema.form == "delimited" and ids.str.starts_with("'").any():
        ids = ids.str.replace(f"^'({FORMULA_PATTERN})", "${1}")
    return normalize_unicode(ids)


def _expand_exponents(texts: pl.Series) -> pl.Series:
    """Rewrite exact scientific notation, such as 1e+05, as digits."""
    if not texts.str.contains("e+", literal=True).any():
        return texts
    floats = mask_values(texts, texts.str.contains(f"^{EXACT_EXPONENT}$")).cast(pl.Float64)
    return parse_ids(floats).cast(pl.String).fill_null(texts).alias(texts.name)


def _parse_canonical_integers(texts: pl.Series) -> pl.Series | None:
    """Cast `texts` to integers, or return None if any is not a canonical integer."""
    if len(texts) > 0 and is_text_id(texts[0] or ""):  # the first value often saves the cast
        return None
    integers = texts.cast(pl.Int64, strict=False)
    # A cast also accepts a sign and leading zeros, which all sort before "1".
    if integers.null_count() > texts.null_count() or (texts.filter(texts < "1") != "0").any():
        return None
    return narrow_integers(integers, *compute_min_max(integers))


# Labels, actions and other text.


def parse_labels(values: pl.Series) -> pl.Series:
    return _replace_with_null(values.cast(pl.String).str.strip_chars(), ("", *NULL_TOKENS))


def parse_actions(values: pl.Series) -> pl.Series:
    return _replace_with_null(values.cast(pl.String), ("", *NULL_TOKENS))


def compute_label_keys(labels: Sequence[str]) -> list[str]:
    """Normalize `labels` for comparison with a `get_key_column` column."""
    return normalize_labels(pl.Series(labels, dtype=pl.String).str.strip_chars()).to_list()


def normalize_labels(labels: pl.Series) -> pl.Series:
    """Return each label's comparison key: NFKC, lower case, and integers in canonical form."""
    if not _is_ascii(labels):
        labels = labels.str.normalize("NFKC")  # é may be one code point or two
    keys = labels.str.to_lowercase()
    if (keys.str.starts_with("0") | keys.str.ends_with(".0")).any():
        return keys.str.replace(r"^0*([0-9]+)(\.0)?$", "$1")
    return keys


def normalize_unicode(texts: pl.Series) -> pl.Series:
    """Convert `texts` to NFC, so that é compares equal as one code point or as two."""
    return texts if _is_ascii(texts) else texts.str.normalize("NFC")


def _is_ascii(texts: pl.Series) -> bool:
    return texts.str.len_bytes().sum() == texts.str.len_chars().sum()


def _replace_with_null(texts: pl.Series, null_values: Sequence[str]) -> pl.Series:
    is_null = reduce(operator.or_, (texts == value for value in null_values))
    return mask_values(texts, ~is_null) if is_null.any() else texts
