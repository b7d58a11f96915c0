"""Python collections of ids, pairs and attributes as Polars frames."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from circlenet.errors import DataError, UsageError, require_text
from circlenet.inputs.model.schema import MAX_COLUMNS, format_width_error

_ENDPOINT_COLUMNS = ("source", "target")


def is_pairs(argument: object) -> bool:
    """Whether `argument` is a list of id pairs, rather than of paths or frames."""
    return isinstance(argument, list | tuple) and all(
        isinstance(item, list | tuple) for item in argument
    )


def split_pair_tables(argument: Any) -> list[Any]:
    """The tables in `argument`, which is one table of pairs or a list of such tables."""
    if isinstance(argument, list | tuple) and not is_pairs(argument):
        return list(argument)
    return [] if argument is None else [argument]


def split_id_tables(argument: Any) -> list[Any]:
    """The tables in `argument`: a path, a frame, a list of those, or a collection of ids."""
    if argument is None:
        return []
    if _is_path_or_frame(argument) or isinstance(argument, str | bytes | Mapping):
        return [argument]
    items = list(argument) if isinstance(argument, Iterable) else [argument]
    if items and all(map(_is_path_or_frame, items)):
        return items
    if any(map(_is_pair_type, set(map(type, items)))):
        raise UsageError("--never takes ids, as in [1, 2]. For pairs, give --exclude.")
    return [build_text_column("--never", items).to_frame("id")]


def build_pairs_frame(pairs: Any) -> pl.DataFrame:
    if isinstance(pairs, np.ndarray) and pairs.dtype.kind in "iuf" and pairs.ndim == 2:
        if pairs.shape[1] != 2:
            raise UsageError(
                f"An array of shape {pairs.shape} is not pairs of ids. If it is an adjacency"
                " matrix, give scipy.sparse.csr_array(matrix)."
            )
        return pl.DataFrame(pairs, schema=_ENDPOINT_COLUMNS, orient="row")
    pairs = list(pairs)
    if not all(map(_is_pair_type, set(map(type, pairs)))) or set(map(len, pairs)) - {2}:
        raise UsageError("Each pair must have two ids, as in [(1, 2), (1, 3)].")
    endpoints = zip(*pairs, strict=True) if pairs else ((), ())
    return pl.DataFrame(map(build_text_column, _ENDPOINT_COLUMNS, endpoints, strict=True))


def build_attribute_frame(
    name: str, id_columns: Mapping[str, Sequence[Any]], attributes: Sequence[Mapping[Any, Any]]
) -> pl.DataFrame:
    """The `id_columns` of some nodes or edges, then a column for each key in `attributes`."""
    keys = dict.fromkeys(key for record in attributes for key in record)
    if len(keys) > MAX_COLUMNS:
        raise DataError(f"{name}: {format_width_error(len(keys))}")
    columns = dict(id_columns)
    for key in keys:
        column_name = f"{key}_attribute" if str(key) in columns else str(key)
        columns[column_name] = [record.get(key) for record in attributes]
    return pl.DataFrame(map(build_text_column, columns, columns.values(), strict=True))


def to_text(value: Any) -> str | None:
    """Any Python value as text. An integral float such as 12.0 becomes "12", and NaN is None."""
    if isinstance(value, float | np.floating):
        is_exact_integer = value.is_integer() and abs(float(value)) < 2**53
        return None if np.isnan(value) else str(int(value) if is_exact_integer else value)
    return None if value is None else str(value)


def format_floats(numbers: pl.Series) -> pl.Series:
    """As `to_text`, for a column of floats."""
    number = pl.first().fill_nan(None)
    is_exact_integer = (number == number.floor()) & (number.abs() < 2**53)
    integer_text = number.cast(pl.Int64, strict=False).cast(pl.String)
    text = pl.when(is_exact_integer).then(integer_text).otherwise(number.cast(pl.String))
    return numbers.to_frame().select(text).to_series()


def build_text_column(name: str, values: Iterable[Any]) -> pl.Series:
    values = list(values)
    value_types = set(map(type, values))
    if value_types == {int}:
        with suppress(OverflowError, TypeError):  # a value exceeds 64 bits
            return pl.Series(name, values, pl.Int64).cast(pl.String)
    texts = values if value_types == {str} else list(map(to_text, values))
    try:
        return pl.Series(name, texts, pl.String)
    except UnicodeEncodeError as error:
        require_text(f"A value of {name}", error.object)
        raise


def _is_path_or_frame(argument: Any) -> bool:
    return any(hasattr(type(argument), name) for name in ("__fspath__", "columns", "collect"))


def _is_pair_type(item_type: type) -> bool:
    return issubclass(item_type, list | tuple | np.ndarray)
