"""Refusing rewritten text if a column that is used lacks its true values."""

from collections.abc import Sequence

from circlenet.errors import DataError
from circlenet.inputs.formats.parts import Part
from circlenet.inputs.model.sources import ColumnDefect


def require_intact_columns(part: Part, defects: Sequence[ColumnDefect]) -> None:
    """Raise if one of `defects` is in a column that has a role or a status."""
    schema = part.schema
    table_schema = schema.table_schema
    roles = schema.columns.roles
    id_indexes = {roles[role] for role in table_schema.select_id_roles(roles)}
    used_indexes = {
        *(roles[role] for role in table_schema.roles if role in roles),
        *(column.column_index for column in schema.row_filter.status_columns),
        schema.columns.direction_index,
    }
    for column_index, message, affects_only_ids in defects:
        indexes = id_indexes if affects_only_ids else used_indexes
        # In lists and in a matrix, every column has ids.
        if column_index in indexes or schema.form != "delimited":
            raise DataError(f"{part.name}: {message}.")
