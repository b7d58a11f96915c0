"""The rows below a spreadsheet's links that have no endpoints, but a note or a formula's value."""

from dataclasses import replace

import polars as pl

from circlenet.inputs.model.schema import SourceSchema
from circlenet.inputs.parsing.stats import BadRows, ParsedBlock
from circlenet.inputs.parsing.values import LINE, add_line_numbers, trim_ids


def split_trailing_rows(fields: ParsedBlock, schema: SourceSchema) -> ParsedBlock:
    """Move the block's last rows to `ParseStats.trailing_rows`, if both endpoints are blank."""
    rows, stats = fields
    id_roles = schema.table_schema.id_roles
    if (
        not (schema.form == "delimited" and schema.table_schema.is_edge_table)
        or not set(id_roles) <= set(rows.columns)
        or rows.is_empty()
        or isinstance(rows[id_roles[0]][-1], int)
    ):
        return fields

    def has_endpoint(rows: pl.DataFrame) -> pl.Series:
        first, second = (trim_ids(rows[role]).is_not_null() for role in id_roles)
        if schema.kind == "a sheet":  # an error value, such as #REF!, is a lost id
            return first | second | (rows[id_roles[0]].cast(pl.String).eq_missing("#N/A"))
        return first | second

    if has_endpoint(rows.tail(1)).item():
        return fields
    link_indexes = has_endpoint(rows).arg_true()
    link_count = link_indexes[-1] + 1 if len(link_indexes) else 0
    line_numbers = add_line_numbers(rows)[LINE].slice(link_count)
    trailing_rows = BadRows.from_lines(line_numbers, lambda _: "an id is blank")
    return ParsedBlock(rows.head(link_count), replace(stats, trailing_rows=trailing_rows))
