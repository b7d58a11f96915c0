"""Arrow tables and batches as Polars frames."""

from typing import Any

import polars as pl
lazy import pyarrow as pa

# The offset and length of each group of a UUID's hexadecimal digits.
_UUID_GROUPS = ((0, 8), (8, 4), (12, 4), (16, 4), (20, 12))
# The hexadecimal form of UTF-8 text (RFC 3629) that has no control codes but whitespace.
_TAIL = "[89ab]."
_UTF8_AS_HEXADECIMAL = (
    f"^(?:0[9ad]|[2-7].|(?:c[2-9a-f]|d.){_TAIL}|(?:e0[ab].|e[1-9abcef]{_TAIL}|ed[89].){_TAIL}"
    f"|(?:f0[9ab].|f[1-3]{_TAIL}|f48.){_TAIL}{_TAIL})*$"
)


def to_polars(rows: pa.Table | pa.RecordBatch) -> pl.DataFrame:
    """Convert Arrow data, with time zones as UTC and UUIDs as text.

    Polars rejects zones such as +05:30. Arrow stores zoned timestamps in UTC, so relabelling them
    changes no instant.
    """
    uuid_columns = _find_uuid_columns(rows.schema)
    fields = [
        field.with_type(pa.binary(16) if field.name in uuid_columns else _with_utc(field.type))
        for field in rows.schema
    ]
    schema = pa.schema(fields)
    frame = pl.DataFrame(rows if schema == rows.schema else rows.cast(schema))
    if not uuid_columns:
        return frame
    return frame.with_columns(
        _format_uuid(pl.selectors.by_name(name).bin.encode("hex")) for name in uuid_columns
    )


def decode_binary_columns(frame: pl.DataFrame) -> pl.DataFrame:
    """Convert bytes to text, at any depth. Older Hive and Impala store strings as plain bytes.

    A value that is not text becomes a UUID if it has 16 bytes, and otherwise hexadecimal digits.
    Each value is judged alone, so that an id has one form in every block, column and file.
    """
    return frame.with_columns(
        _decode_binary(pl.selectors.by_name(name), dtype).alias(name)
        for name, dtype in frame.schema.items()
        if has_binary_values(dtype)
    )


def has_binary_values(dtype: Any) -> bool:
    if isinstance(dtype, pl.Struct):
        return any(has_binary_values(field.dtype) for field in dtype.fields)
    return has_binary_values(dtype.inner) if isinstance(dtype, pl.List) else dtype == pl.Binary


def _find_uuid_columns(schema: pa.Schema) -> list[str]:
    """The columns of UUIDs, including those that are stored as 16 bytes with no logical type."""
    return [field.name for field in schema if field.type in (pa.uuid(), pa.binary(16))]


def _with_utc(data_type: pa.DataType) -> pa.DataType:
    """`data_type`, with UTC as the zone of every zoned timestamp in it."""
    if pa.types.is_timestamp(data_type) and data_type.tz:
        return pa.timestamp(data_type.unit, "UTC")
    if pa.types.is_struct(data_type):
        return pa.struct([field.with_type(_with_utc(field.type)) for field in data_type])
    if pa.types.is_list(data_type) or pa.types.is_large_list(data_type):
        return pa.large_list(_with_utc(data_type.value_type))
    return data_type


def _decode_binary(values: pl.Expr, dtype: Any) -> pl.Expr:
    if isinstance(dtype, pl.Struct):
        return values.struct.with_fields(
            _decode_binary(pl.field(field.name), field.dtype).alias(field.name)
            for field in dtype.fields
            if has_binary_values(field.dtype)
        )
    if isinstance(dtype, pl.List):
        return values.list.eval(_decode_binary(pl.element(), dtype.inner))
    digits = values.bin.encode("hex")
    # A cast fails on invalid UTF-8 even under a null, so such values are replaced before it.
    is_text = digits.str.contains(_UTF8_AS_HEXADECIMAL)
    encoded = pl.when(values.bin.size() == 16).then(_format_uuid(digits)).otherwise(digits)
    return pl.when(is_text).then(values).otherwise(encoded.cast(pl.Binary)).cast(pl.String)


def _format_uuid(digits: pl.Expr) -> pl.Expr:
    groups = (digits.str.slice(offset, length) for offset, length in _UUID_GROUPS)
    return pl.concat_str(*groups, separator="-")
