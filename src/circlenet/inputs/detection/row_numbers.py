"""Pages whose ids are their row numbers, as in seed files for a table with a serial key."""

import polars as pl

from circlenet.errors import DataError
from circlenet.inputs.formats.parts import Part
from circlenet.inputs.model.sources import FrameSource
from circlenet.inputs.parsing.json_lines import read_json_lines
from circlenet.inputs.parsing.parse import read_all_fields

# As a column in --columns, each of these is the row number, counted from its value.
ROW_NUMBER_COLUMNS = {"#": 1, "#0": 0}


def number_rows(part: Part, column: str) -> FrameSource:
    """All the rows of `part`, with their numbers as `column`. A bad row would shift them."""
    schema = part.schema
    names = schema.columns.names[: schema.columns.stored_count]
    if part.source:
        top_level_names = list(dict.fromkeys(path[0] for path in schema.columns.paths))
        frames = list(part.source.read_blocks(top_level_names))
    elif schema.form == "jsonl":
        frames = []
        for block in part.read_blocks([]):
            assert isinstance(block, bytes)
            rows, stats = read_json_lines(block, schema, {n: i for i, n in enumerate(names)})
            if stats.bad_rows.count:
                raise DataError(f"{part.name} has a line that is not a JSON object. Remove it.")
            frames.append(rows.select(names))
    else:
        rows = read_all_fields(part.read_blocks([]), schema, part.name)[:, : len(names)]
        unique_names = [n if names.index(n) == i else f"{n} {i + 1}" for i, n in enumerate(names)]
        frames = [rows.rename(dict(zip(rows.columns, unique_names, strict=True)))]
    rows = pl.concat(frames)
    numbers = pl.int_range(len(rows)).alias(column) + ROW_NUMBER_COLUMNS[column]
    return FrameSource(part.name, schema.kind or "numbered rows", rows.with_columns(numbers))
