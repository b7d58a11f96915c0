"""`convert`: each table as Parquet with a column for each role, and the eligibility policy."""

from collections.abc import Mapping

import narwhals as nw
import polars as pl

from circlenet.engines.base import DistributedResult, Frame
from circlenet.engines.local.engine import LocalEngine
from circlenet.friends.eligibility.loading import list_policy_roles, load_policy
from circlenet.friends.eligibility.options import PolicyOptions
from circlenet.friends.eligibility.storage import format_policy, read_stored_rules
from circlenet.graph.policy import Policy, concat_ids
from circlenet.inputs.discovery.policy_names import STORED_POLICY_FILE
from circlenet.inputs.model.table_schemas import NETWORK_TABLES, TIME_ROLES
from circlenet.inputs.parsing.stats import ParseStats
from circlenet.outputs.staging import stage_output
from circlenet.outputs.writer import save_file, save_parts
from circlenet.paths import StoragePath
from circlenet.tables.context import Batch, QueryContext
from circlenet.tables.detected_table import DetectedTable
from circlenet.tables.encoded_table import IS_VISIT
from circlenet.tables.loader import load_table, load_unencoded_table
from circlenet.tables.resolution import build_missing_table_error


def convert_tables(
    context: QueryContext, directory: StoragePath, options: PolicyOptions
) -> list[str]:
    """Write the tables and the policy to `directory`, and return the names of the files."""
    optional_roles = ["time", *list_policy_roles(context)]
    context = context.start_batch(
        Batch(prefetch_roles=dict.fromkeys(NETWORK_TABLES, optional_roles))
    )
    tables = [table for name in NETWORK_TABLES if (table := context.find_table(name))]
    if not tables:
        raise build_missing_table_error(*NETWORK_TABLES)
    written_names = [f"{table.name}.parquet" for table in tables]
    # Other tables' files are not deleted: they may be the only copy, and a user may convert one
    # table at a time.
    retained_names = [
        file_name
        for file_name in (f"{name}.parquet" for name in NETWORK_TABLES)
        if file_name not in written_names and (directory / file_name).exists()
    ]
    with stage_output(context.input_paths, directory) as staging:
        frames = {table: _normalize_table(context, table) for table in tables}
        policy = _load_policy(context, frames, options)
        for file_name, rows in zip(written_names, frames.values(), strict=True):
            result = context.engine.create_result(rows)
            save_result = save_parts if isinstance(result, DistributedResult) else save_file
            save_result(result, staging, directory / file_name, "parquet", True, context.messages)
        policy_path = directory / STORED_POLICY_FILE
        if retained_names and policy_path.exists():  # its rules may come from the retained tables
            policy = Policy((*policy.rules, *read_stored_rules(policy_path, should_fold=False)))
        if policy.rules or policy_path.exists():
            local_engine = LocalEngine()
            result = local_engine.create_result(local_engine.create_frame(format_policy(policy)))
            save_file(result, staging, policy_path, "parquet", True, context.messages)
            written_names.append(STORED_POLICY_FILE)
    if retained_names:
        context.messages.log_warning(
            f"{directory} also holds {', '.join(retained_names)}, which will be read with these"
            " tables."
        )
    return written_names


def _load_policy(
    context: QueryContext, frames: Mapping[DetectedTable, Frame], options: PolicyOptions
) -> Policy:
    def collect_people() -> pl.Series:
        id_frames = (
            context.engine.collect(rows.select(id=nw.col(role)).drop_nulls().unique())
            for table, rows in frames.items()
            for role in table.table_schema.select_id_roles(table.roles)
        )
        return concat_ids(id_frames)["id"].unique()

    parsed_tables = {
        table.name: load_unencoded_table(context, table, _list_roles(table))
        for table in frames
        if not table.table_schema.is_event_log
    }
    id_case = next(iter(frames)).options.id_case
    return load_policy(context, options, parsed_tables, collect_people, id_case)


def _list_roles(table: DetectedTable) -> list[str]:
    # Request ambiguous roles too, unless optional, so that they raise rather than being dropped.
    table_schema = table.table_schema
    ambiguous_roles = table.schema.columns.ambiguities.keys() - set(table_schema.optional_roles)
    return [role for role in table_schema.roles if role in (*table.roles, *ambiguous_roles)]


def _normalize_table(context: QueryContext, table: DetectedTable) -> Frame:
    """The rows to write: a column for each role, with times as timestamps or with their unit."""
    roles = _list_roles(table)
    rows, stats = _load_rows(context, table, [*table.table_schema.id_roles, *roles])
    if stats.unparsed_last_seen.count:  # a null would mean never
        roles.remove("last_seen")
        problem = table.format_bad_row(stats.unparsed_last_seen.examples[0])
        context.messages.log_warning(f"Left out the last_seen of {table.name}. {problem}.")
    rows = rows.select(roles)
    if "action" in roles:
        rows = rows.with_columns(nw.col("action").cast(nw.String))
    for role in TIME_ROLES:
        if role not in roles or not (encoding := table.get_role_encoding(role)):
            continue
        if table.table_schema.is_event_log:
            rows = rows.drop_nulls(role)
        if encoding.unit == "date":
            rows = context.engine.cast_to_timestamp(rows, role)
        else:  # record the unit of numeric times; a constant column takes almost no space
            rows = rows.with_columns(time_unit=nw.lit(encoding.unit))
    dropped_names = dict.fromkeys(
        name
        for columns in (part.schema.columns for part in table.parts)
        for index, name in enumerate(columns.names)
        if index not in map(columns.roles.get, roles) and name != "time_unit"
    )
    if dropped_names:
        context.messages.log_info(
            f"Columns of {table.name} with no role are left out: {', '.join(dropped_names)}."
        )
    return rows


def _load_rows(
    context: QueryContext, source: DetectedTable, roles: list[str]
) -> tuple[Frame, ParseStats]:
    """The rows of `source` with their original ids, and its statistics.

    Ids are encoded only if --where filters the pages, to drop the rows of the rejected pages.
    """
    if not context.has_page_conditions:
        parsed = load_unencoded_table(context, source, roles)
        id_dtype = nw.String if parsed.stats.has_text_ids else nw.Int64
        return parsed.rows.with_columns(nw.col(parsed.id_columns).cast(id_dtype)), parsed.stats
    page_roles = roles if source.table_schema.is_page_table else None
    table = load_table(context, source.name, roles, page_roles)
    rows = table.id_encoder.decode(table.rows, *table.parsed.id_columns)
    if table.parsed.stats.null_page_count:
        rows = rows.with_columns(page=nw.when(nw.col(IS_VISIT)).then(nw.col("page")))
    return rows, table.parsed.stats
